//! Serves the program that started the proxy, on standard input and output.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::Proxy;
use super::lines::Lines;
use super::relay::{Out, Peer, Relay, Sink};

/// How many messages may wait for a client that is not reading.
const QUEUE: usize = 64;
/// How long the requests under way get once the input has ended, and how often that is looked at.
const GRACE: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(5);
/// How long the last answers get to go out.
const FLUSH: Duration = Duration::from_secs(2);

/// Relays until the input ends, the server does, or `stop` completes. It is an error if the server went first.
pub async fn serve_stdio(proxy: Arc<Proxy>, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let (sink, queue) = mpsc::channel(QUEUE);
    let relay = Relay::open(proxy, Peer::Parent(sink.clone()))?;
    let (writing, written) = oneshot::channel::<()>();
    std::thread::Builder::new().name("stdout".into()).spawn(move || {
        // It fails only if the client has gone, which the closed queue tells.
        let _ = write(queue);
        drop(writing);
    })?;
    let read = tokio::select! {
        read = read(&relay, &sink) => read,
        () = sink.closed() => Ok(()),
        // Exit with the server: the client restarts it, or tells its user, only when it sees this process end.
        () = relay.died() => Ok(()),
        () = stop => Ok(()),
    };
    let exit_reason = relay.exit_reason();
    relay.close().await;
    drop((relay, sink));
    let _ = timeout(FLUSH, written).await;
    read?;
    exit_reason.map_or(Ok(()), |fault| Err(fault.into()))
}

async fn read(relay: &Arc<Relay>, sink: &Sink) -> std::io::Result<()> {
    let mut lines = Lines::new(tokio::io::stdin());
    while let Some(incoming) = lines.next().await? {
        match incoming {
            Ok(message) => {
                if let Err(fault) = relay.take(message, HeaderMap::new(), sink).await {
                    tracing::warn!("{fault}");
                }
            }
            Err(refused) => {
                relay.refuse(&refused).await;
                let _ = sink.send(Out::note(refused.reply())).await;
            }
        }
    }
    let idle = async {
        while relay.is_busy() {
            tokio::time::sleep(TICK).await;
        }
    };
    let _ = timeout(GRACE, idle).await;
    Ok(())
}

fn write(mut queue: mpsc::Receiver<Out>) -> std::io::Result<()> {
    let mut stdout = std::io::stdout().lock();
    while let Some(out) = queue.blocking_recv() {
        stdout.write_all((out.text + "\n").as_bytes())?;
    }
    Ok(())
}
