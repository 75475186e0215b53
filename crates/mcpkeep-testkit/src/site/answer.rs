//! A service's answer, before a transport frames it.

use axum::response::Response;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use serde_json::{Value, json};

use super::{Reply, Request};

pub(crate) enum Answer {
    Plain(Reply),
    /// A stream that is already framed, and that intercepts leave alone.
    Framed(Response),
    Messages(Feed),
    /// Messages that were produced, and whose connection breaks instead of carrying them.
    Lost(Feed),
    HangUp,
}

/// The JSON-RPC messages that one request causes.
pub(crate) struct Feed {
    pub messages: BoxStream<'static, Message>,
    pub new_session: Option<String>,
    /// A subscription, which has no natural end.
    pub listening: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub text: String,
    /// For the response that ends a request, the HTTP status that goes with it.
    pub status: Option<u16>,
}

impl Message {
    /// A notification, or a request to the client.
    pub fn aside(message: &Value) -> Self {
        Self {
            text: message.to_string(),
            status: None,
        }
    }

    pub fn notification(method: &str, params: Value) -> Self {
        Self::aside(&json!({"jsonrpc": "2.0", "method": method, "params": params}))
    }

    pub fn result(request: &Request, raw: &str) -> Self {
        Self::response(request, 200, "result", raw)
    }

    pub fn error(request: &Request, status: u16, code: i64, message: &str, data: Value) -> Self {
        let mut error = json!({"code": code, "message": message});
        if !data.is_null() {
            error["data"] = data;
        }
        Self::response(request, status, "error", &error.to_string())
    }

    fn response(request: &Request, status: u16, member: &str, raw: &str) -> Self {
        let id = request.raw(&["id"]).unwrap_or("null");
        Self {
            text: format!(r#"{{"jsonrpc":"2.0","id":{id},"{member}":{raw}}}"#),
            status: Some(status),
        }
    }

    pub fn into_reply(self) -> Reply {
        Reply::typed(self.status.unwrap_or(200), "application/json", self.text)
    }
}

impl Feed {
    pub fn new(messages: BoxStream<'static, Message>) -> Self {
        Self {
            messages,
            new_session: None,
            listening: false,
        }
    }
}

impl From<Message> for Answer {
    fn from(message: Message) -> Self {
        Self::Messages(Feed::new(stream::iter([message]).boxed()))
    }
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self::Plain(reply)
    }
}

impl Answer {
    /// Waits until the work behind this answer is done, without sending any of it.
    pub async fn finished(self) -> Self {
        match self {
            Self::Messages(mut feed) if !feed.listening => {
                let all: Vec<_> = feed.messages.collect().await;
                feed.messages = stream::iter(all).boxed();
                Self::Messages(feed)
            }
            other => other,
        }
    }

    /// The response of a service that has no messages to frame; `None` hangs up.
    pub fn into_response(self) -> Option<Response> {
        match self {
            Self::Plain(reply) => Some(reply.into_response()),
            Self::Framed(response) => Some(response),
            Self::Messages(_) | Self::Lost(_) | Self::HangUp => None,
        }
    }
}
