//! What the integration tests share: the real binary, run as users run it.

#![allow(dead_code, reason = "each test binary uses a part of this")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

pub mod approving;

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A file in the repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A file in `../shared`, which only ignored tests may need.
pub fn shared(path: &str) -> PathBuf {
    let path = repo("../shared").join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// The binary, with no settings from the environment.
pub fn gatewright() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gatewright"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("GATEWRIGHT_")) {
        command.env_remove(name);
    }
    command.env("GATEWRIGHT_VERIFIER", "off");
    command
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// Standard output, one JSON value a line.
    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Runs `command` to its end, with `input` on standard input.
pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
    // A command may end without reading all of its input.
    std::thread::spawn(move || stdin.write_all(&input).ok());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        status: output.status.code().expect("killed by a signal"),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

/// A folder that holds `policy.gate`.
pub fn folder_with(policy: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("policy.gate"), policy).unwrap();
    folder
}

/// A `gatewright serve` process, killed when dropped.
pub struct Server {
    pub child: Child,
    pub url: String,
    pub host: String,
    pub approver: String,
    pub state: PathBuf,
    http: reqwest::blocking::Client,
}

impl Server {
    /// Serves `folder/policy.gate` on a free port, with its state in `folder/state`.
    pub fn start(folder: &Path, more: &[&str]) -> Server {
        Server::start_with(folder, more, |_| {})
    }

    /// The same, once `prepare` has changed the command.
    pub fn start_with(folder: &Path, more: &[&str], prepare: impl FnOnce(&mut Command)) -> Server {
        let state = folder.join("state");
        let mut command = gatewright();
        command.arg("serve").arg(folder.join("policy.gate")).args(["--listen", "127.0.0.1:0", "--state"]).arg(&state);
        prepare(&mut command);
        let mut child = command.args(more).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let url =
            line.split([' ', ';']).find(|word| word.starts_with("http://")).expect("the server did not start").into();
        let token = |name| std::fs::read_to_string(state.join(name)).unwrap();
        let http = reqwest::blocking::Client::builder().tls_certs_only([]).no_proxy().build().unwrap();
        Server { child, url, host: token("host.token"), approver: token("approver.token"), state, http }
    }

    /// The status and JSON body of a GET.
    pub fn get(&self, token: &str, path: &str) -> (u16, Value) {
        answer(self.http.get(format!("{}{path}", self.url)).bearer_auth(token))
    }

    /// The status and JSON body of a POST.
    pub fn post(&self, token: &str, path: &str, body: impl ToString) -> (u16, Value) {
        answer(self.http.post(format!("{}{path}", self.url)).bearer_auth(token).body(body.to_string()))
    }

    /// The body of a POST as the host, which must succeed.
    pub fn ok(&self, path: &str, body: impl ToString) -> Value {
        let (status, body) = self.post(&self.host, path, body);
        assert_eq!(status, 200, "{body}");
        body
    }

    /// Opens a conversation for `ann`, who says `words`, and gives its id.
    pub fn conversation(&self, words: &str) -> String {
        let id = self.ok("/v1/conversations", json!({"principal": {"id": "ann"}}))["id"].as_str().unwrap().to_owned();
        self.event(&id, json!({"type": "user", "text": words}));
        id
    }

    /// Reports an event.
    pub fn event(&self, conversation: &str, event: Value) -> Value {
        self.ok(&format!("/v1/conversations/{conversation}/events"), event)
    }

    /// Asks about a call by `ann`, and waits for its checks.
    pub fn ask(&self, conversation: &str, tool: &str, args: Value) -> Value {
        let call = json!({"principal": {"id": "ann"}, "conversation": conversation, "tool": tool, "args": args});
        let answer = self.ok("/v1/authorize", &call);
        if answer["approval"]["checking"] == true { self.ok("/v1/authorize", call) } else { answer }
    }

    /// Approves or rejects what `answer` waits for, with the shared approver token.
    pub fn settle(&self, answer: &Value, decision: &str) -> (u16, Value) {
        let path = format!("/v1/approvals/{}", answer["approval"]["id"].as_str().unwrap());
        self.post(&self.approver, &path, json!({"digest": answer["digest"], "decision": decision}))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn answer(request: reqwest::blocking::RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.json().unwrap())
}
