//! A server's OAuth options.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::hint::Part;
use crate::spec::{invalid, parse_http_url};
use crate::{Result, Secret, hint};

/// Parameters that protect the sign-in, or that have a setting of their own.
const RESERVED_PARAMS: &[&str] = &[
    "client_assertion",
    "client_assertion_type",
    "client_id",
    "client_secret",
    "code",
    "code_challenge",
    "code_challenge_method",
    "code_verifier",
    "grant_type",
    "redirect_uri",
    "refresh_token",
    "request",
    "request_uri",
    "resource",
    "response_mode",
    "response_type",
    "scope",
    "state",
];

/// How tokens are obtained.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GrantType {
    /// A person signs in with a browser.
    #[default]
    AuthorizationCode,
    /// The configured client acts for itself, and no person is involved.
    ClientCredentials,
}

/// How a client authenticates at the token endpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TokenAuthMethod {
    /// A public client, which sends only its id.
    None,
    /// The secret goes in an `Authorization: Basic` header.
    ClientSecretBasic,
    /// The secret goes in the form.
    ClientSecretPost,
    /// A JWT signed with the client's private key.
    PrivateKeyJwt,
}

/// A server's OAuth options. A server that follows the specification needs none of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OAuthSettings {
    /// A client that was registered with the provider beforehand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// That client's secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = Password))]
    pub client_secret: Option<Secret>,
    /// That client's private key in PEM, for `private_key_jwt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = Password))]
    pub private_key: Option<Secret>,
    /// The JWT's `alg`. By default it follows from the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_algorithm: Option<String>,
    /// The JWT's `kid`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    /// The URL of a client ID metadata document, used where the provider accepts one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_metadata_url: Option<String>,
    /// How tokens are obtained.
    #[serde(skip_serializing_if = "is_default")]
    pub grant_type: GrantType,
    /// The scopes to ask for, in place of those that the server names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The whole redirect URI, for a provider that matches its host or port exactly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect_uri: Option<String>,
    /// Where the provider's metadata is, when it cannot be discovered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata_url: Option<String>,
    /// The issuer that the metadata must name, when that is not where it was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// Go on, still with S256, when the metadata does not mention PKCE.
    #[serde(skip_serializing_if = "is_default")]
    pub assume_pkce: bool,
    /// How the client authenticates, for a provider whose metadata is wrong about that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_auth_method: Option<TokenAuthMethod>,
    /// The `resource` to send, in place of the server's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// Send no `resource`.
    #[serde(skip_serializing_if = "is_default")]
    pub omit_resource: bool,
    /// More parameters for the authorization or client-credentials request, such as `audience`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extra_params: BTreeMap<String, String>,
    /// Do not add `prompt=consent` when asking an OpenID provider for `offline_access`.
    #[serde(skip_serializing_if = "is_default")]
    pub no_consent_prompt: bool,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl OAuthSettings {
    pub(crate) fn validate(&self) -> Result<()> {
        self.validate_client()?;
        self.validate_urls()?;
        if self.omit_resource && self.resource.is_some() {
            return Err(invalid(
                "`resource` is both set and omitted",
                "keep one of the two",
            ));
        }
        let in_scope_token = |b: u8| b.is_ascii_graphic() && !matches!(b, b'"' | b'\\');
        let is_malformed = |scope: &&String| scope.is_empty() || !scope.bytes().all(in_scope_token);
        if let Some(scope) = self.scopes.iter().find(is_malformed) {
            let message = format!("{scope:?} is not a scope");
            return Err(invalid(message, "give each scope on its own"));
        }
        let reserved = |name: &&String| RESERVED_PARAMS.contains(&name.to_lowercase().as_str());
        if let Some(name) = self.extra_params.keys().find(reserved) {
            let hint = "use its own setting, if it has one; the others protect the sign-in";
            return Err(invalid(
                format!("`{name}` cannot be an extra OAuth parameter"),
                hint,
            ));
        }
        Ok(())
    }

    fn validate_client(&self) -> Result<()> {
        let (has_secret, has_key) = (self.client_secret.is_some(), self.private_key.is_some());
        let (has_id, has_proof) = (self.client_id.is_some(), has_secret || has_key);
        let give_id = hint!["give the id with ", Part::field("oauth.client_id")];
        let (secret, key) = ("oauth.client_secret", "oauth.private_key");
        let give_proof = hint![
            "give it with ",
            Part::field(secret),
            " or ",
            Part::field(key)
        ];
        let lacks_proof = match self.token_auth_method {
            Some(TokenAuthMethod::PrivateKeyJwt) => !has_key,
            Some(TokenAuthMethod::None) | None => false,
            Some(_) => has_id && !has_secret,
        };
        let (message, hint) = if self.client_id.as_deref().map(str::trim) == Some("") {
            ("the client id is empty", give_id)
        } else if has_secret && has_key {
            let message = "the client has both a secret and a private key";
            (message, hint!["keep one of them"])
        } else if has_proof && !has_id {
            ("there is a client secret or key, but no client id", give_id)
        } else if self.grant_type == GrantType::ClientCredentials && !has_proof {
            let message = "client credentials need a client with a secret or key";
            (message, give_proof)
        } else if lacks_proof {
            ("the token auth method needs a secret or key", give_proof)
        } else {
            return Ok(());
        };
        Err(invalid(message, hint))
    }

    fn validate_urls(&self) -> Result<()> {
        let urls = [
            (
                "the redirect URI",
                &self.redirect_uri,
                "http://localhost:8976/oauth/callback",
            ),
            (
                "the metadata URL",
                &self.metadata_url,
                "https://auth.example.com/.well-known/openid-configuration",
            ),
            (
                "the client metadata URL",
                &self.client_metadata_url,
                "https://app.example.com/oauth/client.json",
            ),
        ];
        for (what, text, example) in urls {
            let Some(text) = text.as_ref().filter(|text| !text.contains("${")) else {
                continue;
            };
            let hint = format!("write it like {example}");
            let url = parse_http_url(text).map_err(|error| error.context(what).with_hint(hint))?;
            if url.scheme() == "http" && !is_loopback(&url) {
                return Err(invalid(
                    format!("{what} is plain HTTP"),
                    "use HTTPS, or a loopback address",
                ));
            }
        }
        Ok(())
    }
}

/// Whether the URL names this machine: `localhost` or a loopback address.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
