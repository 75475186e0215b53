//! A server's spec.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::rest::spec::FromCatalog;

#[derive(Deserialize, ToSchema)]
#[serde(untagged)]
pub enum NewServer {
    Spec(Box<Spec>),
    FromCatalog(FromCatalog),
}

/// An `mcpServers` entry, with mcpkeep's options. `${VAR}` is never expanded.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    /// Where a remote server is.
    #[schema(examples("https://mcp.example.com/mcp"))]
    url: Option<String>,
    /// Sent with each request, to the server's own origin only.
    headers: BTreeMap<String, String>,
    /// Let headers and tokens go to a public address over plain HTTP.
    allow_http: bool,
    transport: Transport,
    /// Another name for `transport`.
    r#type: Transport,
    /// The label of the sign-in. It defaults to the server's name.
    account: Option<String>,
    oauth: OAuthSettings,
    /// A local server's program. The operator must have allowed commands.
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<String>,
    /// Only the operator can set this, on the command line.
    inherit_env: bool,
    /// Once its lists are known, start the program at its first call.
    lazy: bool,
    /// Run one copy of the program for all processes of the service's user on its machine.
    shared: bool,
    /// If not empty, only tools that match one of these patterns (`*`, `?`) are offered.
    allow_tools: Vec<String>,
    /// Tools that match one of these patterns are never offered or called.
    deny_tools: Vec<String>,
    /// Withhold new and changed tools until a person approves them.
    pin_tools: bool,
    /// Seconds that a call may take without reporting progress.
    #[schema(exclusive_minimum = 0, maximum = 86400)]
    timeout: Option<f64>,
    /// Seconds that connecting may take.
    #[schema(exclusive_minimum = 0, maximum = 86400)]
    startup_timeout: Option<f64>,
    /// Others may sign in to it, but not change it. Only an admin key can set this.
    managed: bool,
    disabled: bool,
}

/// In a spec, `streamable-http` and `streamableHttp` are also read as `http`.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Transport {
    #[default]
    Auto,
    Http,
    Sse,
    Stdio,
}

/// A server that follows the specification needs none of these.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct OAuthSettings {
    /// A client that was registered beforehand.
    client_id: Option<String>,
    #[schema(format = Password)]
    client_secret: Option<String>,
    /// In PEM, for `private_key_jwt`.
    #[schema(format = Password)]
    private_key: Option<String>,
    signing_algorithm: Option<String>,
    key_id: Option<String>,
    /// The URL of a client ID metadata document.
    client_metadata_url: Option<String>,
    grant_type: GrantType,
    /// In place of those that the server names.
    scopes: Vec<String>,
    /// Used for every sign-in. The operator must have allowed it.
    redirect_uri: Option<String>,
    /// Where the provider's metadata is, when it cannot be discovered.
    metadata_url: Option<String>,
    /// The issuer that the metadata must name.
    issuer: Option<String>,
    /// Go on, still with S256, when the metadata does not mention PKCE.
    assume_pkce: bool,
    token_auth_method: Option<TokenAuthMethod>,
    /// The `resource` to send, in place of the server's own.
    resource: Option<String>,
    omit_resource: bool,
    /// More parameters for the authorization request, such as `audience`.
    extra_params: BTreeMap<String, String>,
    /// Do not add `prompt=consent` when asking for `offline_access`.
    no_consent_prompt: bool,
}

#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum GrantType {
    #[default]
    AuthorizationCode,
    ClientCredentials,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum TokenAuthMethod {
    None,
    ClientSecretBasic,
    ClientSecretPost,
    PrivateKeyJwt,
}
