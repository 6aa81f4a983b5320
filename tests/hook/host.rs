//! Plays Claude Code's part, in a temporary folder.

use std::cell::Cell;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{self, Ran};

pub const CODING: &str = include_str!("../../policies/coding.gate");

pub struct Host {
    _folder: TempDir,
    pub root: PathBuf,
    pub session: String,
    pub options: Vec<String>,
    calls: Cell<usize>,
}

/// What the hook said about a call.
#[derive(Debug)]
pub struct Said {
    /// `silent`, `ask` or `deny`.
    pub decision: String,
    pub reason: String,
    event: Value,
}

impl Said {
    #[track_caller]
    pub fn is(&self, decision: &str, rule: &str) -> &Said {
        assert!(self.decision == decision && self.reason.contains(rule), "not {decision} {rule}: {self:?}");
        self
    }
}

impl Host {
    pub fn new(policy: &str) -> Host {
        let folder = common::folder_with(policy);
        let root = folder.path().canonicalize().unwrap();
        let files =
            "ws/src/main.rs ws/sub/a ws/README.md ws/.env ws/.claude/settings.json other/notes.txt home/.ssh/id_rsa";
        for file in files.split(' ').map(|file| root.join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        for (link, target) in
            [("out", "../other"), ("dangling", "../other/new"), ("innocent.txt", ".env"), ("loop", "loop")]
        {
            std::os::unix::fs::symlink(target, root.join("ws").join(link)).unwrap();
        }
        let host = Host { _folder: folder, root, session: "one".into(), options: Vec::new(), calls: Cell::new(0) };
        host.git("init -q -b main");
        host
    }

    pub fn write(&self, path: &str, text: &str) {
        std::fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        std::fs::write(self.root.join(path), text).unwrap();
    }

    #[track_caller]
    pub fn git(&self, args: &str) {
        let mut git = self.isolate(Command::new("git"));
        let ran = common::run(
            git.args(["-c", "user.name=Ann", "-c", "user.email=ann@corp.example"]).args(args.split(' ')),
            "",
        );
        assert_eq!(ran.status, 0, "{ran:?}");
    }

    /// Adds a line to the session's transcript.
    pub fn transcribe(&self, line: Value) {
        let mut file = std::fs::File::options().create(true).append(true).open(self.transcript()).unwrap();
        writeln!(file, "{line}").unwrap();
    }

    fn transcript(&self) -> String {
        self.path(&format!("{}.jsonl", self.session))
    }

    pub fn path(&self, path: &str) -> String {
        self.root.join(path).to_str().unwrap().to_owned()
    }

    /// Gives `command` this host's home and nothing of the real one.
    pub fn isolate(&self, mut command: Command) -> Command {
        command.current_dir(self.root.join("ws")).env("HOME", self.root.join("home")).env("GATEWRIGHT_VERIFIER", "off");
        command.env_remove("CLAUDE_CONFIG_DIR").env_remove("XDG_STATE_HOME").env_remove("CLAUDE_PROJECT_DIR");
        command.env_remove("CLAUDE_CODE_SESSION_ATTENDED").env_remove("CODEX_HOME").env_remove("GEMINI_CLI_HOME");
        command
    }

    pub fn command(&self) -> Command {
        let mut command = self.isolate(common::gatewright());
        command
            .args(["hook", "claude-code", &self.path("policy.gate"), "--state", &self.path("state")])
            .args(&self.options);
        command
    }

    pub fn event(&self, name: &str, fields: Value) -> Value {
        let mut event =
            json!({"session_id": self.session, "cwd": self.path("ws"), "transcript_path": self.transcript()});
        event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        event["hook_event_name"] = name.into();
        event
    }

    pub fn send(&self, name: &str, fields: Value) -> Ran {
        common::run(&mut self.command(), self.event(name, fields).to_string())
    }

    #[track_caller]
    pub fn tell(&self, name: &str, fields: Value) {
        let ran = self.send(name, fields);
        assert_eq!((ran.status, ran.out.as_str(), ran.err.as_str()), (0, "", ""));
    }

    /// A prompt that a person has typed.
    pub fn prompt(&self, prompt: &str) {
        self.prompt_from("typed", "human", prompt);
    }

    /// Claude Code writes the prompt's line after the hook has answered.
    pub fn prompt_from(&self, source: &str, origin: &str, prompt: &str) {
        self.tell("UserPromptSubmit", json!({ "prompt": prompt }));
        self.transcribe(
            json!({"type": "user", "message": {"content": prompt}, "promptSource": source, "turnOrigin": origin}),
        );
    }

    pub fn ask_with(&self, tool: &str, input: Value, mut event: Value) -> Said {
        self.calls.set(self.calls.get() + 1);
        (event["tool_name"], event["tool_input"]) = (tool.into(), input);
        event["tool_use_id"] = format!("toolu_{}", self.calls.get()).into();
        let ran = self.send("PreToolUse", event.clone());
        assert_eq!((ran.status, ran.err.as_str()), (0, ""), "{event}");
        let Some(output) = ran.lines().pop() else {
            return Said { decision: "silent".into(), reason: String::new(), event };
        };
        let field = |name: &str| output["hookSpecificOutput"][name].as_str().unwrap().to_owned();
        assert_eq!(field("hookEventName"), "PreToolUse");
        Said { decision: field("permissionDecision"), reason: field("permissionDecisionReason"), event }
    }

    pub fn ask(&self, tool: &str, input: Value) -> Said {
        self.ask_with(tool, input, json!({}))
    }

    pub fn bash(&self, command: &str) -> Said {
        self.ask("Bash", json!({"command": command, "description": "Run it"}))
    }

    pub fn fetch(&self, url: &str) -> Said {
        self.ask("WebFetch", json!({"url": url, "prompt": "Summarise"}))
    }

    /// Reports that the call ran.
    pub fn ran(&self, said: &Said, response: Value) {
        self.tell("PostToolUse", said.with("tool_response", response));
    }

    /// Reports that the call's turn is over, and that it did not run.
    pub fn declined(&self, said: &Said) {
        self.tell("PostToolBatch", json!({"tool_calls": [{"tool_use_id": said.event["tool_use_id"]}]}));
    }

    /// The processes that were started with this host's folder among their arguments.
    pub fn residents(&self) -> Vec<String> {
        let listing = Command::new("ps").args(["-A", "-ww", "-o", "pid=,args="]).output().unwrap().stdout;
        let listing = String::from_utf8_lossy(&listing);
        let ours = listing.lines().filter(|line| line.contains(self.root.to_str().unwrap()));
        ours.map(|line| line.split_whitespace().next().unwrap().to_owned()).collect()
    }

    pub fn wait_for_no_resident(&self) {
        let start = Instant::now();
        while !self.residents().is_empty() {
            assert!(start.elapsed() < Duration::from_secs(60), "a resident process is still running");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// How many requests for approval have each status.
    pub fn approvals(&self, status: &str) -> i64 {
        let db = rusqlite::Connection::open(self.root.join("state/gate.db")).unwrap();
        db.query_row("SELECT count(*) FROM approvals WHERE status = ?1", [status], |row| row.get(0)).unwrap()
    }
}

impl Said {
    /// Its event, with one field changed.
    pub fn with(&self, name: &str, value: Value) -> Value {
        let mut event = self.event.clone();
        event[name] = value;
        event
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // Without its folder, a resident ends.
        std::fs::remove_dir_all(&self.root).ok();
        if !std::thread::panicking() {
            self.wait_for_no_resident();
        }
    }
}
