//! The conversation that the proxies on one state folder share when nobody names one.
//!
//! MCP does not say when a chat begins or ends. So the conversation lasts while any of them runs, and through a pause
//! short enough to be a restart in the middle of a chat.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use smol_str::SmolStr;

use super::Task;
use crate::permit::random_id;

/// How often a running proxy shows that it is there, in case it is killed.
const HEARTBEAT: Duration = Duration::from_secs(30);

/// One proxy's share in the conversation.
pub struct Lease {
    /// The conversation's [`key`](crate::model::Opening::key).
    pub key: SmolStr,
    /// Locked, shared, by every running proxy. It was last modified when one was last seen.
    running: File,
    _heartbeat: Task,
}

impl Lease {
    /// Joins the folder's conversation, or begins one if no proxy has run there for `pause`.
    pub fn take(folder: &Path, pause: Duration) -> io::Result<Lease> {
        crate::gate::make_private_folder(folder)?;
        let open = |name| File::options().write(true).create(true).truncate(false).open(folder.join(name));
        // Let one proxy in at a time: several may start together,
        // and going from an exclusive to a shared lock is not atomic.
        let turn = open("mcp.turn")?;
        turn.lock()?;
        let running = open("mcp.running")?;
        let over = match running.try_lock() {
            Ok(()) => {
                running.unlock().and_then(|()| running.metadata()?.modified())?.elapsed().is_ok_and(|gap| gap >= pause)
            }
            Err(TryLockError::WouldBlock) => false,
            Err(TryLockError::Error(error)) => return Err(error),
        };
        running.lock_shared()?;
        let path = folder.join("mcp.conversation");
        if over || !path.exists() {
            crate::gate::write_private(&path, &format!("mcp-{}", random_id().map_err(io::Error::other)?))?;
        }
        let beating = running.try_clone()?;
        beating.set_modified(SystemTime::now())?;
        let heartbeat = Task::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                let _ = beating.set_modified(SystemTime::now());
            }
        });
        Ok(Lease { key: fs::read_to_string(path)?.trim().into(), running, _heartbeat: heartbeat })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.running.set_modified(SystemTime::now());
    }
}
