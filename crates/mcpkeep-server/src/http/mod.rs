//! Serving every agent of a manager over HTTP.

pub(crate) mod auth;
mod connections;
mod guard;
pub(crate) mod limits;
mod mcp;
pub(crate) mod problem;
mod router;
mod site;
mod stall;
mod waking;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::text::excerpt;
use mcpkeep::{Catalog, Code, Error, Result};
use tokio::net::TcpListener;
use url::Url;

use self::limits::Limiter;
pub use self::limits::TenantLimits;
use self::router::{App, Routes};
use self::site::Site;
use crate::Endpoint;
use crate::api::Api;
use crate::connect::{Connect, PublicUrl};
use crate::page::{CALLBACK_PATH, Page};

/// Where and to whom an [`HttpServer`] is open.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HttpOptions {
    /// The default is `127.0.0.1:7420`.
    pub listen: SocketAddr,
    /// The address by which browsers and hosts reach us, if a proxy stands in front. Sign-ins then
    /// need a browser that is logged in, so pass the manager through [`PublicUrl::configure`].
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
    /// What the API and the page offer to add. The default is the built-in catalog.
    pub catalog: Catalog,
    /// Where an API caller may have a sign-in end instead, to receive the redirect itself.
    pub allowed_redirect_uris: Vec<String>,
    /// How long an API request waits for the attempt that it starts. The default is 15 s.
    pub attempt_wait: Duration,
    /// What each tenant may ask of this replica.
    pub limits: TenantLimits,
}

impl HttpOptions {
    /// Whether every caller has to be on this machine.
    fn is_local(&self) -> bool {
        self.listen.ip().is_loopback() && self.public_url.is_none() && self.allowed_hosts.is_empty()
    }

    fn check_keyless(&self) -> Result<()> {
        if self.keyless_tenant.is_some() && !self.is_local() {
            let message = "--no-auth needs a loopback address, with no public URL or allowed host";
            return Err(Error::new(Code::InvalidInput, message)
                .with_hint("leave it out, and make a key with `mcpkeep key create`"));
        }
        Ok(())
    }

    fn check_redirect_uris(&self) -> Result<()> {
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
        }
    }
}

/// A bound socket. Bind it first, since the manager has to be given its
/// [`redirect_uri`](Self::redirect_uri).
#[derive(Debug)]
pub struct HttpServer {
    listener: TcpListener,
    address: SocketAddr,
    public_url: Option<PublicUrl>,
    connect: Option<Connect>,
    options: HttpOptions,
}

impl HttpServer {
    /// Checks the options, and listens.
    pub async fn bind(options: HttpOptions) -> Result<Self> {
        let public_url = options
            .public_url
            .as_deref()
            .map(str::parse::<PublicUrl>)
            .transpose()?;
        let connect = Connect::of(&options)?;
        options.check_keyless()?;
        options.check_redirect_uris()?;
        let cannot_listen = |error| {
            let message = format!("cannot listen on {}: {error}", options.listen);
            Error::new(Code::InvalidInput, message).with_hint("give another address with --listen")
        };
        let listener = TcpListener::bind(options.listen).await;
        let listener = listener.map_err(cannot_listen)?;
        Ok(Self {
            address: listener.local_addr().map_err(cannot_listen)?,
            listener,
            public_url,
            connect,
            options,
        })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The public URL, or else its own, with no final slash.
    pub fn url(&self) -> String {
        if let Some(url) = &self.public_url {
            return url.with_path("");
        }
        let ip = match self.address.ip() {
            IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        format!("http://{}", SocketAddr::new(ip, self.address.port()))
    }

    /// Where it answers the end of a sign-in.
    pub fn redirect_uri(&self) -> String {
        self.url() + CALLBACK_PATH
    }

    /// Serves until `stop`. Then it ends notification streams in good order, and returns once the
    /// calls under way are answered or [`HttpOptions::drain`] has passed. Shut the manager down next.
    pub async fn run(self, endpoint: &Endpoint, stop: impl Future<Output = ()>) {
        let service = endpoint.start();
        let closing = service.closing.clone().drop_guard();
        let limiter = Arc::new(Limiter::new(self.options.limits));
        let api = Api {
            limiter: limiter.clone(),
            service: service.clone(),
            page: Arc::new(Page::new(
                endpoint.manager.clone(),
                self.url(),
                self.connect.clone(),
            )),
            url: self.url(),
            redirect_uri: self.redirect_uri(),
            is_local: self.options.is_local(),
            options: self.options.clone(),
        };
        let app = App {
            site: Site::new(
                self.public_url.as_ref().map(|url| &url.0),
                &self.options.allowed_hosts,
                self.options.listen.ip(),
            ),
            keyless_tenant: self.options.keyless_tenant,
            sessions: mcp::Sessions::default(),
            limiter,
            service: service.clone(),
        };
        let routes = Routes::new(app, api);
        let stop = service
            .readiness
            .give_notice(stop, self.options.drain_notice);
        let open = connections::accept(self.listener, routes, stop).await;
        drop(closing);
        service.parked.cancel_all();
        service.forwarded.close();
        let draining = async { tokio::join!(open.drain(), service.forwarded.wait()) };
        if tokio::time::timeout(self.options.drain, draining)
            .await
            .is_err()
        {
            tracing::warn!("stopping with requests unanswered");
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
