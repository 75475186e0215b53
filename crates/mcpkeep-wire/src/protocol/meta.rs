//! The keys that the protocol reserves in `_meta`.

/// In a stateless request: its revision.
pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// In a stateless request: the client's name and version.
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
/// In a stateless request: what the client can answer.
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// In a stateless request: the least severe log messages wanted.
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// In a stateless result: the server's name and version.
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
/// In a notification: the id of the `subscriptions/listen` request that it belongs to.
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
/// In a request of either era: asks for progress.
pub const PROGRESS_TOKEN: &str = "progressToken";

/// Whether `key` describes the sender of one request, and so is not passed on.
pub fn is_envelope(key: &str) -> bool {
    matches!(
        key,
        PROTOCOL_VERSION | CLIENT_INFO | CLIENT_CAPABILITIES | LOG_LEVEL
    )
}
