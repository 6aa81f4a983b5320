//! The MCP proxy's readers: a message that is passed on is one line that means the same, and any schema can be drafted.
#![no_main]

use gatewright::internals::door::mcp::Message;
use gatewright::internals::draft::{Draft, DraftOptions, ToolSchema};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(message) = Message::parse(bytes) {
        assert!(!message.text().contains(['\n', '\r']));
        assert_eq!(Message::parse(message.text().as_bytes()).unwrap().text(), message.text());
        if let Ok(meant) = serde_json::from_slice::<Value>(bytes) {
            assert_eq!(serde_json::from_str::<Value>(message.text()).unwrap(), meant);
        }
    }
    if let Ok(tools) = ToolSchema::read_all(bytes) {
        let draft = Draft::new(&tools, DraftOptions::default());
        if draft.counts().0 > 0 {
            assert_eq!(draft.to_string().parse::<gatewright::Program>().unwrap().tools.len(), draft.counts().0);
        }
    }
});
