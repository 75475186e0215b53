//! One HTTP/2 connection, which carries many requests at once.
//!
//! A task of its own does the I/O. A request first reserves a [`Stream`]. When the server's limit on
//! streams is reached, the next request opens another connection and does not wait, since a
//! notification stream may never end.

mod body;
mod pool;

use std::io::ErrorKind;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use h2::{Ping, PingPong, Reason};
use http::header::HOST;
use http::{Request, Response};
use mcpkeep_core::{Code, Error, Result, text};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

pub(super) use self::body::Body;
pub(super) use self::pool::Pool;
use super::connector::{CONNECT_TIMEOUT, Destination, Link};
use super::outgoing::{Failure, Outgoing, authority, path_and_query, unsendable};
use super::tls;

const MAX_STREAMS: u32 = 128;
/// How much of a response may arrive before it is read. No budget counts this, so it is small.
const STREAM_WINDOW: u32 = 128 * 1024;
/// Room for every stream's window, so that streams that nobody reads never stall the others.
const CONNECTION_WINDOW: u32 = MAX_STREAMS * STREAM_WINDOW;
const MAX_HEADER_BYTES: u32 = 64 * 1024;
/// Some load balancers drop a connection that is idle for a minute, with no GOAWAY.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// HTTP/2 forbids these.
const CONNECTION_HEADERS: [&str; 5] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "te",
    "upgrade",
];

pub(super) struct Connection {
    destination: Destination,
    state: Mutex<State>,
}

struct State {
    /// Gone once the connection is retired. It then closes when its last stream ends.
    sender: Option<SendRequest<Bytes>>,
    streams: usize,
    last_used: Instant,
}

impl Connection {
    /// A new connection, and a stream on it for the request that opened it.
    pub async fn over(link: Link, url: &Url) -> Result<(Arc<Self>, Stream)> {
        let mut builder = Builder::new();
        builder
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_HEADER_BYTES)
            .enable_push(false);
        let opening = async {
            let (sender, mut io) = builder.handshake(link.stream).await?;
            let mut pings = io.ping_pong().ok_or(Reason::INTERNAL_ERROR)?;
            // A server sends its settings first, so after the pong we know its limit on streams.
            tokio::select! {
                biased;
                closed = &mut io => Err(closed.err().unwrap_or(Reason::CANCEL.into())),
                pong = pings.ping(Ping::opaque()) => pong.map(|_| (sender, io, pings)),
            }
        };
        let (sender, io, pings) = match timeout(CONNECT_TIMEOUT, opening).await {
            Ok(opened) => opened.map_err(|cause| failed_handshake(url, cause))?,
            Err(_) => return Err(unusable(url, "no answer in time")),
        };
        let connection = Arc::new(Self {
            destination: link.destination,
            state: Mutex::new(State {
                sender: Some(sender),
                streams: 0,
                last_used: Instant::now(),
            }),
        });
        let stream = connection.reserve();
        let stream = stream.ok_or_else(|| unusable(url, "it allows no streams"))?;
        let watched = Arc::downgrade(&connection);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = io => watched.upgrade().iter().for_each(|it| it.retire()),
                () = monitor(&watched, pings) => {}
            }
        });
        Ok((connection, stream))
    }

    fn reserve(self: &Arc<Self>) -> Option<Stream> {
        let mut state = self.state.lock();
        let sender = state.sender.as_ref()?;
        if state.streams >= sender.current_max_send_streams().min(MAX_STREAMS as usize) {
            return None;
        }
        let sender = sender.clone();
        (state.streams, state.last_used) = (state.streams + 1, Instant::now());
        Some(Stream {
            connection: self.clone(),
            sender,
        })
    }

    /// Takes no more requests. Those in flight go on.
    fn retire(&self) {
        self.state.lock().sender = None;
    }

    fn is_retired(&self) -> bool {
        self.state.lock().sender.is_none()
    }

    fn retire_if_idle_for(&self, time: Duration) {
        let mut state = self.state.lock();
        if state.streams == 0 && state.last_used.elapsed() >= time {
            state.sender = None;
        }
    }
}

/// Retires a connection that is idle or silent, and never returns.
///
/// Without pings, every new request would go to a connection whose route has died, until TCP gave
/// up. A silent one is not closed, since its server may only be busy with a long call.
async fn monitor(watched: &Weak<Connection>, mut pings: PingPong) {
    loop {
        sleep(PING_INTERVAL).await;
        let Some(connection) = watched.upgrade().filter(|it| !it.is_retired()) else {
            return std::future::pending().await;
        };
        connection.retire_if_idle_for(IDLE_TIMEOUT);
        let is_in_use = connection.state.lock().last_used.elapsed() <= 2 * PING_INTERVAL;
        if is_in_use
            && !matches!(
                timeout(PING_INTERVAL, pings.ping(Ping::opaque())).await,
                Ok(Ok(_))
            )
        {
            connection.retire();
        }
    }
}

/// Room for one request on a connection.
pub(super) struct Stream {
    connection: Arc<Connection>,
    sender: SendRequest<Bytes>,
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut state = self.connection.state.lock();
        (state.streams, state.last_used) = (state.streams - 1, Instant::now());
    }
}

impl Stream {
    pub async fn exchange(mut self, request: &Outgoing<'_>) -> Result<Response<Body>, Failure> {
        let head = head(request).map_err(Failure::unsent)?;
        // The connection's task first sees any close or GOAWAY that has arrived.
        tokio::task::yield_now().await;
        request.confirm().map_err(Failure::unsent)?;
        let sending = self.sender.send_request(head, request.body.is_empty());
        let (reply, mut upload) = sending.map_err(|cause| self.refused(cause))?;
        if !request.body.is_empty() {
            // If the stream has failed, the reply says why.
            let _ = upload.send_data(request.body.clone(), true);
        }
        match reply.await {
            Ok(response) => Ok(response.map(|data| Body::new(data, self))),
            Err(cause) if was_not_processed(&cause) => Err(self.refused(cause)),
            Err(cause) if cause.reason() == Some(Reason::HTTP_1_1_REQUIRED) => {
                Err(Failure::NeedsHttp1(request.lost(broken(cause))))
            }
            Err(cause) => Err(Failure::Other(request.lost(broken(cause)))),
        }
    }

    fn refused(&self, cause: h2::Error) -> Failure {
        self.connection.retire();
        Failure::Refused(broken(cause))
    }
}

/// The two proofs of RFC 9113, section 8.7. `h2` gives a stream the server's GOAWAY as its error
/// only if the stream comes after the last one that the server may have processed.
fn was_not_processed(cause: &h2::Error) -> bool {
    cause.is_remote() && (cause.is_go_away() || cause.reason() == Some(Reason::REFUSED_STREAM))
}

fn head(request: &Outgoing<'_>) -> Result<Request<()>> {
    let (url, mut head) = (&request.url, Request::new(()));
    let headers = head.headers_mut();
    (headers.try_reserve(request.headers.len() + 4)).map_err(|_| unsendable(url))?;
    request.for_each_header(|name, value| {
        if !CONNECTION_HEADERS.contains(&name.as_str()) {
            headers.append(name, value.clone());
        }
    });
    let host = headers.remove(HOST);
    let host = host.as_ref().and_then(|host| host.to_str().ok());
    let target = format!(
        "https://{}{}",
        host.unwrap_or(authority(url)),
        path_and_query(url)
    );
    *head.uri_mut() = target.parse().map_err(|_| unsendable(url))?;
    *head.method_mut() = request.method.clone();
    Ok(head)
}

fn broken(cause: h2::Error) -> Error {
    Error::new(Code::ConnectionLost, text::excerpt(&cause.to_string(), 200)).with_source(cause)
}

/// Under TLS 1.3 a server rejects a client certificate after our side of the handshake is over. Of
/// that alert, `h2` keeps only the text and the kind.
fn failed_handshake(url: &Url, cause: h2::Error) -> Error {
    let reason = text::excerpt(&cause.to_string(), 200);
    match cause.get_io().map(std::io::Error::kind) {
        Some(ErrorKind::InvalidData) => tls::rejected(url, &reason),
        _ => unusable(url, &reason).with_source(cause),
    }
}

fn unusable(url: &Url, why: &str) -> Error {
    let message = format!("cannot start HTTP/2 with {}: {why}", text::display_url(url));
    Error::new(Code::Unreachable, message)
}
