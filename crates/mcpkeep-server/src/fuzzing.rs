//! The parsers of outside input, for fuzz tests. They may change in any version.

pub use crate::access::resource::Resources;
pub use crate::access::sealed::{seal, unseal};
pub use crate::access::site::Site;
pub use crate::access::token::{Kind, Signer, Token};
pub use crate::mcp::resources::template::{matches, overlap};
pub use crate::mcp_http::headers::Accept;
pub use crate::mcp_http::path::{Names, is_ours};
pub use crate::oauth::client::{Client, document_url};
pub use crate::stdio::lines::{Line, Lines};
pub use crate::telemetry::traceparent::is_traceparent;
pub use crate::web::connect::host_request::HostRequest;
pub use crate::web::cookie::Cookie;
