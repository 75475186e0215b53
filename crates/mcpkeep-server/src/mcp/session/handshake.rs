//! What `initialize` agreed on.

use mcpkeep::protocol::{Capabilities, Object, Revision, RpcError};
use serde::{Deserialize, Serialize};

use crate::compat::errors;
use crate::mcp::route::{Fingerprints, Route};

/// What `initialize` agreed on. It is enough to restore the MCP session in another process.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Handshake {
    pub revision: Revision,
    pub capabilities: Capabilities,
    pub lists: Fingerprints,
}

impl Handshake {
    /// Reads the parameters of `initialize`.
    pub async fn negotiate(route: &Route, params: &Object) -> Result<Self, RpcError> {
        let Some(wanted) = params.string("protocolVersion") else {
            return Err(errors::invalid_params("`protocolVersion` must be a string"));
        };
        let known = Revision::parse(&wanted).filter(|revision| !revision.is_stateless());
        let declared = params.get("capabilities");
        Ok(Self {
            revision: known.unwrap_or(Revision::LATEST_HANDSHAKE),
            capabilities: declared.map(Capabilities::relayable).unwrap_or_default(),
            lists: route.fingerprints().await.map_err(errors::ours)?,
        })
    }
}
