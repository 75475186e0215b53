//! Reading server-sent events from a response.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use mcpkeep_core::{Code, Error, Result};

use super::Fault;
use super::sse::{Cursor, Decoder, Event};
use crate::http::{Body, HttpResponse};
use crate::{Charge, Resource, Wire};

pub(crate) struct Events {
    body: Body,
    chunk: Bytes,
    decoder: Decoder,
    /// Counts the event that is being read.
    charge: Charge,
}

impl Events {
    pub fn offered_by(response: &HttpResponse) -> bool {
        response.media_type() == Some("text/event-stream")
    }

    pub fn new(response: HttpResponse, cursor: Cursor, wire: &Wire) -> Result<Self, Fault> {
        if !Self::offered_by(&response) {
            let error = Error::new(Code::NotMcp, "the server offers no event stream");
            return Err(Fault::answered(response.status.as_u16(), error));
        }
        Ok(Self {
            body: response.body,
            chunk: Bytes::new(),
            decoder: Decoder::new(wire.max_message_bytes, cursor),
            charge: wire.budget.charge(Resource::Replies, 0),
        })
    }

    /// See [`Decoder::outlining`].
    pub fn outlining(mut self) -> Self {
        self.decoder = self.decoder.outlining();
        self
    }

    /// Whether the stream is known to have ended, with nothing left to decode.
    pub fn is_over(&self) -> bool {
        self.chunk.is_empty() && self.body.is_end_stream()
    }

    pub fn into_cursor(self) -> Cursor {
        self.decoder.into_cursor()
    }

    /// `None` at a clean end. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            tokio::task::consume_budget().await;
            if let Some(event) = self.decoder.feed(&mut self.chunk)? {
                return Ok(Some(self.charged(event)));
            }
            // An empty slice would keep the connection's buffer from being used again.
            self.chunk = Bytes::new();
            let (read, max) = self.decoder.held_and_max();
            self.charge.cover(read, max).await;
            match self.body.frame().await {
                Some(frame) => self.chunk = frame?.into_data().unwrap_or_default(),
                None => return Ok(self.decoder.finish()?.map(|event| self.charged(event))),
            }
        }
    }

    fn charged(&mut self, event: Event) -> Event {
        match event {
            Event::Message(text) => Event::Message(self.charge.attach(text)),
            Event::Endpoint(text) => Event::Endpoint(self.charge.attach(text)),
            Event::Oversized(text) => Event::Oversized(self.charge.attach(text)),
        }
    }
}
