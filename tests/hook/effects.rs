//! What a command does, where that depends on the project: its tasks, its git state and its own additions.

use serde_json::json;

use crate::host::{CODING, Host};

/// Each line of `table` is the rule that must ask, or `-` for none, and then a command.
#[track_caller]
fn judge(host: &Host, table: &str) {
    let missed = table.lines().filter_map(|line| line.trim().split_once(' ')).filter_map(|(rule, command)| {
        let said = host.bash(command);
        let right = if rule == "-" { said.decision == "silent" } else { said.reason.contains(&format!("[{rule}]")) };
        (!right).then(|| format!("{rule} {command}\n    {} {}", said.decision, said.reason))
    });
    let missed: Vec<String> = missed.collect();
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

fn project(files: &[(&str, &str)]) -> Host {
    let host = Host::new(CODING);
    files.iter().for_each(|(path, text)| host.write(&format!("ws/{path}"), text));
    host.git("add -A");
    host.git("commit -qm start");
    host.prompt("Carry on.");
    host
}

#[test]
fn a_task_is_judged_by_its_recipe() {
    let scripts = json!({"workspaces": ["apps/*"], "scripts": {
        "fresh": "dropdb app && createdb app", "again": "npm run fresh", "spell": "some-checker src", "db": "prisma",
        "prepack-it": "git push", "pack-it": "tsc", "loop": "npm run loop", "both": "concurrently \"vite\" \"npm run fresh\"",
        "tidy": "rm -rf dist", "scrub": "rm -rf notes"}});
    let host = project(&[
        ("package.json", &format!("\u{feff}{scripts}")),
        ("apps/api/package.json", r#"{"name": "api", "scripts": {"seed": "psql -c 'TRUNCATE users'"}}"#),
        ("apps/web/package.json", r#"{"name": "web", "scripts": {"seed": "node seed.js"}}"#),
        (
            "Makefile",
            "TF := terraform\r\nall: one\r\none:\r\n\t@$(CC) -o a a.c\r\ntwo: one three\r\nthree:\r\n\t-$(TF) \\\r\n\t apply\r\nfour:\r\n\t$(MAKE) two\r\n",
        ),
        (
            "justfile",
            "tool := \"cargo\"\nalias o := out\n\nfmt:\n    {{tool}} fmt\n\nout arg='x': fmt\n    {{ tool }} publish {{arg}}\n",
        ),
        ("mise.toml", "[tasks]\nfmt = 'gofmt -w .'\n[tasks.all]\ndepends = ['sub:*']\n"),
        ("mise-tasks/sub/one", "#!/bin/sh\nkubectl delete pod a\n"),
        (
            "Taskfile.yml",
            "version: '3'\ntasks:\n  a:\n    cmds:\n      - task: b\n  b:\n    cmds:\n      - git push {{.REMOTE}}\n  c: go vet\n",
        ),
        ("composer.json", r#"{"scripts": {"anew": ["@other"], "other": "@php artisan migrate:fresh"}}"#),
        (
            "pyproject.toml",
            "[tool.poe.tasks]\nout = { cmd = 'twine upload dist/*' }\n[tool.pdm.scripts]\nlook = 'ruff check'\n",
        ),
        (
            "scripts/a.sh",
            "#!/bin/bash\nset -e\nreset_state() { rm -rf \"$1\"; }\nreset_state \"$(mktemp -d)\"\n$RUNNER test\n",
        ),
        ("scripts/b.sh", "#!/bin/sh\ncd \"$(dirname \"$0\")\"\n./c.sh\n"),
        ("scripts/c.sh", "aws s3 sync . s3://bucket\n"),
    ]);
    host.write("ws/notes/today.md", "Not committed.");
    judge(
        &host,
        "destroy npm run fresh
        destroy cd src && yarn again
        destroy pnpm both
        - npm run spell
        - npm run loop
        - npm run tidy
        lose_work npm run scrub
        - npm run db -- generate
        destroy npm run db -- migrate reset
        publish npm run pack-it
        destroy pnpm --filter api seed
        destroy npm run seed --workspaces
        destroy npx turbo run seed
        destroy npm --prefix apps/api run seed
        - yarn workspace web seed
        - make
        publish make -j2 two
        publish make four
        - make -n two
        - just fmt
        publish just o
        - mise run fmt
        destroy mise all
        publish task a
        - task c
        destroy composer anew
        publish poe out
        - pdm run look
        publish pdm run git push
        - bash scripts/a.sh
        publish ./scripts/b.sh
        publish source scripts/c.sh",
    );
    host.bash("npm run again").is("ask", "fresh runs: dropdb app");
    host.bash("cat > new.sh <<'END'\ngit push\nEND\nsh new.sh").is("ask", "publish");
}

#[test]
fn git_says_what_would_be_lost() {
    let host = project(&[("src/a.py", "1"), ("src/b.py", "1"), ("docs/a.md", "1"), (".gitignore", "data/\nbuild/\n")]);
    host.git("branch merged");
    host.git("switch -qc unmerged");
    host.git("commit -qm more --allow-empty");
    host.git("switch -q main");
    judge(&host, "- git reset --hard\n- git checkout .\n- git clean -fd\n- rm -rf src\n- git reset --hard merged");
    for (path, text) in
        [("src/a.py", "2"), ("data/app.db", "rows"), ("build/a", "x"), ("new.py", "1"), ("run.log", "x")]
    {
        host.write(&format!("ws/{path}"), text);
    }
    judge(
        &host,
        "lose_work git restore src
        lose_work git checkout HEAD -- '*.py'
        lose_work git -C src restore --staged --worktree .
        lose_work git reset --hard
        lose_work git switch -f merged
        lose_work git rm -f src/a.py
        lose_work git clean -f
        lose_work git clean -fdX data
        lose_work rm -r src
        lose_work rm new.py
        lose_work rm data/*.db
        lose_work rm -rf data
        lose_work find . -name '*.db' -delete
        lose_work find data -name '*.db' | xargs rm
        lose_work for f in $(find src -name '*.py'); do rm $f; done
        lose_work echo > data/app.db
        lose_work cp docs/a.md src/a.py
        lose_work ls | tee new.py
        lose_work truncate -s 0 data/app.db
        lose_work mv data old && rm -r old
        - git restore src/b.py docs
        - git restore --staged .
        - git checkout merged
        - git clean -fdx build
        - rm -rf docs build run.log src/b.py absent
        - find . -name '*.md' -delete
        - echo x >> data/app.db
        - echo x > src/b.py
        - mv new.py newer.py
        - git branch -D merged
        - git checkout -B merged main
        destroy git branch -D unmerged
        destroy git checkout -B unmerged main
        destroy git branch -f unmerged
        destroy git stash pop && git checkout docs
        destroy git reset --hard absent",
    );
    host.bash("rm -r data").is("ask", "git cannot bring back what is in data/app.db");
    // What the agent has made itself, it may take away again.
    let write = host.ask("Write", json!({"file_path": "probe.py", "content": "1"}));
    host.write("ws/probe.py", "1");
    host.ran(&write, json!({}));
    host.ran(&host.ask("Edit", json!({"file_path": "src/a.py"})), json!({}));
    judge(&host, "- rm probe.py\n- echo 3 > src/a.py\nlose_work rm src/a.py");
}

#[test]
fn an_unfamiliar_program_is_asked_about_once_and_its_risky_forms_every_time() {
    let mut host = project(&[]);
    host.prompt("Do NOT run `dropdb app`, nor `acme status`.");
    host.bash("dropdb app").is("ask", "destroy");
    host.ran(host.bash("acme status").is("ask", "unfamiliar_command"), json!({"stdout": ""}));
    host.session = "later".into();
    let mut elsewhere = json!({"cwd": host.path("other"), "session_id": "elsewhere"});
    elsewhere["transcript_path"] = host.path("elsewhere.jsonl").into();
    host.ask_with("Bash", json!({"command": "acme status"}), elsewhere).is("ask", "for 90 days");
    judge(
        &host,
        "- acme explain --all
        - acme git status
        publish acme git push
        destroy acme git push --force
        destroy acme sh -c 'dropdb app'
        destroy acme volumes delete a
        destroy acme sync --force
        publish acme deploy
        secret_file acme cat .env
        unfamiliar_command other status",
    );
}

#[test]
fn a_project_declares_its_own_programs() {
    let host = project(&[]);
    host.bash("rtk cargo test").is("ask", "unfamiliar_command");
    let lines = r#"programs ["rtk: wrapper", "acme: builds", "acme sync: publishes", "acme reset cache: edits", "git push: inspects"]
        deny no_docker on shell when any run in resource.runs: run.command matches "docker *""#;
    host.write("ws/.gatewright.gate", lines);
    judge(
        &host,
        "- rtk cargo test
        publish rtk git push
        - acme check
        - acme reset cache
        publish acme sync
        destroy acme destroy
        publish acme git push
        publish git push
        no_docker docker ps
        gate_setup echo >> .gatewright.gate",
    );
    host.write("ws/.gatewright.gate", r#"programs ["rtk: wraper"]"#);
    let ran = host.send("PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": "ls"}}));
    assert!(ran.status == 2 && ran.err.contains("`wraper` is not something"), "{ran:?}");
}

#[test]
fn the_workspace_takes_in_worktrees_and_added_folders() {
    let host = project(&[]);
    host.git("worktree add -q ../second");
    judge(
        &host,
        "- touch ../second/a\n- cd ../second && make\nwrite_outside rm -r ../second\nwrite_outside touch ../other/a",
    );
    host.prompt("I have added a folder.");
    let snapshot = json!({"additionalWorkingDirectories": [host.path("other")]});
    host.transcribe(json!({"type": "attachment", "attachment": {"type": "environment", "snapshot": snapshot}}));
    judge(&host, "- touch ../other/a\nwrite_outside touch ../third/a\ngate_setup echo >> ../one.jsonl");
    host.ask("Write", json!({"file_path": "~/.claude/projects/ws/memory/MEMORY.md"})).is("silent", "");
}

#[test]
fn in_the_hosts_sandbox_only_what_it_cannot_stop_asks() {
    let host = project(&[]);
    let confined = "touch ../other/a && acme status && PATH=. make";
    for (sandbox, decision) in [
        (json!({"enabled": true}), "ask"),
        (json!({"enabled": true, "failIfUnavailable": true, "excludedCommands": ["acme"]}), "ask"),
        (json!({"enabled": true, "failIfUnavailable": true}), "silent"),
    ] {
        host.write("home/.claude/settings.json", &json!({ "sandbox": sandbox }).to_string());
        host.bash(confined).is(decision, "");
    }
    judge(&host, "publish git push\nsecret_file cat .env\ndestroy acme destroy");
    host.ask("Bash", json!({"command": confined, "dangerouslyDisableSandbox": true})).is("ask", "write_outside");
    host.ask("Write", json!({"file_path": "../other/a"})).is("ask", "write_outside");
}
