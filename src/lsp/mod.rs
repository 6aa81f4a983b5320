//! A language server for `.gate` files. It translates between an editor and [`crate::lang`].

mod features;
mod workspace;

use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use workspace::Workspace;

/// Why the server stopped, other than by being asked to.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The editor broke the protocol.
    #[error(transparent)]
    Protocol(#[from] lsp_server::ProtocolError),
    /// A message could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Serves one editor on standard input and output. Says whether it asked for `shutdown` before it left.
pub fn serve() -> Result<bool, Error> {
    let (connection, threads) = Connection::stdio();
    let outcome = converse(&connection);
    drop(connection);
    // After a breach of the protocol the reader may still be waiting for input, so it is not waited for.
    if outcome.as_ref().err().is_none_or(lsp_server::ProtocolError::channel_is_disconnected) {
        threads.join()?;
    }
    Ok(outcome?)
}

fn converse(connection: &Connection) -> Result<bool, lsp_server::ProtocolError> {
    let (id, start) = connection.initialize_start()?;
    let about = json!({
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
    });
    connection.initialize_finish(id, about)?;

    let mut workspace = Workspace::new(&start);
    let (mut stale, mut shut_down) = (false, false);
    // A failed send means that the editor is gone, which ends the loop by itself.
    let send = |message: Message| drop(connection.sender.send(message));
    loop {
        // Checking waits for a pause, so that a burst of keystrokes is checked once.
        let Ok(message) = connection.receiver.try_recv().or_else(|_| {
            if std::mem::take(&mut stale) {
                for params in workspace.diagnostics() {
                    send(Notification::new("textDocument/publishDiagnostics".into(), params).into());
                }
            }
            connection.receiver.recv()
        }) else {
            return Ok(shut_down);
        };
        match message {
            Message::Notification(note) if note.method == "exit" => return Ok(shut_down),
            Message::Request(request) if shut_down => {
                send(
                    Response::new_err(request.id, ErrorCode::InvalidRequest as i32, "the server is shut down".into())
                        .into(),
                );
            }
            Message::Request(request) if request.method == "shutdown" => {
                (shut_down, stale) = (true, false);
                send(Response::new_ok(request.id, ()).into());
            }
            Message::Request(request) => send(answer(&workspace, request).into()),
            Message::Notification(note) if !shut_down => stale |= notice(&mut workspace, note),
            Message::Notification(_) | Message::Response(_) => {}
        }
    }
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
