//! One JSON-RPC message a line, over any byte stream.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use super::state::{Session, State, channel};
use crate::site::{Answer, Chunks, Core, Message, Request, broken};

pub(super) async fn serve(
    core: Arc<Core>,
    state: Arc<State>,
    reader: impl AsyncRead,
    writer: impl AsyncWrite,
) {
    let Some(uptime) = core.uptime() else { return };
    let connection = core.number_connection();
    let session = Arc::new(Session::default());
    let _ends_with_the_stream = session.ended.clone().drop_guard();
    let (notices, notice_messages) = channel();
    state.streams.attach(&session, notices);
    // Few chunks wait here, so that an endless reply is held back by its reader.
    let (out, mut outgoing) = mpsc::channel(4);
    let replies = stream::poll_fn(move |context| outgoing.poll_recv(context));
    let chunks = stream::select(replies, lines(notice_messages)).boxed();
    let mut chunks = state.streams.endable(chunks);

    let reading = async {
        let reader = pin!(BufReader::new(reader));
        let mut lines = reader.split(b'\n');
        while let Ok(Some(line)) = lines.next_segment().await {
            let request = Request {
                method: "LINE".to_owned(),
                connection,
                closed: session.ended.child_token(),
                ..Request::with_body(&line)
            };
            let (core, state, out) = (core.clone(), state.clone(), out.clone());
            let (session, ended) = (session.clone(), session.ended.clone());
            let mut work = Box::pin(async move {
                let process = || state.receive(session, &request);
                forward(core.dispatch(&request, process).await, out).await;
            });
            // The first poll happens here, so that lines take effect in the order they came.
            if work.as_mut().now_or_never().is_none() {
                tokio::spawn(ended.run_until_cancelled_owned(work));
            }
        }
    };
    let writing = async {
        let mut writer = pin!(writer);
        while let Some(chunk) = chunks.next().await {
            writer.write_all(&chunk?).await?;
            writer.flush().await?;
        }
        io::Result::Ok(())
    };
    tokio::select! {
        biased;
        () = uptime.over.cancelled() => {}
        _ = writing => {}
        () = reading => {}
    }
}

async fn forward(answer: Answer, out: mpsc::Sender<io::Result<Bytes>>) {
    let mut chunks = match answer {
        Answer::Messages(feed) => lines(feed.messages),
        Answer::Plain(reply) => reply.into_line(),
        Answer::Framed(_) | Answer::Lost(_) | Answer::HangUp => broken(),
    };
    while let Some(chunk) = chunks.next().await {
        if out.send(chunk).await.is_err() {
            return;
        }
    }
}

fn lines(messages: BoxStream<'static, Message>) -> Chunks {
    let line = |message: Message| Ok((message.text + "\n").into());
    messages.map(line).boxed()
}
