//! A server that runs as a child process.

use std::ffi::{OsStr, OsString};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::{mpsc, watch};

use super::lines::Lines;
use super::message::Fault;

/// How long a server gets to exit once its input is closed, and again once it is asked to terminate.
const GRACE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];
/// How many messages may wait for a server that is not reading.
const QUEUE: usize = 64;

/// A running server. Dropping it stops the server.
pub struct Child {
    input: mpsc::Sender<String>,
    stopping: watch::Sender<bool>,
    /// How it ended, once it has.
    ended: watch::Receiver<Option<String>>,
}

impl Child {
    /// Starts the server, and gives its output too. Its standard error is ours.
    pub fn spawn(program: &OsStr, args: &[OsString]) -> Result<(Child, Lines<ChildStdout>), Fault> {
        let mut command = Command::new(program);
        // Hide the `GATEWRIGHT_` variables from the server: they can hold the gate's credentials.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GATEWRIGHT_")) {
            command.env_remove(name);
        }
        let failed =
            |cause| Fault::failed(format_args!("cannot start the MCP server `{}`: {cause}", program.display()));
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn().map_err(failed)?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (stdin, stdout) = pipes.ok_or_else(|| failed(std::io::ErrorKind::BrokenPipe.into()))?;
        let (input, queue) = mpsc::channel(QUEUE);
        let ((stopping, mut stop), (end, ended)) = (watch::channel(false), watch::channel(None));
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = feed(stdin, queue) => {}
                _ = stop.changed() => {}
                _ = process.wait() => {}
            }
            let [after_input, after_signal] = GRACE;
            if tokio::time::timeout(after_input, process.wait()).await.is_err() {
                terminate(&process);
                if tokio::time::timeout(after_signal, process.wait()).await.is_err() {
                    let _ = process.start_kill();
                }
            }
            end.send_replace(Some(process.wait().await.map_or_else(|error| error.to_string(), |end| end.to_string())));
        });
        Ok((Child { input, stopping, ended }, Lines::new(stdout)))
    }

    /// Queues one message. If the server is gone, so is the message, and [`Child::ended`] tells.
    pub async fn send(&self, text: String) {
        let _ = self.input.send(text).await;
    }

    /// Closes the server's input, and if it lingers sends SIGTERM, then SIGKILL.
    pub fn stop(&self) {
        self.stopping.send_replace(true);
    }

    /// Completes when the server has exited.
    pub fn ended(&self) -> impl Future<Output = Fault> + use<> {
        let mut ended = self.ended.clone();
        async move {
            let how = ended.wait_for(Option::is_some).await.ok().and_then(|how| how.clone()).unwrap_or_default();
            Fault::failed(format_args!("the MCP server has exited ({how})"))
        }
    }
}

#[cfg(unix)]
fn terminate(process: &tokio::process::Child) {
    use rustix::process::{Pid, Signal, kill_process};
    if let Some(pid) = process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        let _ = kill_process(pid, Signal::TERM);
    }
}

/// Windows has no such signal.
#[cfg(not(unix))]
fn terminate(_: &tokio::process::Child) {}

async fn feed(mut stdin: ChildStdin, mut queue: mpsc::Receiver<String>) {
    while let Some(text) = queue.recv().await {
        if stdin.write_all((text + "\n").as_bytes()).await.is_err() {
            return;
        }
    }
}
