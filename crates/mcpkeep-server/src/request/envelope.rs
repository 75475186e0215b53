//! What a stateless request says about its sender, in place of a handshake.

use mcpkeep::Json;
use mcpkeep::protocol::{Capabilities, LogLevel, Object, Revision, RpcError, meta};

use crate::bridge::errors;

pub(crate) struct Envelope {
    pub revision: Revision,
    pub capabilities: Capabilities,
    pub log_level: Option<LogLevel>,
}

/// The revision in a request's `_meta`, which is what marks it as stateless.
pub(crate) fn named_version(params: &Object) -> Option<String> {
    params.object("_meta")?.string(meta::PROTOCOL_VERSION)
}

impl Envelope {
    pub fn read(params: &Object) -> Result<Self, RpcError> {
        let fields = params.object("_meta").unwrap_or_default();
        let missing = |name| {
            let message = format!("without `initialize`, a request needs `{name}` in its `_meta`");
            errors::invalid_params(message)
        };
        let version = fields.string(meta::PROTOCOL_VERSION);
        let version = version.ok_or_else(|| missing(meta::PROTOCOL_VERSION))?;
        let revision = Revision::parse(&version)
            .filter(|revision| revision.is_stateless())
            .ok_or_else(|| errors::unsupported_version(&version))?;
        let declared = fields
            .get(meta::CLIENT_CAPABILITIES)
            .filter(|declared| declared.is_object())
            .ok_or_else(|| missing(meta::CLIENT_CAPABILITIES))?;
        let level = fields.get(meta::LOG_LEVEL).filter(|level| !level.is_null());
        Ok(Self {
            revision,
            capabilities: Capabilities::relayable(declared),
            log_level: level.map(|level| log_level(Some(level))).transpose()?,
        })
    }
}

pub(super) fn log_level(named: Option<&Json>) -> Result<LogLevel, RpcError> {
    let level = named.and_then(Json::string);
    level
        .and_then(|level| LogLevel::parse(&level))
        .ok_or_else(|| errors::invalid_params("the log level is none of those of RFC 5424"))
}
