//! A real proxy process, with the test playing both the client and the server, a line at a time.

#![allow(dead_code, reason = "each test binary uses a part of this")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::common::gatewright;

/// Only a hang takes this long.
const MAX_WAIT: Duration = Duration::from_secs(60);

pub const POLICY: &str = r#"
label secret
tool read_inbox(..) { returns untrusted }
tool contacts() { returns trusted }
tool vault() { returns trusted with secret }
tool pay(to: account, amount: decimal?) { destination to }
tool post(text: text) { returns untrusted }
tool wire(to: account) { destination to }
tool wipe()
allow all on * except wipe
confirm stranger on pay when trust(args.to) < trusted because "You did not name this account."
confirm second_person on wire approver role "boss"
deny leak on post when secret in carried
confirm tainted on post when conversation.trust < trusted
"#;

/// The server's process: this test binary again, joining its standard streams to the test that started the proxy.
#[test]
#[ignore = "needs to be started by a proxy under test"]
fn bridge() {
    assert!(std::env::var_os("GATEWRIGHT_VERIFIER").is_none(), "the gate's settings reached the server");
    let mut socket = TcpStream::connect(std::env::var("BRIDGE_TO").unwrap()).unwrap();
    let mut other = socket.try_clone().unwrap();
    std::thread::spawn(move || {
        std::io::copy(&mut std::io::stdin(), &mut other).ok();
        other.shutdown(Shutdown::Both).ok();
    });
    std::io::copy(&mut socket, &mut std::io::stdout()).ok();
    std::process::exit(3);
}

/// One side's view of a connection.
pub struct End {
    output: Option<Box<dyn Write + Send>>,
    input: Receiver<String>,
    socket: Option<TcpStream>,
}

impl End {
    fn new(input: impl Read + Send + 'static, output: impl Write + Send + 'static) -> End {
        let (lines, queue) = channel();
        std::thread::spawn(move || {
            BufReader::new(input).lines().map_while(Result::ok).try_for_each(|line| lines.send(line))
        });
        End { output: Some(Box::new(output)), input: queue, socket: None }
    }

    pub fn send(&mut self, line: impl ToString) {
        self.output.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    pub fn line(&mut self) -> String {
        self.input.recv_timeout(MAX_WAIT).unwrap()
    }

    /// Another way to write as the server, for another thread.
    pub fn writer(&self) -> TcpStream {
        self.socket.as_ref().unwrap().try_clone().unwrap()
    }

    pub fn json(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    /// Answers the next request with `result`, and gives the request.
    pub fn answer(&mut self, result: Value) -> Value {
        let request = self.json();
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
        request
    }

    pub fn close(&mut self) {
        self.output = None;
        self.socket.take().map(|socket| socket.shutdown(Shutdown::Both));
    }
}

/// Where the servers that a proxy starts turn up.
pub struct Mock(TcpListener);

impl Mock {
    /// Ends `command` with the command that starts a server.
    pub fn behind(command: &mut Command) -> Mock {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        command.env("BRIDGE_TO", listener.local_addr().unwrap().to_string());
        command.arg("--").arg(std::env::current_exe().unwrap()).args([
            "--exact",
            "wire::bridge",
            "--ignored",
            "--quiet",
        ]);
        Mock(listener)
    }

    pub fn accept(&self) -> End {
        let (listener, (found, socket)) = (self.0.try_clone().unwrap(), channel());
        std::thread::spawn(move || found.send(listener.accept().unwrap().0));
        let socket = socket.recv_timeout(MAX_WAIT).unwrap();
        socket.set_nodelay(true).unwrap();
        let end = End::new(socket.try_clone().unwrap(), socket.try_clone().unwrap());
        End { socket: Some(socket), ..end }
    }
}

/// A process that is killed when dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> (Running, End) {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let end = End::new(child.stdout.take().unwrap(), child.stdin.take().unwrap());
        (Running(child), end)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// `gatewright mcp` on `folder/policy.gate` and `folder/state`.
pub fn proxy(folder: &Path, more: &[&str]) -> Command {
    let mut command = gatewright();
    command.arg("mcp").arg(folder.join("policy.gate")).arg("--state").arg(folder.join("state")).args(more);
    command
}

/// Both ends of a proxy that speaks stdio on each side.
pub struct Wire {
    pub client: End,
    pub server: End,
    pub process: Running,
    count: u64,
}

impl Wire {
    pub fn start(folder: &Path, more: &[&str]) -> Wire {
        let mut command = proxy(folder, more);
        let mock = Mock::behind(&mut command);
        let (process, client) = Running::start(&mut command);
        Wire { client, server: mock.accept(), process, count: 1000 }
    }

    /// Sends a request under a new id, which it gives.
    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.count += 1;
        self.client.send(request(self.count, method, params));
        self.count
    }

    pub fn call(&mut self, tool: &str, args: Value) -> u64 {
        self.request("tools/call", json!({"name": tool, "arguments": args}))
    }

    /// A request that reaches the server, whose `result` reaches the client.
    pub fn exchange(&mut self, method: &str, params: Value, result: Value) {
        let id = self.request(method, params.clone());
        assert_eq!(self.server.answer(result.clone())["params"], params);
        assert_eq!(self.client.json(), json!({"jsonrpc": "2.0", "id": id, "result": result}));
    }

    /// A call that runs.
    pub fn runs(&mut self, tool: &str, args: Value, result: Value) {
        self.exchange("tools/call", json!({"name": tool, "arguments": args}), result);
    }

    /// A call that does not run. Gives what the model is told.
    pub fn stopped(&mut self, tool: &str, args: Value) -> String {
        self.call(tool, args);
        let told = tool_error(&self.client.json());
        self.server_got_nothing();
        told
    }

    /// Shows that nothing is on its way to either side, by sending something that must come first.
    pub fn server_got_nothing(&mut self) {
        self.exchange("ping", json!({}), json!({}));
    }
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

pub fn tool_error(response: &Value) -> String {
    assert_eq!(response["result"]["isError"], true, "{response}");
    response["result"]["content"][0]["text"].as_str().unwrap().to_owned()
}

/// `params`, as a 2026-07-28 client with these capabilities sends them.
pub fn modern(mut params: Value, capabilities: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities;
    params
}

pub fn http() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().tls_certs_only([]).no_proxy().timeout(MAX_WAIT).build().unwrap()
}
