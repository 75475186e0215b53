//! The stdio transport: one host on a byte stream.
//!
//! [`serve`] reads [`Lines`], and gives each to the [`Host`].

mod host;
#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod lines;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use mcpkeep::{Agent, Code, Error, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_util::codec::FramedRead;

use self::host::Host;
use self::lines::Lines;
use crate::mcp::Service;
use crate::mcp::outbox::Outbox;
use crate::mcp::route::Route;

/// How long requests may go on after the input ends, which is at once when it is a file or `echo`.
const LAST_REPLIES_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn serve(
    service: Arc<Service>,
    agent: Agent,
    only: Option<&str>,
    input: impl AsyncRead,
    output: impl AsyncWrite,
) -> Result<()> {
    // From here on the agent is in memory, so reading a line never waits for the store.
    agent.gateway().listings().await?;
    let only = match only {
        Some(name) => Some(agent.gateway().current_name(name).await?),
        None => None,
    };
    let _closing = service.closing.clone().drop_guard();
    let route = Arc::new(Route {
        service: service.clone(),
        agent,
        only,
    });
    let (out, messages) = Outbox::new(Default::default());
    let lines = FramedRead::new(input, Lines::new(service.config.max_message_bytes));
    let mut host = Host::new(route, out);
    let mut writing = pin!(async {
        let written = lines::write(messages, Box::pin(output)).await;
        written.or_else(|error| unless_host_left(error, "write to"))
    });

    let reading = async {
        let mut lines = pin!(lines);
        loop {
            tokio::select! {
                line = lines.next(), if host.has_room() => match line {
                    Some(Ok(line)) => host.receive(line).await,
                    Some(Err(error)) => break unless_host_left(error, "read from"),
                    None => break Ok(()),
                },
                Some(()) = host.work.next() => {}
            }
        }
    };
    let read = tokio::select! {
        read = reading => read,
        written = &mut writing => return written,
    };
    service.closing.cancel();
    service.suspended.cancel_all();
    let finishing = async { tokio::join!(host.finish(), writing).1 };
    let written = timeout(LAST_REPLIES_TIMEOUT, finishing).await;
    read.and(written.unwrap_or_else(|_| Err(replies_unwritten())))
}

/// A host that closes its end has simply finished, so that is not an error.
fn unless_host_left(error: io::Error, action: &str) -> Result<()> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, NotConnected};
    if matches!(error.kind(), BrokenPipe | ConnectionReset | NotConnected) {
        return Ok(());
    }
    let message = format!("cannot {action} the host: {error}");
    Err(Error::new(Code::OutcomeUnknown, message)
        .with_hint("check whether its last calls took effect before you send them again"))
}

fn replies_unwritten() -> Error {
    let seconds = LAST_REPLIES_TIMEOUT.as_secs();
    let message = format!("{seconds} s after the input ended, some replies were still not written");
    Error::new(Code::OutcomeUnknown, message)
        .with_hint("keep the input open until every reply has been read")
}
