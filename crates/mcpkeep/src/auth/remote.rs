//! A remote server's spec, resolved for this process.

use std::sync::LazyLock;

use http::{HeaderMap, HeaderName, HeaderValue};
use mcpkeep_core::{
    Code, Error, GrantType, OAuthSettings, Result, ServerSpec, digest, parse_http_url,
};
use mcpkeep_oauth::Target;
use mcpkeep_wire::http::{AddressPolicy, ClientCertificate};
use url::Url;

use super::Accounts;
use super::token_headers::TokenHeaders;

pub(crate) struct Remote {
    pub url: Url,
    /// Grants are bound to this, since a `${VAR}` can lead one stored URL to different servers.
    pub url_digest: String,
    pub headers: HeaderMap,
    pub address_policy: AddressPolicy,
    pub token_headers: TokenHeaders,
    pub client_certificate: Option<ClientCertificate>,
    pub oauth: OAuthSettings,
    /// Set when `oauth` is the operator's client, which goes to no other issuer.
    pub operators_issuer: Option<String>,
    pub trusted: bool,
}

impl Remote {
    /// `None` for a local server. The spec's variables must be resolved already.
    pub fn of(spec: &ServerSpec, accounts: &Accounts) -> Result<Option<Self>> {
        let settings = &accounts.settings;
        let Some(url) = &spec.url else {
            return Ok(None);
        };
        let url = parse_http_url(url)?;
        let (operators, operators_issuer) = settings
            .operator_clients
            .settings_for(&url, &spec.oauth)
            .unzip();
        let mut oauth = operators.unwrap_or_else(|| spec.oauth.clone());
        if oauth.client_metadata_url.is_none() && oauth.redirect_uri.is_none() {
            oauth
                .client_metadata_url
                .clone_from(&settings.client_metadata_url);
        }
        Ok(Some(Self {
            url_digest: digest([url.as_str()]),
            url,
            headers: header_map(spec)?,
            address_policy: allowed_addresses(spec, accounts).allow_http(spec.allow_http),
            token_headers: TokenHeaders::of(spec),
            client_certificate: (spec.client_cert.clone())
                .map(|cert| ClientCertificate::new(cert, spec.client_key.clone())),
            oauth,
            operators_issuer,
            trusted: spec.trusted,
        }))
    }

    pub fn target(&self) -> Target<'_> {
        static NO_HEADERS: LazyLock<HeaderMap> = LazyLock::new(HeaderMap::new);
        Target {
            url: &self.url,
            // With a header like `X-Forwarded-Host`, a tenant could have the metadata name its own
            // endpoints, and be sent the operator's secret there.
            headers: match self.operators_issuer {
                Some(_) => &NO_HEADERS,
                None => &self.headers,
            },
            address_policy: &self.address_policy,
            client_certificate: self.client_certificate.as_ref(),
            settings: &self.oauth,
        }
    }

    /// Whether the client acts for itself, with no person to sign in.
    pub fn uses_client_credentials(&self) -> bool {
        self.oauth.grant_type == GrantType::ClientCredentials
    }
}

fn allowed_addresses(spec: &ServerSpec, accounts: &Accounts) -> AddressPolicy {
    if spec.trusted {
        AddressPolicy::any()
    } else if spec.by_local_user && accounts.db.is_local {
        // This exemption is for a person's own machine, so it does not hold on a shared database.
        AddressPolicy::all_but_link_local()
    } else {
        accounts.settings.untrusted_addresses.clone()
    }
}

fn header_map(spec: &ServerSpec) -> Result<HeaderMap> {
    let invalid = || Error::new(Code::InvalidSpec, "a header cannot be sent as it is");
    let mut headers = HeaderMap::new();
    for (name, value) in &spec.headers {
        let mut value = HeaderValue::try_from(value.expose()).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers
            .try_insert(HeaderName::try_from(name).map_err(|_| invalid())?, value)
            .map_err(|_| invalid())?;
    }
    Ok(headers)
}
