//! HTTP+SSE: one event stream that is the MCP session, and a URL to post messages to.

use std::sync::Arc;

use bytes::Bytes;
use mcpkeep_core::{Code, Error, text};
use url::Url;

use super::sse::Event;
use super::{Cursor, Delivery, Endpoint, Events, Fault, Link, On401};
use crate::session::Session;
use crate::{Failure, Wire};

pub(crate) struct LegacySse {
    pub endpoint: Arc<Endpoint>,
    messages: Url,
}

impl LegacySse {
    /// Opens the stream, and waits for it to say where messages go.
    pub async fn open(
        endpoint: Arc<Endpoint>,
        on_401: On401,
        wire: &Wire,
    ) -> Result<(Self, Events), Fault> {
        let (mut request, delivery) = (endpoint.get_events(), Delivery::default());
        let response = endpoint.send(&mut request, on_401, &delivery).await?;
        let mut events = Events::new(response, Cursor::default(), wire)?;
        let messages = loop {
            match events.next().await? {
                Some(Event::Endpoint(named)) => break resolve(&endpoint.url, &named)?,
                Some(_) => {}
                None => {
                    let message = "the server ended its event stream before it named an endpoint";
                    let error = Error::new(Code::ConnectionLost, message);
                    return Err(Fault::answered(200, error));
                }
            }
        };
        Ok((Self { endpoint, messages }, events.outlining()))
    }

    pub async fn send(
        &self,
        message: Bytes,
        on_401: On401,
        delivery: &Delivery,
    ) -> Result<(), Fault> {
        let mut request = self.endpoint.post(&self.messages, message);
        let response = self.endpoint.send(&mut request, on_401, delivery).await?;
        // Reading the customary "Accepted" lets the connection be used again.
        let _ = response.bytes(1024).await;
        Ok(())
    }
}

fn resolve(stream: &Url, named: &[u8]) -> Result<Url, Error> {
    let url = str::from_utf8(named).ok();
    let url = url.and_then(|named| stream.join(named.trim()).ok());
    match url {
        Some(url) if url.origin() == stream.origin() => Ok(url),
        Some(url) => {
            let url = text::display_url(&url);
            let message = format!("the server wants messages sent to another origin: {url}");
            Err(Error::new(Code::RedirectRefused, message))
        }
        None => Err(Error::new(Code::Protocol, "the endpoint event is no URL")),
    }
}

/// Reads the stream for as long as the session lasts, and ends the session with it.
pub(crate) async fn run(session: Arc<Session>, mut events: Events) {
    let Link::LegacySse(link) = &session.link else {
        return;
    };
    let lost = |message| Error::new(Code::ConnectionLost, message);
    let read = async {
        loop {
            match events.next().await {
                Ok(Some(Event::Message(message))) => drop(session.receive(message, None)),
                Ok(Some(Event::Oversized(outline))) => {
                    if let Err(error) = session.refuse_oversized(outline) {
                        return error;
                    }
                }
                Ok(Some(Event::Endpoint(named))) => {
                    if resolve(&link.endpoint.url, &named).as_ref() != Ok(&link.messages) {
                        return lost("the server restarted its event stream");
                    }
                }
                Ok(None) => return lost("the server ended its event stream"),
                Err(error) => return error,
            }
        }
    };
    if let Some(error) = session.ended.run_until_cancelled(read).await {
        session.fail(Failure::from(error));
    }
    // Dropping the stream ends the server's session, so a cancellation must go first.
    session.flush().await;
}
