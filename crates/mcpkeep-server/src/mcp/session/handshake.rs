//! What `initialize` agreed on.

use mcpkeep::Json;
use mcpkeep::protocol::{Capabilities, Object, Revision, RpcError};
use serde::{Deserialize, Serialize};

use crate::compat::errors;
use crate::mcp::route::{Fingerprints, Route};

/// What `initialize` agreed on. It is enough to restore the MCP session in another process.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Handshake {
    pub revision: Revision,
    capabilities: Json,
    pub lists: Fingerprints,
}

impl Handshake {
    /// Reads the parameters of `initialize`.
    pub async fn negotiate(route: &Route, params: &Object) -> Result<Self, RpcError> {
        let Some(wanted) = params.string("protocolVersion") else {
            return Err(errors::invalid_params("`protocolVersion` must be a string"));
        };
        let known = Revision::parse(&wanted).filter(|revision| !revision.is_stateless());
        let declared = params.get("capabilities").map(Capabilities::transparent);
        Ok(Self {
            revision: known.unwrap_or(Revision::LATEST_HANDSHAKE),
            capabilities: declared.unwrap_or_default().to_json(),
            lists: route.fingerprints().await.map_err(errors::ours)?,
        })
    }

    /// The host's capabilities, as servers are told them on this route.
    pub fn capabilities(&self, route: &Route) -> Capabilities {
        route.relayed(&self.capabilities).of_handshake_client()
    }
}
