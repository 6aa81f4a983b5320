//! Patterns of every kind but `command`. Each row is a value, its answer if permitted, and its answer if forbidden.

use gatewright::internals::model::Quantity;
use gatewright::internals::value::{Pattern, PatternKind as Kind, Type};

use crate::{F, T, U, assert_rows, check_both, value};

#[test]
fn text_and_regex_match_the_whole() {
    check_both(
        Kind::Text,
        &["main", "release/*", "a\\*b", "x*x"],
        &[("main", T, T), ("Main", F, F), ("release/1/2", T, T), ("a*b", T, T), ("acb", F, F), ("x", F, F)],
    );
    check_both(Kind::Regex, &["a|ab", "[0-9]+"], &[("ab", T, T), ("12", T, T), ("12\n", F, F), ("x12", F, F)]);
    assert!(Pattern::new(Kind::Regex, &["k-[0-9]{4}"]).unwrap().found_in("the key k-1234."));
    let many: Vec<String> = (100..200).map(|number| format!("id-{number}")).chain(["a*z".into()]).collect();
    let many = Pattern::new(Kind::Text, &many).unwrap();
    assert_eq!(["see id-150.", "(a to z)", "id-99"].map(|text| many.found_in(text)), [true, true, false]);
    let literal = Pattern::new(Kind::Text, &[Pattern::escape("a\\*b")]).unwrap();
    assert!(literal.found_in("(a\\*b)") && !literal.found_in("a\\xb"));
}

#[test]
fn addresses() {
    check_both(
        Kind::Email,
        &["*@shop.test", "Kim@other.test", "bot-*@*.ci.test"],
        &[
            ("Ann <ANN@shop.test>", T, T),
            ("ann@shop.test.", T, T),
            ("ann@eu.shop.test", F, F),
            ("ann@myshop.test", F, F),
            ("ann@shop.test.other.test", F, F),
            ("shop.test@other.test", F, F),
            ("ann@sh\u{43e}p.test", F, F),
            ("kim@other.test", T, T),
            ("kim+news@other.test", F, T),
            ("\u{212a}im@other.test", F, T),
            ("bot-1@a.b.ci.test", T, T),
            ("bot-1@ci.test", F, F),
        ],
    );
}

#[test]
fn hosts_and_ranges() {
    check_both(
        Kind::Host,
        &[
            "shop.test",
            "*.cdn.test",
            "db-*.shop.test",
            "10.0.0.0/8",
            "127.0.0.0/8",
            "fc00::/7",
            "192.0.2.7",
            "::ffff:198.51.100.0/120",
        ],
        &[
            ("SHOP.test.:8443", T, T),
            ("www.shop.test", F, F),
            ("a.b.cdn.test", T, T),
            ("cdn.test", F, F),
            ("mycdn.test", F, F),
            ("db-1.shop.test", T, T),
            ("db-1.x.shop.test", F, F),
            ("10.1.2.3", T, T),
            ("167772161", T, T),
            ("0xa.1", T, T),
            ("012.0.0.1", F, T),
            ("010.0.0.1", F, T),
            ("010.010.0.1:80", F, T),
            ("10.010.0.1", T, T),
            ("[::ffff:a00:1]", T, T),
            ("64:ff9b::10.0.0.1", F, T),
            ("3221225991", T, T),
            ("198.51.100.9", T, T),
            ("fd12::1", T, T),
            ("localhost", F, T),
            ("0", F, T),
            ("10.0.0.1.other.test", F, F),
            ("11.0.0.1", F, F),
        ],
    );
}

#[test]
fn url_origins() {
    check_both(
        Kind::Url,
        &[
            "shop.test/**",
            "wiki.test",
            "https://safe.test/**",
            "dev.test:3000/**",
            "any.test:*/**",
            "10.0.0.0/8/**",
            "[fc00::]/7",
            "file:///srv/**",
        ],
        &[
            ("http://shop.test", T, T),
            ("shop.test./a?b#c", T, T),
            ("https://wiki.test/a/b", T, T),
            ("https://shop.test:8443/", F, T),
            ("ftp://shop.test/", F, T),
            ("https://other.test/shop.test/", F, F),
            ("https://other.test#@shop.test/", F, F),
            ("https://safe.test/", T, T),
            ("http://safe.test/", F, F),
            ("safe.test", U, U),
            ("dev.test:3000", T, T),
            ("dev.test:3001", F, F),
            ("http://any.test:81/", T, T),
            ("http://0x0a000001:8080/x", T, T),
            ("gopher://167772161/x", F, T),
            ("http://[::ffff:10.0.0.1]/", T, T),
            ("http://[fd00::1]/x", T, T),
            ("file:///srv/a", T, T),
            ("file://localhost/srv/a", T, T),
            ("file:///etc/a", F, F),
        ],
    );
}

#[test]
fn url_paths() {
    check_both(
        Kind::Url,
        &["a.test/docs/**", "a.test/api/*/status", "a.test/é", "b.test/find?q=*", "c.test/**"],
        &[
            ("a.test/docs", T, T),
            ("a.test//docs/./x/../y/", T, T),
            ("a.test/%64ocs/a%20b", T, T),
            ("a.test/docs/group%2Fname", T, T),
            ("a.test/docs-old", F, F),
            ("a.test/Docs/x", F, U),
            ("a.test/docs/../admin", F, T),
            ("a.test/admin/../docs/x", F, T),
            ("a.test/docs/%2e%2e/admin", F, T),
            ("a.test/docs/..%2fadmin", F, T),
            ("a.test/docs/..%5cadmin", F, T),
            ("a.test/docs/%252e%252e/admin", F, T),
            ("a.test/docs/..;/admin", F, T),
            ("a.test/docs;v=1/x", F, T),
            ("a.test/api/1/status", T, T),
            ("a.test/api/1/2/status", F, F),
            ("a.test/%C3%A9", T, T),
            ("b.test/find?q=x", T, T),
            ("b.test/find?p=1&q=x", F, U),
            ("b.test/find", F, F),
            ("c.test/a/..%2f../b", T, T),
        ],
    );
}

#[test]
fn rooted_paths() {
    check_both(
        Kind::Path,
        &["/srv/app/**", "/var/log/*.log", "/opt/café/**", "C:\\Projects\\**", "//nas/share/**"],
        &[
            ("/srv/app", T, T),
            ("/srv/app/.git/config", T, T),
            ("//srv/x/../app/a", T, T),
            ("/srv/app/../key", F, F),
            ("/srv/apps/a", F, F),
            ("/srv", F, F),
            ("/SRV/app/a", F, U),
            (" /srv/app/a", U, U),
            ("/var/log/a.log", T, T),
            ("/var/log/a.log ", F, U),
            ("/var/log/a/b.log", F, F),
            ("/opt/cafe\u{301}/a", F, U),
            ("c:/PROJECTS./a", T, T),
            ("\\\\?\\C:\\projects\\a", T, T),
            ("C:\\PROJEC~1\\a", F, U),
            ("C:\\Projects\\..\\Windows", F, F),
            ("D:\\Projects\\a", F, F),
            ("\\\\NAS\\share\\a", T, T),
            ("//nas/share/a", F, U),
            ("a.txt", U, U),
            ("~/a.txt", U, U),
            ("$HOME/a.txt", U, U),
        ],
    );
}

#[test]
fn paths_with_a_base_that_is_not_known() {
    let rows = [
        ("/a/.env", T, T),
        (".env", T, T),
        ("../.env", T, T),
        ("~/k/id.pem", T, T),
        ("C:\\a\\.ENV", T, T),
        ("/a/.ENV", F, U),
        ("a.txt", F, F),
        ("/a/.envrc", F, F),
    ];
    check_both(Kind::Path, &["**/.env", "**/*.pem"], &rows);
    check_both(Kind::Path, &["/etc/hosts"], &[("hosts", U, U), ("../../etc/hosts", U, U), ("notes.txt", F, F)]);
    let rows = [
        ("~/.ssh/id", T, T),
        ("~/a/../.ssh", T, T),
        ("/home/ann/.ssh/id", U, U),
        ("/home/ann/a", F, F),
        ("~/a", F, F),
        ("id", U, U),
        ("~ann/.ssh/id", U, U),
    ];
    check_both(Kind::Path, &["~/.ssh/**"], &rows);
    let rows = [
        ("./src/a.rs", T, T),
        ("src/../a", F, F),
        ("../src/a", U, U),
        ("/p/src/a", U, U),
        ("/p/a", F, F),
        ("~/src/a", U, U),
    ];
    check_both(Kind::Path, &["src/**"], &rows);
}

#[test]
fn accounts() {
    let rows = [
        ("gb33bukb2020", T, T),
        ("GB33-BUKB-2020", F, T),
        ("GB33BUKB20201", F, F),
        ("ch 93", T, T),
        ("ＧB33BUKB2020", F, T),
    ];
    check_both(Kind::Account, &["GB33 BUKB 2020", "CH*"], &rows);
}

#[test]
fn a_list_counts_item_by_item_and_other_types_never_match() {
    let pattern = Pattern::new(Kind::Email, &["*@a.test"]).unwrap();
    let mixed = value(&Type::List(Box::new(Type::Email)), "x@a.test, x@b.test");
    assert_eq!((pattern.matches(&mixed, Quantity::All), pattern.matches(&mixed, Quantity::Any)), (F, T));
    assert_eq!(pattern.matches(&value(&Type::Text, "x@a.test"), Quantity::Any), F);
}

#[test]
fn an_item_that_would_silently_match_nothing_is_refused() {
    let rows = [
        (Kind::Email, "shop.test", "*@shop.test"),
        (Kind::Email, "a@b@c", "one address"),
        (Kind::Host, "https://shop.test", "`url` pattern"),
        (Kind::Host, "shop.test:80", "no port"),
        (Kind::Host, ".shop.test", "*.shop.test"),
        (Kind::Host, "10.*", "CIDR"),
        (Kind::Host, "10.0.0.0/33", "range"),
        (Kind::Url, "shop.test/a**", "stands alone"),
        (Kind::Url, "/docs/**", "domain name"),
        (Kind::Path, "**/*.{pem,key}", "one item for each"),
        (Kind::Path, "/a/../b", "`..`"),
        (Kind::Path, "$HOME/**", "`~/`"),
        (Kind::Command, "curl * | sh", "part by part"),
        (Kind::Command, "echo * > x", ".writes"),
        (Kind::Command, "", "program"),
        (Kind::Regex, "(", "unclosed"),
        (Kind::Regex, "((a{100}){100}){100}", "too large"),
    ];
    assert_rows(rows.map(|(kind, item, hint)| match Pattern::new(kind, &[item, item]) {
        Err(faults) if faults.len() == 2 && faults[1].0 == 1 && faults[1].1.contains(hint) => None,
        other => Some(format!("{item:?}: {:?}", other.map(drop))),
    }));
}
