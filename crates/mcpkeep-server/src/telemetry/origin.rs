//! Who sent a request, and the trace that its headers say it is part of.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use mcpkeep::protocol::Object;
use mcpkeep::{Actor, Json, Via};

use super::traceparent::is_traceparent;
use crate::access::key::ApiKey;

pub(super) const PARENT: &str = "traceparent";
pub(super) const STATE: &str = "tracestate";
static PARENT_HEADER: HeaderName = HeaderName::from_static(PARENT);
static REQUEST_ID_HEADER: HeaderName = HeaderName::from_static("x-request-id");
/// As much of a `tracestate` as W3C Trace Context asks us to pass on.
const MAX_STATE_BYTES: usize = 512;

/// The default is a host on a byte stream.
#[derive(Clone)]
pub(crate) struct Origin {
    via: Via,
    key: Option<Arc<ApiKey>>,
    request_id: Option<HeaderValue>,
    /// Members for `_meta`.
    trace: Option<Arc<Object>>,
}

impl Default for Origin {
    fn default() -> Self {
        Self::new(Via::Stdio, None, &HeaderMap::new())
    }
}

impl Origin {
    pub fn new(via: Via, key: Option<Arc<ApiKey>>, headers: &HeaderMap) -> Self {
        Self {
            via,
            key,
            request_id: headers.get(&REQUEST_ID_HEADER).cloned(),
            trace: trace_in(headers).map(Arc::new),
        }
    }

    pub fn actor(&self) -> Actor {
        let mut actor = Actor::new(self.via, self.key.as_ref().map(|key| key.id.clone()));
        let text = |id: &HeaderValue| String::from_utf8_lossy(id.as_bytes()).into_owned();
        actor.request_id = self.request_id.as_ref().map(text);
        actor
    }

    /// Copies the trace context from the HTTP headers to `_meta`, unless `_meta` has its own.
    pub(super) fn carry_trace(&self, params: &mut Object) {
        let Some(trace) = &self.trace else { return };
        let mut meta = params.object("_meta").unwrap_or_default();
        if meta.get(PARENT).is_none() {
            meta.remove(STATE);
            trace
                .iter()
                .for_each(|(name, value)| meta.set(name, value.clone()));
            params.set("_meta", meta.into());
        }
    }
}

/// `baggage` is not passed on: proxies add things to it that a third party's server should not see.
fn trace_in(headers: &HeaderMap) -> Option<Object> {
    let parent = headers.get(&PARENT_HEADER)?.to_str().ok();
    let parent = parent.filter(|parent| is_traceparent(parent))?;
    let mut trace = Object::new().with(PARENT, Json::of(parent));
    let states = headers.get_all(STATE).iter();
    let states: Vec<_> = states.filter_map(|state| state.to_str().ok()).collect();
    let state = states.join(",");
    if (1..=MAX_STATE_BYTES).contains(&state.len()) {
        trace.set(STATE, Json::of(&state));
    }
    Some(trace)
}
