//! Who sent a request, and the trace that its headers say it is part of.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName};
use mcpkeep::Json;
use mcpkeep::protocol::Object;

use super::traceparent::is_traceparent;
use crate::access::key::ApiKey;

pub(super) const PARENT: &str = "traceparent";
pub(super) const STATE: &str = "tracestate";
static PARENT_HEADER: HeaderName = HeaderName::from_static(PARENT);
/// As much of a `tracestate` as W3C Trace Context asks us to pass on.
const MAX_STATE_BYTES: usize = 512;

/// The interface through which a call came.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum Via {
    #[default]
    Mcp,
    Rest,
    Page,
}

impl Via {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Mcp => "mcp",
            Self::Rest => "rest",
            Self::Page => "page",
        }
    }
}

/// The default is a host on a byte stream.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(super) via: Via,
    pub(super) key: Option<Arc<ApiKey>>,
    /// Members for `_meta`.
    trace: Option<Arc<Object>>,
}

impl Origin {
    pub fn new(via: Via, key: Option<Arc<ApiKey>>, headers: &HeaderMap) -> Self {
        let trace = trace_in(headers).map(Arc::new);
        Self { via, key, trace }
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
