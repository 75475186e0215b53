//! The operator's options for the HTTP service.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use mcpkeep::hint::Part;
use mcpkeep::text::excerpt;
use mcpkeep::{Catalog, Code, Error, Result, hint};
use url::Url;

use crate::access::limits::TenantLimits;
use crate::brand::Brand;

/// Where an `HttpServer` listens, and who may use it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HttpOptions {
    /// The default is `127.0.0.1:7420`.
    pub listen: SocketAddr,
    /// The address by which browsers and hosts reach the service, if it is behind a proxy. Sign-ins
    /// then need a browser that is logged in, so pass the manager's builder through
    /// `PublicUrl::configure`.
    pub public_url: Option<String>,
    /// Where a browser with no login is sent, to come back through a page link.
    pub login_url: Option<String>,
    /// With a public URL and no login URL, lets the API make page links for every tenant, and not
    /// only for `default`. Such a link logs in whoever opens it, so a tenant who passes theirs on
    /// can receive that person's sign-ins.
    pub tenants_trust_each_other: bool,
    /// The URLs at or below which a sign-in's `return_to` may be.
    pub allowed_returns: Vec<String>,
    /// More names to accept in `Host`, besides `localhost`, IP addresses and the public URL's.
    pub allowed_hosts: Vec<String>,
    /// Opens this tenant's MCP routes to callers with no key. Only on loopback, with no other name.
    pub keyless_tenant: Option<String>,
    /// How long to go on serving once we are told to stop, while `/readyz` says that we are not
    /// ready. The default is no time.
    pub drain_notice: Duration,
    /// How long calls under way may go on once we are told to stop. The default is 25 s.
    pub drain: Duration,
    /// What the API and the page offer to add. It is published when the service starts.
    /// The default is the built-in catalog.
    pub catalog: Catalog,
    /// Where an API caller may have a sign-in end instead, to receive the redirect itself.
    pub allowed_redirect_uris: Vec<String>,
    /// How long an API request waits for the attempt that it starts. The default is 15 s.
    pub attempt_wait: Duration,
    /// What each tenant may ask of this replica.
    pub limits: TenantLimits,
    /// The name and logo that people see.
    pub brand: Brand,
}

impl HttpOptions {
    /// Whether every caller has to be on this machine.
    pub(crate) fn is_local(&self) -> bool {
        self.listen.ip().is_loopback() && self.public_url.is_none() && self.allowed_hosts.is_empty()
    }

    pub(crate) fn check_keyless(&self) -> Result<()> {
        if self.keyless_tenant.is_some() && !self.is_local() {
            let message =
                "serving without keys needs a loopback address, and no public URL or allowed host";
            let hint = hint![
                "leave out ",
                Part::setting("keyless_tenant"),
                ", and create a key"
            ];
            return Err(Error::new(Code::InvalidInput, message).with_hint(hint));
        }
        Ok(())
    }

    pub(crate) fn check_redirect_uris(&self) -> Result<()> {
        let is_whole = |url: Url| url.has_host() && url.fragment().is_none();
        let is_bad = |uri: &&String| uri.contains('*') || !Url::parse(uri).is_ok_and(is_whole);
        let Some(uri) = self.allowed_redirect_uris.iter().find(is_bad) else {
            return Ok(());
        };
        let message = format!("`{}` cannot be a redirect URI", excerpt(uri, 200));
        Err(Error::new(Code::InvalidInput, message).with_hint(
            "give the exact URI with no fragment, like https://app.example.com/callback",
        ))
    }
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7420).into(),
            public_url: None,
            login_url: None,
            tenants_trust_each_other: false,
            allowed_returns: Vec::new(),
            allowed_hosts: Vec::new(),
            keyless_tenant: None,
            drain_notice: Duration::ZERO,
            drain: Duration::from_secs(25),
            catalog: Catalog::builtin(),
            allowed_redirect_uris: Vec::new(),
            attempt_wait: Duration::from_secs(15),
            limits: TenantLimits::default(),
            brand: Brand::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serving_without_keys_is_refused_unless_it_is_local() {
        let changes: [fn(&mut HttpOptions); 3] = [
            |options| options.listen.set_ip(Ipv4Addr::UNSPECIFIED.into()),
            |options| options.public_url = Some("https://mcp.test".into()),
            |options| options.allowed_hosts = vec!["inside".into()],
        ];
        for change in changes {
            let mut options = HttpOptions {
                keyless_tenant: Some("default".into()),
                ..HttpOptions::default()
            };
            options.check_keyless().unwrap();
            change(&mut options);
            assert_eq!(
                options.check_keyless().unwrap_err().code(),
                Code::InvalidInput
            );
        }
    }
}
