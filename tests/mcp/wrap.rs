//! `wrap` and `unwrap`, on the configurations that clients keep.

#![cfg(unix)]

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{Ran, gatewright, run};
use crate::servers::serve;
use crate::wire::{Running, request, tool_error};

/// A server with two tools, which starts only with its key.
const SERVER: &str = r#"#!/bin/sh
[ "$KEY" = open ] || { echo "no key" >&2; exit 1; }
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{\"tools\":[{\"name\":\"get_time\"},{\"name\":\"wipe\"}]}}"
done
"#;

fn command(verb: &str, folder: &Path) -> Ran {
    let mut command = gatewright();
    command.env("HOME", folder).env("XDG_STATE_HOME", folder.join("state")).env("MY_KEY", "open");
    run(command.arg(verb).arg(folder.join("mcp.json")), "")
}

fn folder_with_config(config: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("server.sh"), SERVER).unwrap();
    std::fs::write(folder.path().join("mcp.json"), config).unwrap();
    folder
}

fn config(folder: &Path) -> String {
    std::fs::read_to_string(folder.join("mcp.json")).unwrap()
}

#[test]
fn servers_with_the_same_tools_are_wrapped_and_work() {
    let server = |key: &str| json!({"command": "sh", "args": ["server.sh"], "env": {"KEY": key}});
    let given =
        json!({"mcpServers": {"a": server("open"), "My Server": server("${MY_KEY}"), "broken": server("shut")}});
    let folder = folder_with_config(&format!("{given:#}"));
    let ran = command("wrap", folder.path());
    assert!(ran.status == 1 && ran.out.contains("broken: NOT changed: no key"), "{ran:?}");
    let wrapped: Value = serde_json::from_str(&config(folder.path())).unwrap();
    assert_eq!(wrapped["mcpServers"]["broken"], server("shut"));
    for name in ["a", "My Server"] {
        let entry = &wrapped["mcpServers"][name];
        let mut start = Command::new(entry["command"].as_str().unwrap());
        start.args(entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
        let (_process, mut client) = Running::start(start.current_dir(folder.path()).env("KEY", "open"));
        client.send(request(1, "tools/call", json!({"name": "get_time"})));
        assert!(client.json()["result"]["tools"].is_array());
        client.send(request(2, "tools/call", json!({"name": "wipe"})));
        assert!(tool_error(&client.json()).contains("/approvals/"));
    }
    assert!(command("wrap", folder.path()).out.contains("a: already wrapped"));
    assert_eq!(serde_json::from_str::<Value>(&config(folder.path())).unwrap(), wrapped);
    assert_eq!(command("unwrap", folder.path()).status, 0);
    assert_eq!(config(folder.path()), format!("{given:#}"));
}

#[test]
fn each_projects_server_gets_its_own_draft_and_its_env_file() {
    let project = json!({"mcpServers": {"a": {"command": "sh", "args": ["server.sh"], "envFile": ".env"}}});
    let folder = folder_with_config(&json!({"projects": {"/no/one": project, "/no/two": project}}).to_string());
    let ran = command("wrap", folder.path());
    assert!(ran.out.contains("cannot read its `envFile`") && !ran.out.contains("Restart"), "{ran:?}");
    std::fs::write(folder.path().join(".env"), "# The key.\nKEY=\"open\"\n").unwrap();
    let ran = command("wrap", folder.path());
    let drafts: Vec<_> = ran.out.lines().filter(|line| line.starts_with("a: wrapped, under")).collect();
    assert!(matches!(drafts[..], [one, other] if one != other), "{ran:?}");
    command("unwrap", folder.path());
    assert!(command("wrap", folder.path()).out.contains("That policy was there already"));
}

#[test]
fn comments_and_line_ends_are_kept() {
    let given = "\u{feff}{\r\n  // Mine.\r\n  \"servers\": {\"a\": {\"command\": \"sh\", \"args\": [\"server.sh\"], \"env\": {\"KEY\": \"open\"}},},\r\n}\r\n";
    let folder = folder_with_config(given);
    assert_eq!(command("wrap", folder.path()).status, 0);
    assert!(config(folder.path()).contains("// Mine.\r\n") && config(folder.path()).contains("--prefix"));
    assert_eq!(command("unwrap", folder.path()).status, 0);
    assert_eq!(config(folder.path()), given);

    let folder = folder_with_config("{\"mcpServers\": {");
    let ran = command("wrap", folder.path());
    assert!(ran.status == 2 && ran.err.contains("left as it is"), "{ran:?}");
}

#[test]
fn a_remote_server_keeps_its_headers_off_the_command_line() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", server.local_addr().unwrap());
    let given = json!({"mcpServers": {"far": {"type": "http", "url": url, "headers": {"X-A": "hush", "X-B": "2"}}}});
    let folder = folder_with_config(&given.to_string());
    let served = std::thread::spawn(move || {
        serve(&server, "200 OK", r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32601,"message":"Modern"}}"#);
        serve(&server, "200 OK", r#"{"jsonrpc":"2.0","id":2,"result":{"tools":[{"name":"get_time"}]}}"#)
    });
    let ran = command("wrap", folder.path());
    assert_eq!(ran.status, 0, "{ran:?}");
    let asked = served.join().unwrap();
    assert!(asked.contains("x-a: hush") && asked.contains("x-b: 2"), "{asked}");
    let wrapped: Value = serde_json::from_str(&config(folder.path())).unwrap();
    let entry = &wrapped["mcpServers"]["far"];
    assert!(
        entry["type"] == "stdio" && entry["url"].is_null() && !entry["args"].to_string().contains("hush"),
        "{entry}"
    );
    command("unwrap", folder.path());
    assert_eq!(serde_json::from_str::<Value>(&config(folder.path())).unwrap(), given);
}
