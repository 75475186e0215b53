//! The HTTP service: listening, routing and draining.
//!
//! [`HttpServer`] owns the socket, and [`Routes`] sends each request to its handler.

mod connections;
mod probes;
mod router;
mod when_woken;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::hint::Part;
use mcpkeep::{Catalog, Code, Error, Manager, Result, hint};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use self::probes::Readiness;
use self::router::Routes;
use crate::access::grants::Grants;
use crate::access::limits::Limiter;
use crate::access::resource::Resources;
use crate::access::site::Site;
use crate::endpoint::Endpoint;
use crate::mcp::Service;
use crate::mcp_http::{McpHttp, Sessions};
use crate::oauth::Issuer;
use crate::options::HttpOptions;
use crate::rest::Api;
use crate::web::connect::{Connect, PublicUrl};
use crate::web::{CALLBACK_PATH, Page};
use crate::webhooks::dispatch;

const PUBLISH_TIMEOUT: Duration = Duration::from_secs(2);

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
        let public_url = options.public_url.as_deref();
        let public_url = public_url.map(str::parse).transpose()?;
        let connect = Connect::of(&options)?;
        options.check_keyless()?;
        options.check_redirect_uris()?;
        let cannot_listen = |error| {
            let message = format!("cannot listen on {}: {error}", options.listen);
            let hint = hint!["give another address with ", Part::setting("listen")];
            Error::new(Code::InvalidInput, message).with_hint(hint)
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
        let service = Service::new(&endpoint.config);
        let closing = service.closing.clone().drop_guard();
        let budget = service.config.manager.budget().clone();
        let limiter = Arc::new(Limiter::new(self.options.limits, budget));
        let (brand, resources) = (self.options.brand.clone(), Resources::at(&self.url()));
        let page = Arc::new(Page::new(&service, self.url(), brand, self.connect.clone()));
        let issuer = Issuer {
            page: page.clone(),
            resources: resources.clone(),
            limiter: limiter.clone(),
            grants: Grants(service.keys.clone()),
        };
        let api = Api {
            limiter: limiter.clone(),
            service: service.clone(),
            page,
            redirect_uri: self.redirect_uri(),
            options: self.options.clone(),
        };
        let mcp = McpHttp {
            site: Site::new(
                self.public_url.as_ref().map(|url| &url.0),
                &self.options.allowed_hosts,
                self.options.listen.ip(),
            ),
            resources,
            keyless_tenant: self.options.keyless_tenant,
            sessions: Sessions::default(),
            limiter,
            service: service.clone(),
        };
        let readiness = Arc::new(Readiness::default());
        let routes = Routes::new(mcp, api, issuer, readiness.clone());
        let manager = &service.config.manager;
        let _publishing = publish(manager.clone(), self.options.catalog).await;
        let _webhooks = AbortOnDropHandle::new(tokio::spawn(dispatch::run(manager.clone())));
        tokio::select! {
            () = connections::accept(self.listener, routes, &service) => {}
            () = readiness.give_notice(stop, self.options.drain_notice) => {}
        }
        drop(closing);
        service.suspended.cancel_all();
        service.tasks.close();
        if timeout(self.options.drain, service.tasks.wait())
            .await
            .is_err()
        {
            tracing::warn!("stopping with requests unanswered");
        }
    }
}

/// Waits a moment for the catalog to be published, so that the first request sees it. If the store is
/// slow or down, that goes on in the background.
async fn publish(manager: Manager, catalog: Catalog) -> AbortOnDropHandle<()> {
    let mut publishing = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Err(error) = manager.publish_catalog(&catalog).await {
            tracing::debug!(%error, "the catalog is published later");
            sleep(PUBLISH_TIMEOUT).await;
        }
    }));
    let _ = timeout(PUBLISH_TIMEOUT, &mut publishing).await;
    publishing
}
