//! The HTTP+SSE transport of revision 2024-11-05: one stream down, POSTs up.

use std::sync::Arc;

use axum::response::Response;
use futures_util::StreamExt;

use super::events;
use super::state::{Session, State, channel};
use crate::site::{Answer, Reply, Request};

pub(super) const MESSAGES_PATH: &str = "/messages";

impl State {
    pub fn http_sse(self: &Arc<Self>, request: &Request) -> Result<Answer, Reply> {
        match (request.method.as_str(), request.path == MESSAGES_PATH) {
            ("GET", false) => Ok(self.open_stream()),
            ("POST", true) => match self.posting_session(request) {
                Some(session) => Ok(self.receive(session, request)),
                None => Err(self.unknown_session()),
            },
            _ => Err(Reply::status(405).header("allow", "GET")),
        }
    }

    fn open_stream(&self) -> Answer {
        let id = self.new_id("session");
        let session = self.open_session(&id);
        let (out, messages) = channel();
        *session.outlet.lock() = Some(out.clone());
        self.streams.attach(&session, out);
        let endpoint = format!("event: endpoint\ndata: {MESSAGES_PATH}?session={id}\n\n");
        let chunks = events::text(endpoint)
            .chain(events::plain(messages))
            .take_until(session.ended.clone().cancelled_owned());
        let chunks = self.streams.counted(chunks.boxed());
        Answer::Framed(self.event_stream(Reply::events(""), chunks))
    }

    /// A session lasts only as long as its stream.
    fn posting_session(&self, request: &Request) -> Option<Arc<Session>> {
        let session = self.session(&request.query("session")?)?;
        let open = !session.outlet.lock().as_ref()?.is_closed();
        open.then_some(session)
    }

    /// Accepts the POST, and sends its messages down the session's stream.
    pub fn frame_http_sse(&self, request: &Request, answer: Answer) -> Option<Response> {
        let session = self.posting_session(request);
        match answer {
            Answer::Messages(mut feed) => {
                let out = session?.outlet.lock().clone()?;
                tokio::spawn(async move {
                    while let Some(message) = feed.messages.next().await {
                        let _ = out.send(message).await;
                    }
                });
            }
            Answer::Lost(_) => session?.ended.cancel(),
            other => return other.into_response(),
        }
        Some(Reply::status(202).into_response())
    }
}
