//! The HTTP server's limits and its shutdown, over bare sockets.

#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod common;

use std::io::{Read, Write};
use std::net::TcpStream;

use common::{Server, folder_with};
use gatewright::internals::model::MAX_MESSAGE_BYTES;
use serde_json::json;

fn start() -> (tempfile::TempDir, Server) {
    let folder = folder_with("tool go(..) allow all on go confirm always on go");
    let server = Server::start(folder.path(), &[]);
    (folder, server)
}

fn raw(server: &Server, head: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    write!(stream, "{head}\r\nHost: localhost\r\nAuthorization: Bearer {}\r\nConnection: close\r\n\r\n", server.host)
        .unwrap();
    stream
}

fn rest(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_body_past_the_limit_is_refused_unread() {
    let (_folder, server) = start();
    let answer = rest(raw(&server, "POST /v1/authorize HTTP/1.1\r\nContent-Length: 99999999999"));
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("too_large"), "{answer}");
}

#[cfg(unix)]
#[test]
fn state_is_private_and_shutdown_answers_what_is_under_way() {
    use std::os::unix::fs::PermissionsExt;
    let (_folder, mut server) = start();
    let answer = server.ask(&server.conversation("Go."), "go", json!({}));
    for file in std::fs::read_dir(&server.state).unwrap().map(|file| file.unwrap().path()).chain([server.state.clone()])
    {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", file.display());
    }
    let waiting =
        raw(&server, &format!("GET /v1/approvals/{}?wait=200 HTTP/1.1", answer["approval"]["id"].as_str().unwrap()));
    // Connections are accepted in order, so once this is answered the one above is being served.
    assert!(rest(raw(&server, "GET /healthz HTTP/1.1")).starts_with("HTTP/1.1 200"));
    std::process::Command::new("kill").arg(server.child.id().to_string()).status().unwrap();
    assert!(rest(waiting).contains("\"pending\""));
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn large_bodies_wait_for_room_and_small_ones_pass_them() {
    let (_folder, server) = start();
    // The server asks for a body when it begins to read it.
    let head = format!("POST /v1/authorize HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {MAX_MESSAGE_BYTES}");
    let asked = |stream: &mut TcpStream| stream.read(&mut [0; 100]).is_ok_and(|length| length > 0);
    let mut reading = [(); 4].map(|()| raw(&server, &head));
    assert!(reading.iter_mut().all(asked));
    let mut fifth = raw(&server, &head);
    assert_eq!(server.ask(&server.conversation("Go."), "go", json!({}))["verdict"], "confirm");
    fifth.set_nonblocking(true).unwrap();
    assert!(!asked(&mut fifth));
    drop(reading);
    fifth.set_nonblocking(false).unwrap();
    assert!(asked(&mut fifth));
}

#[test]
fn held_requests_leave_room_for_the_approver() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (_folder, server) = start();
    let answer = server.ask(&server.conversation("Go."), "go", json!({}));
    let path = format!("/v1/approvals/{}", answer["approval"]["id"].as_str().unwrap());
    let held = (0..2049).map(|_| raw(&server, &format!("GET {path}?wait=300 HTTP/1.1"))).collect::<Vec<_>>();
    held.iter().for_each(|stream| stream.set_nonblocking(true).unwrap());
    while !held.iter().any(|stream| stream.peek(&mut [0]).is_ok()) {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert_eq!(server.settle(&answer, "approve").0, 200);
    held.iter().for_each(|stream| stream.set_nonblocking(false).unwrap());
    let (approved, refused): (Vec<_>, Vec<_>) = held.into_iter().map(rest).partition(|said| said.contains("approved"));
    assert!(approved.len() == 2048 && refused[0].starts_with("HTTP/1.1 429"), "{refused:?}");
}

#[test]
#[ignore = "needs 30 seconds"]
fn a_client_that_stalls_loses_its_connection() {
    let (_folder, server) = start();
    let mut silent = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let mut deaf = silent.peer_addr().and_then(TcpStream::connect).unwrap();
    let bodiless = raw(&server, "POST /v1/authorize HTTP/1.1\r\nContent-Length: 10");
    deaf.set_write_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    let requests = b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(1000);
    let ended = std::iter::repeat_with(|| deaf.write_all(&requests)).find_map(Result::err).unwrap();
    assert_ne!(ended.kind(), std::io::ErrorKind::WouldBlock);
    assert!(rest(bodiless).starts_with("HTTP/1.1 408"));
    silent.read_to_end(&mut Vec::new()).unwrap();
}
