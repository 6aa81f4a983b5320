//! The process that keeps the policy compiled and the conversations indexed between one hook process and the next.
//!
//! The first hook process binds a socket in the state folder and hands it to the resident as standard input, so nobody
//! waits for it to come up, and if it dies every caller sees the connection close.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::{Environment, Hook, Reply, Setup};
use crate::gate::make_private_folder;
use crate::permit::sha256_hex;

/// How soon the resident notices that its socket is gone.
const TICK: Duration = Duration::from_millis(250);

/// Where one resident listens.
pub struct Socket(PathBuf);

impl Socket {
    /// Hooks share a resident only if they have the same binary, and `options` spells all else that they must share.
    /// `None` if the folder's path is too long for a socket.
    pub fn new(state: &Path, binary: &Path, options: &str) -> io::Result<Option<Socket>> {
        let built = binary.metadata()?;
        let identity = format!("{binary:?} {} {} {:?} {options}", built.ino(), built.len(), built.modified()?);
        let path = state.join(format!("hook-{:.16}.sock", sha256_hex(identity.as_bytes())));
        Ok(SocketAddr::from_pathname(&path).is_ok().then_some(Socket(path)))
    }

    /// Has the resident answer `event`. If there is none, `resident` starts it.
    pub fn ask(
        &self,
        resident: impl FnOnce() -> Command,
        environment: &Environment,
        event: &[u8],
    ) -> anyhow::Result<Reply> {
        let stream = UnixStream::connect(&self.0).or_else(|_| self.start(resident()));
        let mut stream = stream.with_context(|| format!("cannot reach or start the gate at {}", self.0.display()))?;
        let (head, mut reply) = (serde_json::to_vec(environment)?, Vec::new());
        let mut exchange = || -> anyhow::Result<Reply> {
            stream.write_all(&[&head, &b"\n"[..], event].concat())?;
            stream.shutdown(std::net::Shutdown::Write)?;
            stream.read_to_end(&mut reply)?;
            Ok(serde_json::from_slice(&reply)?)
        };
        exchange().context("the gate stopped before it answered")
    }

    fn start(&self, mut resident: Command) -> io::Result<UnixStream> {
        self.0.parent().map_or(Ok(()), make_private_folder)?;
        let turn = File::options().create(true).append(true).open(self.0.with_file_name("hook.lock"))?;
        turn.lock()?;
        if let Ok(stream) = UnixStream::connect(&self.0) {
            return Ok(stream);
        }
        // Remove any stale socket that a killed resident left behind.
        let _ = fs::remove_file(&self.0);
        let listener = UnixListener::bind(&self.0)?;
        fs::set_permissions(&self.0, fs::Permissions::from_mode(0o600))?;
        let stream = UnixStream::connect(&self.0)?;
        // Detach the resident: the host waits for a hook's output to close, and Ctrl-C goes to the whole process group.
        resident.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
        Ok(stream)
    }
}

/// The hook in use, and what it was opened from.
struct Current<F> {
    setup: Setup,
    open: F,
    hook: Mutex<Option<Opened>>,
}

/// The policy's texts and the store's inode, and the hook that was opened on them.
type Opened = (Vec<String>, Option<u64>, Arc<Hook>);

impl<F: Fn() -> Opening, Opening: Future<Output = anyhow::Result<Hook>>> Current<F> {
    /// Opens it afresh if the policy's text has changed or the store was removed. A broken policy is an error.
    async fn get(&self) -> anyhow::Result<Arc<Hook>> {
        let texts: Vec<String> = self.setup.sources()?.into_iter().map(|file| file.text).collect();
        let store = || self.setup.state.join("gate.db").metadata().ok().map(|file| file.ino());
        let mut current = self.hook.lock().await;
        if let Some((.., hook)) = current.as_ref().filter(|(known, file, _)| *known == texts && *file == store()) {
            return Ok(hook.clone());
        }
        *current = None;
        let hook = Arc::new((self.open)().await?);
        *current = Some((texts, store(), hook.clone()));
        Ok(hook)
    }

    async fn answer(&self, mut stream: tokio::net::UnixStream, owner: u32) -> anyhow::Result<()> {
        anyhow::ensure!(stream.peer_cred()?.uid() == owner, "another user is calling");
        let mut message = Vec::with_capacity(4096);
        stream.read_to_end(&mut message).await?;
        let (head, event) = message.split_at(memchr::memchr(b'\n', &message).context("the message is cut short")?);
        let environment = serde_json::from_slice(head)?;
        let event = event.trim_ascii_start();
        let reply = async { self.get().await?.handle(event, &environment).await }.await.unwrap_or_else(Reply::failed);
        Ok(stream.write_all(&serde_json::to_vec(&reply)?).await?)
    }
}

/// Answers on the socket that is standard input, until it has been `idle` for that long or the socket is removed.
pub async fn serve<F, Opening>(setup: Setup, idle: Duration, open: F) -> anyhow::Result<()>
where
    F: Fn() -> Opening + Send + Sync + 'static,
    Opening: Future<Output = anyhow::Result<Hook>> + Send,
{
    let queue = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    queue.set_nonblocking(true)?;
    let socket = Socket(queue.local_addr()?.as_pathname().context("the socket has no path")?.to_owned());
    let (listener, ours) = (tokio::net::UnixListener::from_std(queue.try_clone()?)?, socket.0.metadata()?);
    let is_ours = || socket.0.metadata().is_ok_and(|now| now.ino() == ours.ino());
    let current = Arc::new(Current { setup, open, hook: Mutex::new(None) });
    let answer = |stream| {
        let (current, owner) = (current.clone(), ours.uid());
        // The caller sees a failure here as a closed connection, and blocks.
        async move { drop(current.answer(stream, owner).await) }
    };
    let (mut tasks, mut ticks) = (JoinSet::new(), tokio::time::interval(TICK));
    let mut used = Instant::now();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                used = Instant::now();
                tasks.spawn(answer(accepted?.0));
            }
            _ = ticks.tick() => {
                while tasks.try_join_next().is_some() {}
                if used.elapsed() >= idle || !is_ours() {
                    break;
                }
            }
        }
    }
    if is_ours() {
        fs::remove_file(&socket.0)?;
    }
    // Those that connected in the meantime are still answered.
    while let Ok((stream, _)) = queue.accept() {
        stream.set_nonblocking(true)?;
        tasks.spawn(answer(tokio::net::UnixStream::from_std(stream)?));
    }
    let _ = tokio::time::timeout(Duration::from_secs(60), tasks.join_all()).await;
    Ok(())
}
