//! What a stateless request says about its sender, in place of a handshake.

use std::borrow::Cow;

use mcpkeep::Json;
use mcpkeep::protocol::{Capabilities, LogLevel, Object, Revision, RpcError, meta};

use super::Request;
use crate::compat::errors;
use crate::mcp::route::Route;

pub(crate) struct Envelope {
    pub revision: Revision,
    pub capabilities: Capabilities,
    pub log_level: Option<LogLevel>,
}

/// A request's `_meta`, parsed once.
pub(crate) struct Meta(pub Object);

impl Meta {
    pub fn of(params: &Object) -> Self {
        Self(params.object("_meta").unwrap_or_default())
    }

    /// The revision that it names, which is what marks a request as stateless.
    pub fn version(&self) -> Option<Cow<'_, str>> {
        self.0.get(meta::PROTOCOL_VERSION)?.string()
    }

    /// Parses the envelope, and removes its members from the `_meta` in `params`.
    pub fn take_envelope(self, route: &Route, params: &mut Object) -> Result<Envelope, RpcError> {
        let missing = |name| {
            let message = format!("without `initialize`, a request needs `{name}` in its `_meta`");
            errors::invalid_params(message)
        };
        let version = self.version();
        let version = version.ok_or_else(|| missing(meta::PROTOCOL_VERSION))?;
        let revision = Revision::parse(&version)
            .filter(|revision| revision.is_stateless())
            .ok_or_else(|| errors::unsupported_version(&version))?;
        let mut fields = self.0;
        let declared = fields
            .get(meta::CLIENT_CAPABILITIES)
            .filter(|declared| declared.is_object())
            .ok_or_else(|| missing(meta::CLIENT_CAPABILITIES))?;
        let level = fields.get(meta::LOG_LEVEL).filter(|level| !level.is_null());
        let envelope = Envelope {
            revision,
            capabilities: route.relayed(declared).of_stateless_client(),
            log_level: level.map(|level| log_level(Some(level))).transpose()?,
        };
        fields.retain(|key, _| !meta::is_envelope(key));
        match fields.is_empty() {
            true => drop(params.remove("_meta")),
            false => params.set("_meta", fields.into()),
        }
        Ok(envelope)
    }
}

/// The `_meta` of `params` with this request's envelope in it again, for another replica.
pub(super) fn meta_with_envelope(request: &Request, params: &Object) -> Object {
    (Meta::of(params).0)
        .with(meta::PROTOCOL_VERSION, Json::of(&request.revision))
        .with(
            meta::CLIENT_CAPABILITIES,
            request.caller.capabilities.to_json(),
        )
        .with(
            meta::LOG_LEVEL,
            Json::of(&request.caller.log_level.map(LogLevel::as_str)),
        )
}

pub(super) fn log_level(named: Option<&Json>) -> Result<LogLevel, RpcError> {
    let level = named.and_then(Json::string);
    level
        .and_then(|level| LogLevel::parse(&level))
        .ok_or_else(|| errors::invalid_params("the log level is none of those of RFC 5424"))
}
