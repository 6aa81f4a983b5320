//! A language server for `.gate` files. It translates between an editor and [`crate::lang`].

mod features;
mod incoming;
mod workspace;

use std::io;

use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use workspace::Workspace;

/// Serves one editor on standard input and output. Says whether it asked for `shutdown` before it left.
pub fn serve() -> io::Result<bool> {
    let messages = incoming::messages()?;
    let send = |message: Message| message.write(&mut io::stdout().lock());
    let mut workspace: Option<Workspace> = None;
    let (mut stale, mut shut_down) = (false, false);
    loop {
        let waiting = messages.try_recv().ok();
        // Checking waits for a pause, so that a burst of keystrokes is checked once.
        if waiting.is_none() && std::mem::take(&mut stale) {
            for params in workspace.iter_mut().flat_map(Workspace::diagnostics) {
                send(Notification::new("textDocument/publishDiagnostics".into(), params).into())?;
            }
        }
        let Some(message) = waiting.or_else(|| messages.recv().ok()) else { return Ok(shut_down) };
        match (message?, &mut workspace) {
            (Message::Notification(note), _) if note.method == "exit" => return Ok(shut_down),
            (Message::Notification(note), Some(workspace)) if !shut_down => stale |= notice(workspace, note),
            (Message::Notification(_) | Message::Response(_), _) => {}
            (Message::Request(request), workspace) => {
                let refuse =
                    |code: ErrorCode, why: &str| Response::new_err(request.id.clone(), code as i32, why.into());
                let response = match (request.method.as_str(), workspace.as_ref()) {
                    _ if shut_down => refuse(ErrorCode::InvalidRequest, "the server is shut down"),
                    ("initialize", None) => {
                        *workspace = Some(Workspace::new(&request.params));
                        Response::new_ok(request.id, about())
                    }
                    (_, None) => refuse(ErrorCode::ServerNotInitialized, "`initialize` comes first"),
                    ("shutdown", _) => {
                        (shut_down, stale) = (true, false);
                        Response::new_ok(request.id, ())
                    }
                    (_, Some(workspace)) => answer(workspace, request),
                };
                send(response.into())?;
            }
        }
    }
}

/// The answer to `initialize`.
fn about() -> Value {
    json!({
        "serverInfo": { "name": "gatewright", "version": env!("CARGO_PKG_VERSION") },
        "capabilities": {
            "positionEncoding": "utf-16",
            "textDocumentSync": { "openClose": true, "change": 1, "save": true },
            "hoverProvider": true,
            "definitionProvider": true,
            "completionProvider": { "triggerCharacters": ["."] },
            "documentFormattingProvider": true,
            "documentSymbolProvider": true,
        },
    })
}

/// The parts of a message about a document that this server reads.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    text_document: Document,
    #[serde(default)]
    content_changes: Vec<Change>,
    position: Option<Cursor>,
}

#[derive(Deserialize)]
struct Document {
    uri: String,
    text: Option<String>,
    version: Option<i64>,
}

/// The server asks for whole texts, so a change has no range.
#[derive(Deserialize)]
struct Change {
    text: String,
}

#[derive(Clone, Copy, Deserialize)]
struct Cursor {
    line: usize,
    character: usize,
}

/// Takes in a notification, and says whether diagnostics may have changed.
fn notice(workspace: &mut Workspace, note: Notification) -> bool {
    if note.method == "workspace/didChangeWatchedFiles" {
        return true;
    }
    let Ok(Params { text_document: document, mut content_changes, .. }) = serde_json::from_value(note.params) else {
        return false;
    };
    match (note.method.as_str(), content_changes.pop().map(|change| change.text).or(document.text)) {
        ("textDocument/didOpen" | "textDocument/didChange", Some(text)) => {
            workspace.open(document.uri, text, document.version)
        }
        ("textDocument/didClose", _) => workspace.close(&document.uri),
        ("textDocument/didSave", _) => {}
        _ => return false,
    }
    true
}

fn answer(workspace: &Workspace, Request { id, method, params }: Request) -> Response {
    let feature: fn(&features::Query<'_>) -> Option<Value> = match method.as_str() {
        "textDocument/hover" => features::hover,
        "textDocument/definition" => features::definition,
        "textDocument/completion" => features::completion,
        "textDocument/formatting" => features::formatting,
        "textDocument/documentSymbol" => features::symbols,
        _ => return Response::new_err(id, ErrorCode::MethodNotFound as i32, format!("{method} is not supported")),
    };
    match serde_json::from_value::<Params>(params) {
        Ok(params) => {
            let query = features::Query::new(workspace, &params.text_document.uri, params.position);
            Response::new_ok(id, query.and_then(|query| feature(&query)))
        }
        Err(error) => Response::new_err(id, ErrorCode::InvalidParams as i32, error.to_string()),
    }
}

fn range(start: crate::lang::Position, end: crate::lang::Position) -> Value {
    json!({
        "start": { "line": start.line, "character": start.column },
        "end": { "line": end.line, "character": end.column },
    })
}
