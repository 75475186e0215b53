//! Serving one host on a byte stream, such as standard input and output.

mod host;
mod lines;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use mcpkeep::{Agent, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_util::codec::FramedRead;

use self::host::Host;
use self::lines::Lines;
use crate::Endpoint;
use crate::outbox::Outbox;
use crate::route::Route;

/// For the requests under way when the input ends, as they are when it is a file or `echo`.
const LAST_REPLIES_PATIENCE: Duration = Duration::from_secs(5);

impl Endpoint {
    /// Serves `agent`, or `only` one of its servers, to the one host that this process has.
    ///
    /// It returns when the input has ended or the output is closed, and fails only at the start: if
    /// the agent cannot be read, or has no such server.
    ///
    /// Dropping the future cancels the requests under way.
    pub async fn serve_stream(
        &self,
        agent: Agent,
        only: Option<&str>,
        input: impl AsyncRead,
        output: impl AsyncWrite,
    ) -> Result<()> {
        // From here on the agent is in memory, so reading a line never waits for the store.
        agent.offers().await?;
        let only = match only {
            Some(name) => Some(agent.status(name).await?.name),
            None => None,
        };
        let service = self.start();
        let _closing = service.closing.clone().drop_guard();
        let route = Arc::new(Route {
            service: service.clone(),
            agent,
            only,
        });
        let (out, messages) = Outbox::new();
        let lines = FramedRead::new(input, Lines::new(self.max_message_bytes));
        let mut host = Host::new(route, out);
        let mut writing = pin!(lines::write(messages, Box::pin(output)));

        let reading = async {
            let mut lines = pin!(lines);
            loop {
                tokio::select! {
                    line = lines.next(), if host.has_room() => match line {
                        Some(Ok(line)) => host.receive(line).await,
                        _ => break,
                    },
                    Some(()) = host.work.next() => {}
                }
            }
        };
        tokio::select! {
            () = reading => {}
            _ = &mut writing => return Ok(()),
        }
        service.closing.cancel();
        service.parked.cancel_all();
        let finishing = async { tokio::join!(host.finish(), writing) };
        let _ = timeout(LAST_REPLIES_PATIENCE, finishing).await;
        Ok(())
    }
}
