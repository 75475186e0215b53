//! Server-sent events, and the log from which a stream is resumed.

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::site::{Chunks, Message};

pub(super) fn plain(messages: BoxStream<'static, Message>) -> Chunks {
    messages.map(|message| Ok(event("", &message))).boxed()
}

pub(super) fn text(text: String) -> Chunks {
    stream::iter([Ok(text.into())]).boxed()
}

fn event(id_line: &str, message: &Message) -> Bytes {
    let data = message.text.replace('\n', "\ndata: ");
    format!("{id_line}event: message\ndata: {data}\n\n").into()
}

/// Everything said on one stream. Its events are `{name}/1`, `{name}/2` and so on.
#[derive(Clone)]
pub(super) struct EventLog {
    name: String,
    messages: watch::Receiver<Vec<Message>>,
}

impl EventLog {
    /// Keeps `messages` as they come, whether or not anyone is reading.
    pub fn record(
        name: String,
        mut messages: BoxStream<'static, Message>,
        until: CancellationToken,
    ) -> Self {
        let (log, reader) = watch::channel(Vec::new());
        tokio::spawn(until.run_until_cancelled_owned(async move {
            while let Some(message) = messages.next().await {
                log.send_modify(|log| log.push(message));
            }
        }));
        Self {
            name,
            messages: reader,
        }
    }

    /// The empty event that gives a client something to resume from.
    pub fn primer(&self, retry_ms: u128) -> Chunks {
        text(format!(
            "id: {}/0\nretry: {retry_ms}\ndata: \n\n",
            self.name
        ))
    }

    pub fn after(&self, seen: usize) -> Chunks {
        stream::unfold((self.clone(), seen), |(mut log, seen)| async move {
            let message = log.messages.wait_for(|all| all.len() > seen).await.ok()?[seen].clone();
            let event = event(&format!("id: {}/{}\n", log.name, seen + 1), &message);
            Some((Ok(event), (log, seen + 1)))
        })
        .boxed()
    }
}
