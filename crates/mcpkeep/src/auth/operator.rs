//! OAuth clients that the operator provides for all tenants.

use std::collections::HashMap;

use mcpkeep_core::text::{display_url, excerpt};
use mcpkeep_core::{
    Code, Error, GrantType, OAuthSettings, Result, ServerSpec, Variables, parse_http_url,
};
use mcpkeep_oauth::Provider;
use serde::Deserialize;
use url::Url;

/// A client that the operator has registered with a provider, for all tenants to sign in with.
///
/// It serves only the listed URLs, only authorization codes, and only at the endpoints in its
/// issuer's own metadata. A spec with OAuth settings of its own never gets it, and no tenant can
/// read it.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OperatorClient {
    servers: Vec<String>,
    oauth: OAuthSettings,
}

impl OperatorClient {
    /// `servers` are whole URLs. `oauth` needs a `client_id` and an `issuer`, and may hold `${VAR}`.
    pub fn new(servers: impl IntoIterator<Item = impl Into<String>>, oauth: OAuthSettings) -> Self {
        let servers = servers.into_iter().map(Into::into).collect();
        Self { servers, oauth }
    }

    fn check(&self) -> Result<()> {
        let oauth = &self.oauth;
        let (fault, hint) = match oauth {
            _ if self.servers.is_empty() => ("lists no server", "give whole URLs in `servers`"),
            _ if oauth.client_id.is_none() => ("has no id", "give `oauth.client_id`"),
            _ if oauth.issuer.is_none() => (
                "has no issuer",
                "give `oauth.issuer`, the only provider that may be sent its secret",
            ),
            _ if oauth.grant_type == GrantType::ClientCredentials => (
                "would let every tenant act as the operator",
                "leave `oauth.grant_type` out",
            ),
            _ if oauth.redirect_uri.is_some() || oauth.client_metadata_url.is_some() => (
                "has a redirect URI or client metadata URL",
                "leave it out, and register the service's own callback with the provider",
            ),
            _ => return Ok(()),
        };
        Err(Error::new(Code::InvalidInput, format!("it {fault}")).with_hint(hint))
    }
}

/// The settings for each listed URL, checked and with their variables resolved.
#[derive(Default)]
pub(crate) struct OperatorClients(HashMap<Url, OAuthSettings>);

impl OperatorClients {
    pub fn new(clients: &[OperatorClient], variables: &Variables) -> Result<Self> {
        let mut all = Self::default();
        for (index, client) in clients.iter().enumerate() {
            all.add(client, variables).map_err(|error| {
                let which = format!("the operator's OAuth client number {}", index + 1);
                error.with_code(Code::InvalidInput).context(which)
            })?;
        }
        Ok(all)
    }

    fn add(&mut self, client: &OperatorClient, variables: &Variables) -> Result<()> {
        client.check()?;
        for url in &client.servers {
            let mut spec = ServerSpec::remote(url).trusted();
            spec.oauth = client.oauth.clone();
            spec.validate()?;
            let spec = variables.expand_spec(&spec)?;
            let url = parse_http_url(spec.url.as_deref().unwrap_or_default())?;
            let twice = format!("{} is listed twice", display_url(&url));
            if self.0.insert(url, spec.oauth).is_some() {
                return Err(Error::new(Code::InvalidInput, twice).with_hint("keep one of them"));
            }
        }
        Ok(())
    }

    /// The settings for a spec that has none of its own, and the issuer that they belong to.
    pub fn settings_for(&self, url: &Url, own: &OAuthSettings) -> Option<(OAuthSettings, String)> {
        let oauth = self.0.get(url).filter(|_| *own == OAuthSettings::default());
        let mut oauth = oauth?.clone();
        let issuer = oauth.issuer.clone()?;
        // With `issuer` set, any metadata that the server points at could claim that name. Without
        // it, only the document at the issuer's own well-known address can.
        oauth.issuer.take_if(|_| oauth.metadata_url.is_none());
        Some((oauth, issuer))
    }
}

pub(super) fn require_issuer(issuer: &str, found: &Provider) -> Result<()> {
    if issuer.trim_end_matches('/') == found.issuer.trim_end_matches('/') {
        return Ok(());
    }
    let found = excerpt(&found.issuer, 200);
    let message =
        format!("the operator's client belongs to {issuer}, but the server names {found}");
    Err(Error::new(Code::IssuerChanged, message)
        .with_hint("ask the operator to check the client's issuer"))
}
