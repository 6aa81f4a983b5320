//! What the tests of approvals, the page and the webhook share.

use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use super::{Server, folder_with, gatewright, run};

pub const POLICY: &str = include_str!("../browser/policy.gate");
pub const PASSWORD: &str = "a pass phrase for tests";

/// A server for [`POLICY`].
pub fn start(more: &[&str]) -> (TempDir, Server) {
    let folder = folder_with(POLICY);
    let server = Server::start(folder.path(), more);
    (folder, server)
}

/// Runs `approvers add`, with [`PASSWORD`].
pub fn add_approver(state: &Path, args: &[&str]) {
    let ran = run(gatewright().args(["approvers", "add"]).args(args).arg("--state").arg(state), PASSWORD);
    assert_eq!(ran.status, 0, "{ran:?}");
}

/// The id of the request that `answer` waits for.
pub fn id(answer: &Value) -> &str {
    answer["approval"]["id"].as_str().unwrap_or_else(|| panic!("nobody is asked: {answer}"))
}
