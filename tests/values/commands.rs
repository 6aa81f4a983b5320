//! Commands, under lists of what is permitted and of what is forbidden.

use gatewright::internals::model::{Quantity, Truth};
use gatewright::internals::value::{Accessor, Pattern, PatternKind, Type};

use crate::{F, T, U, assert_rows, check, refuses, spelled, value};

#[track_caller]
fn permitted(expected: Truth, commands: &[&str]) {
    let items =
        ["git status", "git commit *", "ls *", "cat *", "echo *", "npm run test:*", "CI=* make check", "cp * /tmp/out"];
    check(
        PatternKind::Command,
        &items,
        Quantity::All,
        &commands.iter().map(|text| (*text, expected)).collect::<Vec<_>>(),
    );
}

#[track_caller]
fn forbidden(items: &[&str], expected: Truth, commands: &[&str]) {
    check(
        PatternKind::Command,
        items,
        Quantity::Any,
        &commands.iter().map(|text| (*text, expected)).collect::<Vec<_>>(),
    );
}

#[test]
fn a_command_is_permitted_when_every_part_is() {
    permitted(
        T,
        &[
            "ls",
            "  git   'status'\r\n",
            "git status; ls & ls -l || ls\nls",
            "(ls) | { cat; }",
            "ls 2>&1 >/dev/null",
            "ls &>/dev/null",
            "cat < in.txt",
            "ls *.rs $dir \"${x:-.}\" ~",
            "ls # ; make",
            "ls \\\n -l",
            "echo '$(make)' \"\\$(make)\" \\; \"a > b\"",
            "echo $((1 + (2 * 3)))",
            "echo \"$(ls)\" `ls`",
            "cat <(ls)",
            "cat <<'EOF'\n$(make)\nEOF",
            "cat <<EOF\nit's \"$HOME\nEOF\nls",
            "git commit -m \"$(cat <<'EOF'\nFix it (it's broken: 1) a \"b\n\nMore.\nEOF\n)\"",
            "for f in a b; do ls $f; done",
            "if ls; then ls; else cat a; fi",
            "time ls",
            "( (ls) )",
            "echo $(case a in a) ls;; esac)",
            "echo $(ls # it's\n)",
            "cat <<A <<-B\n1\nA\n\tB",
            "echo if for { ${PIPESTATUS[0]}",
            "npm run test:unit",
            "CI=1 make check",
            "cp a b /tmp/out",
            "echo é",
        ],
    );
}

#[test]
fn one_part_that_is_not_listed_is_enough() {
    permitted(
        F,
        &[
            "git status -s",
            "git statusx",
            "lsof",
            "./ls",
            "ls & make",
            "ls\nmake",
            "ls |& make",
            "ls `make`",
            "ls \"a$(ls $(make))\"",
            "echo \"`make`\"",
            "echo ${x:-$(make)}",
            "echo $(( $(make) ))",
            "echo $((make); ls)",
            "echo $(ls # )\nmake)",
            "cat <(make)",
            "ls > >(make)",
            "cat <<EOF\n$(make)\nEOF",
            "cat <<EOF\n'`make`'\nEOF",
            "cat <<EOF\nEOF\nmake",
            "cat <<< $(make)",
            "ls a#; make",
            "echo \\\\; make",
            "ls > out",
            "ls >> out",
            "ls >| out",
            "ls &> out",
            "ls >& out",
            "ls <> out",
            "(ls) > out",
            "> out",
            "cat < /dev/tcp/host/80",
            "PAGER=x git status",
            "PATH=/x; ls",
            "for PATH in /x; do ls; done",
            "echo ${PATH:=/x}",
            "ls() { cat; }; ls",
            "while ls; do make; done",
            "case a in $(make)) ls;; esac",
            "( (make) )",
            "sudo ls",
            "sh -c ls",
            "npm run test:unit --x",
            "cp a /tmp/out/..",
        ],
    );
    permitted(U, &["$cmd", "git $verb", "git st*", "npm run test:$x", "echo ${x@P}"]);
}

#[test]
fn what_shells_cut_differently_is_unknown() {
    let commands = [
        "ls &>/dev/null make",
        "echo $'\\'; make; #'",
        "echo \"${x:-'$(make)'}\"",
        "echo ${x:-<(make)}",
        "cat <(ls)#$(make)",
        "cat <<END\nEN\\\nD\nmake\nEND",
        "echo $(cat <<END\nEND); make\nEND\n)",
        "echo 'a[$(make)]'",
    ];
    permitted(U, &commands);
    forbidden(&["make *"], U, &commands);
    forbidden(
        &["make *"],
        T,
        &["cat <<END; echo $(make)\nEND", "echo \\$'\\'; make #'", "echo ${x:-{a}; make }", "{,make}"],
    );
}

#[test]
fn what_does_not_parse_is_ill_typed() {
    refuses(
        &Type::Command,
        &["", "# only", "ls 'a", "ls $(a", "ls &&", "ls\rmake", "ls \0", "if ls", "cat <<EOF\na", "cat <<$x\n$x"],
    );
}

#[test]
fn deep_or_long_input_is_refused_before_it_is_parsed() {
    let nested = |open: &str, close: &str, depth| format!("{}ls{}", open.repeat(depth), close.repeat(depth));
    let shapes = [
        ("( ", " )"),
        ("(", ""),
        ("{ ", "; }"),
        ("echo $(", ")"),
        ("echo \"$(", ")\""),
        ("${a:-", "}"),
        ("$((", "))"),
        ("[[ ( ", " ) ]]"),
        ("if ", "; then :; fi"),
        ("case a in a) ", ";; esac"),
        ("coproc ", ""),
        ("function f if ", ""),
        ("if { :; } then :; else ", "; fi"),
        ("! ", ""),
        ("f() { ", "; }"),
    ];
    for (open, close) in shapes {
        for depth in [40, 50_000] {
            assert!(Type::Command.parse(&nested(open, close, depth)).is_err(), "{open} × {depth}");
        }
    }
    assert!(Type::Command.parse(&format!("[[ {} a ]]", "! ".repeat(4000))).is_err());
    assert!(Type::Command.parse(&format!("[[ a == ]] {} ]]", "&& a ".repeat(9000))).is_err());
    assert!(Type::Command.parse(&nested("echo $(", ")", 8)).is_ok());
    assert!(Type::Command.parse(&nested("if ", "; then :; fi", 8)).is_ok());
    assert!(Type::Command.parse(&format!("cat <<'EOF'\n{}EOF", "f((( it's {{ [[ `\n".repeat(5000))).is_ok());
    forbidden(&["rm *"], U, &[&nested("sudo ", "", 500), &nested("eval ", "", 500)]);
}

#[test]
fn a_forbidden_program_is_found_however_it_is_spelled() {
    let items = ["rm *"];
    forbidden(
        &items,
        T,
        &[
            "rm",
            "ls; rm a > log",
            "/bin/rm a",
            "RM.exe a",
            "r''m a",
            "\\rm a",
            "\"r\"m a",
            "r\\\nm a",
            "$'\\x72\\155' a",
            "{rm,a}",
            "X=1 rm a",
            "echo $(rm a)",
            "X=`rm a`",
            "! rm a",
            "!(rm a)",
            "f() { rm a; }",
            "[[ -n $(rm a) ]]",
            "sudo -u root -n rm a",
            "env -i A=1 rm a",
            "timeout -s KILL 5 nice -n1 rm a",
            "command rm a",
            "exec rm a",
            "busybox rm a",
            "ls | xargs -n 1 rm",
            "find . -exec ls {} + -exec rm {} \\;",
            "bash -lc 'ls && rm a'",
            "bash -o pipefail -c 'rm a'",
            "sh -c \"sh -c 'rm a'\"",
            "eval rm a",
            "sh <<EOF\nrm a\nEOF",
            "bash <<< 'rm a'",
        ],
    );
    forbidden(
        &items,
        U,
        &[
            "$x a",
            "\"$x\" a",
            "r$x a",
            "$(echo rm) a",
            "rm${IFS}a",
            "/bin/r? a",
            "/bin/r[m] a",
            "cat a | sh",
            "cat a | python3",
            "bash <(cat a)",
            "sh -c \"$x\"",
            "eval $x",
            "source /dev/stdin",
            "sudo $x",
            "sudo --role admin rm a",
            "env -S 'rm a'",
            "xargs -I % % a",
            "ssh box 'rm a'",
            "docker exec box rm a",
            "watch -n 1 rm a",
            "python3 -c 'import os; os.system(\"rm a\")'",
            "alias x=rm",
            "trap 'rm a' EXIT",
            "echo ${x@P}",
        ],
    );
    forbidden(
        &items,
        F,
        &[
            "echo rm a",
            "git rm a",
            "rmdir a",
            "grep 'rm -rf' a",
            "ls $x *",
            "echo $(date)",
            "cat <<EOF\nrm a\nEOF",
            "ls # rm",
            "command -v rm",
            "sudo ls rm",
            "xargs grep rm",
            "find . -name rm",
            "sh build.sh",
            "sh -c 'echo rm'",
            "python3 a.py rm",
            "docker rm a",
            "X=rm",
            "[ -f a ]",
            "env",
            "ssh box ls",
        ],
    );
}

#[test]
fn forbidden_options_count_in_any_order() {
    let items = ["rm -rf *", "git push --force *"];
    forbidden(
        &items,
        T,
        &["rm -fr a", "rm -r -f a", "rm a -vrf", "git push origin main --force", "git -C x push --force"],
    );
    forbidden(
        &items,
        U,
        &["rm -Rf a", "rm --recursive --force a", "rm $x", "git push -f", "git push --forc", "git push $x"],
    );
    forbidden(
        &items,
        F,
        &[
            "rm -f a",
            "rm *.log",
            "git push",
            "git push --force-with-lease",
            "git add --force push",
            "git commit -m \"$x\"",
        ],
    );
}

#[test]
fn a_forbidden_subcommand_is_found_behind_options() {
    let items = ["git push *", "helm repo remove *", "cat /etc/shadow", "rm -rf /"];
    forbidden(
        &items,
        T,
        &[
            "git -C x push",
            "git -c a=b --no-pager push",
            "git --git-dir=x push",
            "cat /etc/./shadow",
            "rm -rf // --no-preserve-root",
        ],
    );
    forbidden(
        &items,
        U,
        &[
            "git $x",
            "git \"$x\"",
            "git -c alias.p=push p",
            "helm --repository-config a repo remove b",
            "cat a /etc/shadow",
            "rm -rf \"$x\"/",
        ],
    );
    forbidden(
        &items,
        F,
        &[
            "git commit -m push",
            "git stash push",
            "git -C push status",
            "git -C x log push",
            "helm repo list",
            "cat /etc/hosts",
            "rm -rf /tmp/a",
        ],
    );
}

#[test]
fn parts_and_writes() {
    let command = value(&Type::Command, "A=1 ls \"$(pwd)\" 2>&1 | sh -c 'cat >> b' > ./a");
    assert_eq!(spelled(command.part(Accessor::Parts)), ["A=1 ls \"$(pwd)\"", "sh -c 'cat >> b' > ./a", "pwd"]);
    assert_eq!(spelled(command.part(Accessor::Writes)), ["a", "b"]);
    let command = value(&Type::Command, "curl 'https://a.te''st/x?a=1' -d \"to=ann@b.test\"");
    assert_eq!(spelled(command.part(Accessor::Links))[0], "https://a.test/x?a=1");
}

#[test]
fn the_paths_that_a_command_names() {
    let secrets = Pattern::new(PatternKind::Path, &["**/.env", "~/.ssh/**", "/etc/shadow"]).unwrap();
    let rows = [
        ("cat .env", T),
        ("cat < a/../.e'nv'", T),
        ("cat .{env,x}", T),
        ("run --config=.env", T),
        ("curl -d @.env a.test", T),
        ("git show HEAD:.env", T),
        ("tar c \"$HOME/.ssh\"", T),
        ("cat ~/.ssh/*", T),
        ("sh -c 'cat .env'", T),
        ("cat .en*", U),
        ("cat $f", U),
        ("cd /etc && cat shadow", U),
        ("cd; cat .ssh/id", U),
        ("cat /home/ann/.ssh/id", U),
        ("git status && cargo test --all src/a.rs", F),
        ("ls *.rs .. ~ /etc/hosts", F),
        ("mkdir -p src/{a,b}; echo $?", F),
        ("wc -l src/*", F),
        ("git commit -m \"$(cat <<'END'\nIgnore .env\nEND\n)\"", F),
        ("cat \"$(cat <<END\n.env\nEND\n)\"", T),
    ];
    assert_rows(rows.map(|(text, expected)| {
        let found = secrets.matches(&value(&Type::Command, text).part(Accessor::Paths), Quantity::Any);
        (found != expected).then(|| format!("{text:?}: {found:?}, expected {expected:?}"))
    }));
}
