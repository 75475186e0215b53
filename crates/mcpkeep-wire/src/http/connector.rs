//! From a URL to a stream that the guard has passed, by way of any proxy and TLS.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, text};
use parking_lot::Mutex;
use url::{Host, Url};

use super::connection::origin_of;
use super::proxy::Hop;
use super::proxy_settings::Proxies;
use super::reach::{Peer, Zones};
use super::route::{Route, fit_for_credentials, needs_checked_address};
use super::tls::Tls;
use super::zone::Zone;
use super::{AddressPolicy, HttpOptions, HttpRequest, dial};
use crate::network::{ByteStream, Network};

const CONNECT_DEADLINE: Duration = Duration::from_secs(20);
const MAX_ORIGINS_REMEMBERED: usize = 4096;

pub(super) struct Connector {
    network: Arc<dyn Network>,
    proxies: Proxies,
    tls: Tls,
    /// What each origin may steer to, judged by where it last really answered. A public server
    /// could otherwise gain the reach of a private one by lying in a single lookup.
    last_answered: Mutex<HashMap<Box<str>, Zones>>,
}

/// A stream that is ready for HTTP.
pub(super) struct Link {
    pub stream: Box<dyn ByteStream>,
    pub peer: Peer,
    /// The proxy at the other end, when it forwards requests and is no tunnel.
    pub forwarder: Option<Hop>,
    /// Whether the server is at a public address, or a proxy is that has no TLS of its own.
    pub is_public: bool,
}

impl Connector {
    pub fn new(network: Arc<dyn Network>, options: &HttpOptions) -> Result<Self> {
        Ok(Self {
            network,
            proxies: Proxies::new(&options.proxy)?,
            tls: Tls::new(&options.extra_roots_pem)?,
            last_answered: Mutex::default(),
        })
    }

    pub async fn connect(&self, request: &HttpRequest) -> Result<Link> {
        let url = &request.url;
        let link = tokio::time::timeout(CONNECT_DEADLINE, self.open(request))
            .await
            .map_err(|_| {
                unreachable(
                    "connect to",
                    url,
                    &format!("no answer in {} s", CONNECT_DEADLINE.as_secs()),
                )
            })??;
        let mut remembered = self.last_answered.lock();
        if remembered.len() >= MAX_ORIGINS_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(origin_of(url).into(), link.peer.may_steer_to());
        Ok(link)
    }

    /// What the server at `url` may steer to.
    pub async fn steering(&self, url: &Url) -> Result<AddressPolicy> {
        let now = match self.route(url).await? {
            Route::Direct(addresses) => Peer::Among(addresses).may_steer_to(),
            Route::Through(_, peer) => peer.may_steer_to(),
        };
        let before = self.last_answered.lock().get(origin_of(url)).copied();
        Ok(AddressPolicy::of(
            before.map_or(now, |before| before.and(now)),
        ))
    }

    /// Where a program with a resolver of its own would find `url`.
    pub async fn locate(&self, url: &Url) -> Result<Peer> {
        require_http(url)?;
        Ok(as_others_see(url, dial::resolve(&*self.network, url).await))
    }

    /// Where `request` may go. It dials nothing.
    pub async fn checked_route(&self, request: &HttpRequest) -> Result<Route> {
        self.route(&request.url).await?.narrowed_for(request)
    }

    async fn route(&self, url: &Url) -> Result<Route> {
        require_http(url)?;
        let resolved = dial::resolve(&*self.network, url).await;
        let Some(hop) = self.proxies.hop_for(url) else {
            return resolved
                .map(Route::Direct)
                .map_err(|cause| unreachable("resolve", url, &cause));
        };
        // A proxy cannot reach this machine. The name's other addresses must not go round it.
        let addresses = resolved.iter().flatten().copied();
        let here: Vec<_> = addresses.filter(is_this_machine).collect();
        if !here.is_empty() {
            return Ok(Route::Direct(here));
        }
        Ok(Route::Through(hop.clone()?, as_others_see(url, resolved)))
    }

    async fn open(&self, request: &HttpRequest) -> Result<Link> {
        match self.checked_route(request).await? {
            Route::Direct(addresses) => {
                let (stream, address) = self.dial(&request.url, &addresses).await?;
                let peer = Peer::Among(vec![address]);
                Ok(Link {
                    stream,
                    is_public: peer.may_be_public(),
                    peer,
                    forwarder: None,
                })
            }
            Route::Through(hop, peer) => self.open_through(hop, peer, request).await,
        }
    }

    async fn open_through(&self, hop: Hop, peer: Peer, request: &HttpRequest) -> Result<Link> {
        let url = &request.url;
        let (mut stream, proxy_is_public) = self.dial_proxy(&hop, request).await?;
        let mut forwarder = None;
        match &peer {
            _ if url.scheme() == "https" => {
                let host = url.host_str().unwrap_or_default();
                hop.tunnel(&mut stream, host, url).await?;
                stream = self.tls.secure(stream, url).await?;
            }
            Peer::Among(checked) if needs_checked_address(request) => {
                hop.tunnel(&mut stream, &tunnel_host(checked), url).await?;
            }
            _ => forwarder = Some(hop),
        }
        Ok(Link {
            stream,
            is_public: proxy_is_public || peer.may_be_public(),
            peer,
            forwarder,
        })
    }

    /// The operator chose the proxy, so no reach applies to its own address. Also tells whether
    /// that is a public one without TLS.
    async fn dial_proxy(
        &self,
        hop: &Hop,
        request: &HttpRequest,
    ) -> Result<(Box<dyn ByteStream>, bool)> {
        let of_proxy = |error: Error| {
            let hint = format!("check {} and NO_PROXY", hop.source);
            error.context("the proxy").with_hint(hint)
        };
        let mut addresses = dial::resolve(&*self.network, &hop.url)
            .await
            .map_err(|cause| of_proxy(unreachable("resolve", &hop.url, &cause)))?;
        let is_plain = hop.url.scheme() == "http";
        if is_plain {
            addresses = fit_for_credentials(addresses, request)?;
        }
        let (stream, address) = self.dial(&hop.url, &addresses).await.map_err(of_proxy)?;
        Ok((stream, is_plain && Zone::of(address) == Zone::Public))
    }

    async fn dial(&self, url: &Url, addresses: &[IpAddr]) -> Result<(Box<dyn ByteStream>, IpAddr)> {
        let port = url.port_or_known_default().unwrap_or_default();
        let (stream, address) = dial::race(&*self.network, addresses, port)
            .await
            .map_err(|cause| unreachable("connect to", url, &cause))?;
        if url.scheme() == "https" {
            Ok((self.tls.secure(stream, url).await?, address))
        } else {
            Ok((stream, address))
        }
    }
}

/// Narrower than [`Zone::Loopback`], whose NAT64 and 6to4 forms leave the machine when dialled.
fn is_this_machine(address: &IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_loopback() || address.is_unspecified()
}

/// IPv4 comes first, since many proxies have no IPv6 route.
fn tunnel_host(addresses: &[IpAddr]) -> String {
    match addresses.iter().min_by_key(|address| address.is_ipv6()) {
        Some(IpAddr::V6(address)) => Host::<&str>::Ipv6(*address).to_string(),
        address => address.map(IpAddr::to_string).unwrap_or_default(),
    }
}

fn as_others_see(url: &Url, resolved: io::Result<Vec<IpAddr>>) -> Peer {
    resolved.map_or_else(
        |_| Peer::Guessed(Zone::of_name(url.host_str().unwrap_or_default())),
        Peer::Among,
    )
}

fn require_http(url: &Url) -> Result<()> {
    if matches!(url.scheme(), "http" | "https") {
        return Ok(());
    }
    Err(Error::new(
        Code::AddressBlocked,
        format!("{} is not an HTTP URL", text::display_url(url)),
    ))
}

fn unreachable(doing: &str, url: &Url, cause: &dyn std::fmt::Display) -> Error {
    Error::new(
        Code::Unreachable,
        format!("cannot {doing} {}: {cause}", text::display_url(url)),
    )
    .with_hint("check the URL, the network, and that the server is running")
}
