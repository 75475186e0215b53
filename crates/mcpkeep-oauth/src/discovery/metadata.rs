//! Validating an authorization server's metadata, and what is kept of it.

use mcpkeep_core::hint::Action;
use mcpkeep_core::{Code, Error, GrantType, OAuthSettings, Result, TokenAuthMethod, hint};
use mcpkeep_wire::http::AddressPolicy;
use url::Url;

use super::search::{Found, Search, at_origin, require_secure, supplied_url, unsafe_metadata};
use crate::Provider;
use crate::client::method_named;
use crate::document::Document;
use crate::hints::{ASSUME_PKCE, CLIENT_CREDENTIALS};

/// Fields that only OpenID Connect defines.
const OPENID_FIELDS: [&str; 2] = [
    "id_token_signing_alg_values_supported",
    "subject_types_supported",
];

/// The parts of the metadata that are needed only to start a sign-in, and are not stored.
#[derive(Debug, Clone, Default)]
pub(crate) struct Metadata {
    pub registration_endpoint: Option<Url>,
    pub scopes: Option<Vec<String>>,
    pub auth_methods: Option<Vec<TokenAuthMethod>>,
    pub takes_metadata_documents: bool,
    pub is_openid: bool,
    /// Set if no metadata was found and the endpoints are defaults. Lists the URLs that were tried.
    pub guessed_after: Option<String>,
}

impl Metadata {
    pub fn lists_scope(&self, scope: &str) -> bool {
        self.scopes.iter().flatten().any(|listed| listed == scope)
    }

    /// The first of `wanted` that the provider lists, or just the first if it has no list.
    pub fn first_auth_method(&self, wanted: &[TokenAuthMethod]) -> Option<TokenAuthMethod> {
        let listed = |method: &TokenAuthMethod| {
            self.auth_methods
                .as_ref()
                .is_none_or(|all| all.contains(method))
        };
        wanted.iter().copied().find(listed)
    }
}

/// The default endpoints of revision 2025-03-26.
pub(super) fn guess(
    server: &Url,
    address_policy: AddressPolicy,
    summary: String,
) -> (Provider, Metadata) {
    let provider = Provider {
        issuer: server.origin().ascii_serialization(),
        named_as: None,
        authorization_endpoint: Some(at_origin(server, "/authorize")),
        token_endpoint: at_origin(server, "/token"),
        revocation_endpoint: None,
        sends_iss: false,
        address_policy,
        client_certificate: None,
    };
    let metadata = Metadata {
        registration_endpoint: Some(at_origin(server, "/register")),
        guessed_after: Some(summary),
        ..Metadata::default()
    };
    (provider, metadata)
}

/// Checks a document whose issuer is already known to be the right one.
pub(super) async fn validate(search: &Search<'_>, found: Found) -> Result<(Provider, Metadata)> {
    let document = &found.document;
    let settings = search.target.settings;
    let token_endpoint = endpoint(search, &found, "token_endpoint").await?;
    let token_endpoint = token_endpoint
        .ok_or_else(|| unsafe_metadata("the provider's `token_endpoint` is not a URL"))?;
    let revocation_endpoint = endpoint(search, &found, "revocation_endpoint").await?;
    let (mut authorization_endpoint, mut registration_endpoint) = (None, None);
    if settings.grant_type != GrantType::ClientCredentials {
        let given = endpoint(search, &found, "authorization_endpoint").await?;
        authorization_endpoint = Some(given.ok_or_else(no_sign_in)?);
        registration_endpoint = endpoint(search, &found, "registration_endpoint").await?;
        require_pkce(document, settings)?;
    }

    let mut metadata = Metadata {
        registration_endpoint,
        scopes: document.list("scopes_supported"),
        auth_methods: document
            .list("token_endpoint_auth_methods_supported")
            .map(|names| names.iter().filter_map(|name| method_named(name)).collect()),
        takes_metadata_documents: document.flag("client_id_metadata_document_supported"),
        ..Metadata::default()
    };
    metadata.is_openid =
        metadata.lists_scope("openid") || OPENID_FIELDS.iter().any(|field| document.has(field));
    let provider = Provider {
        issuer: document.text("issuer").unwrap_or_default().to_owned(),
        named_as: None,
        authorization_endpoint,
        token_endpoint,
        revocation_endpoint,
        sends_iss: document.flag("authorization_response_iss_parameter_supported"),
        address_policy: found.address_policy,
        client_certificate: None,
    };
    Ok((provider, metadata))
}

async fn endpoint(search: &Search<'_>, found: &Found, field: &str) -> Result<Option<Url>> {
    let Some(value) = found.document.text(field) else {
        return Ok(None);
    };
    let what = format!("the provider's `{field}`");
    let url = supplied_url(&what, value)?;
    require_secure(&what, &url)?;
    let checked = search.cx.http.check(&url, &found.address_policy).await;
    checked.map_err(|error| error.context(what))?;
    Ok(Some(url))
}

fn require_pkce(document: &Document, settings: &OAuthSettings) -> Result<()> {
    match document.list("code_challenge_methods_supported") {
        Some(methods) if methods.iter().any(|method| method == "S256") => Ok(()),
        Some(_) => Err(unsafe_metadata(
            "the provider does not support PKCE with S256",
        )),
        None if settings.assume_pkce => Ok(()),
        None => Err(
            unsafe_metadata("the provider does not say that it supports PKCE")
                .with_hint(hint!["if you know that it does, go on with ", ASSUME_PKCE]),
        ),
    }
}

pub(crate) fn no_sign_in() -> Error {
    let message = "the provider has no page where a person could sign in";
    let hint = hint!["use client credentials, with ", CLIENT_CREDENTIALS];
    Error::new(Code::OAuthUnavailable, message).with_hint(hint.or(Action::GiveToken))
}
