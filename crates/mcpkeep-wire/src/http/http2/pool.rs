//! The HTTP/2 connections that take requests, by origin.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use url::Url;

use super::{Connection, Stream};
use crate::http::HttpRequest;
use crate::http::outgoing::{Outgoing, origin_of};

const MAX_HTTP1_ORIGINS: usize = 1024;
/// A server may answer a larger head by closing the connection, with other tenants' calls on it.
const MAX_HEAD_BYTES: usize = 8 * 1024;

pub(in crate::http) struct Pool {
    state: Mutex<State>,
    /// With this many connections, the idle ones are closed.
    max_idle: usize,
}

#[derive(Default)]
struct State {
    /// The oldest is first, so that later ones fall idle when the load drops.
    open: HashMap<Box<str>, Vec<Arc<Connection>>>,
    /// The origins that have answered `HTTP_1_1_REQUIRED`.
    http1_only: HashSet<Box<str>>,
}

impl Pool {
    pub fn new(max_idle: usize) -> Self {
        Self {
            state: Mutex::default(),
            max_idle,
        }
    }

    /// Whether `request` may go over HTTP/2, if its server offers that.
    pub fn suits(&self, request: &HttpRequest) -> bool {
        let size = |(name, value): (&http::HeaderName, &http::HeaderValue)| {
            name.as_str().len() + value.len()
        };
        request.url.scheme() == "https"
            && request.url.as_str().len() + request.headers.iter().map(size).sum::<usize>()
                <= MAX_HEAD_BYTES
            && !self
                .state
                .lock()
                .http1_only
                .contains(origin_of(&request.url))
    }

    /// A stream on a connection that `request` may use.
    pub fn reserve(&self, request: &Outgoing<'_>) -> Option<Stream> {
        let state = self.state.lock();
        let open = state.open.get(origin_of(&request.url))?.iter();
        open.filter(|connection| connection.destination.may_carry(request))
            .find_map(Connection::reserve)
    }

    pub fn add(&self, url: &Url, connection: Arc<Connection>) {
        let open = &mut self.state.lock().open;
        if open.values().map(Vec::len).sum::<usize>() >= self.max_idle {
            let all = open.values().flatten();
            all.for_each(|connection| connection.retire_if_idle_for(Duration::ZERO));
        }
        open.retain(|_, connections| {
            connections.retain(|connection| !connection.is_retired());
            !connections.is_empty()
        });
        open.entry(origin_of(url).into())
            .or_default()
            .push(connection);
    }

    pub fn use_http1_for(&self, url: &Url) {
        let origins = &mut self.state.lock().http1_only;
        if origins.len() >= MAX_HTTP1_ORIGINS {
            origins.clear();
        }
        origins.insert(origin_of(url).into());
    }

    /// Each connection closes when its last stream ends.
    pub fn forget(&self) {
        self.state.lock().open.clear();
    }
}
