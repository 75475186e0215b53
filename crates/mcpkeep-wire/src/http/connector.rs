//! From a URL to a stream that the guard has passed, by way of any proxy and TLS.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::hint::Part;
use mcpkeep_core::{Code, Error, Result, text};
use parking_lot::Mutex;
use url::{Host, Url};

use super::address_policy::{Peer, Zones};
use super::client_certificate::Identity;
use super::outgoing::{Outgoing, origin_of};
use super::proxy::ProxyServer;
use super::proxy_settings::Proxies;
use super::route::{Route, fit_for_credentials, needs_checked_address};
use super::tls::Tls;
use super::zone::Zone;
use super::{AddressPolicy, HttpOptions, HttpRequest, dial};
use crate::network::{ByteStream, Network};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ORIGINS_REMEMBERED: usize = 4096;

pub(super) struct Connector {
    network: Arc<dyn Network>,
    proxies: Proxies,
    tls: Tls,
    /// The zones that each origin may refer us to, by the address that it was last connected at.
    /// Otherwise one false DNS answer would let a public server refer us to private addresses.
    last_answered: Mutex<HashMap<Box<str>, Zones>>,
}

/// A stream that is ready for HTTP.
pub(super) struct Link {
    pub stream: Box<dyn ByteStream>,
    pub is_http2: bool,
    pub destination: Destination,
}

/// Where a connection leads and as whom, which decides what other requests may use it.
pub(super) struct Destination {
    peer: Peer,
    /// The proxy at the other end, when it forwards requests and is no tunnel.
    pub forwarder: Option<ProxyServer>,
    /// Whether the server, or a proxy without TLS, is at a public address.
    is_public: bool,
    identity: Option<Identity>,
}

impl Destination {
    /// Whether the guard would give `request` this connection, whatever request it was made for.
    pub fn may_carry(&self, request: &Outgoing<'_>) -> bool {
        let is_unchecked = self.forwarder.is_some() && needs_checked_address(request);
        let is_exposed = self.is_public && request.must_stay_private();
        self.peer.blocked_zone(&request.address_policy).is_none()
            && !is_unchecked
            && !is_exposed
            && self.identity == request.identity
    }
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

    pub async fn connect(&self, request: &Outgoing<'_>) -> Result<Link> {
        let url = &request.url;
        let timed_out = |_| {
            let cause = format!("no answer in {} s", CONNECT_TIMEOUT.as_secs());
            unreachable(
                "connect to",
                url,
                io::Error::new(io::ErrorKind::TimedOut, cause),
            )
        };
        let opened = tokio::time::timeout(CONNECT_TIMEOUT, self.open(request)).await;
        let link = opened.map_err(timed_out)??;
        let mut remembered = self.last_answered.lock();
        if remembered.len() >= MAX_ORIGINS_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(origin_of(url).into(), link.destination.peer.may_refer_to());
        Ok(link)
    }

    /// The policy for URLs that the server at `url` supplies.
    pub async fn referral_policy_of(&self, url: &Url) -> Result<AddressPolicy> {
        let now = match self.route(url).await? {
            Route::Direct(addresses) => Peer::Among(addresses).may_refer_to(),
            Route::Through(_, peer) => peer.may_refer_to(),
        };
        let before = self.last_answered.lock().get(origin_of(url)).copied();
        Ok(AddressPolicy::of(before.unwrap_or(now).and(now)))
    }

    /// Where a program with a resolver of its own would find `url`.
    pub async fn locate(&self, url: &Url) -> Result<Peer> {
        require_http(url)?;
        Ok(to_peer(url, dial::resolve(&*self.network, url).await))
    }

    /// Where `request` may go. It dials nothing.
    pub async fn checked_route(&self, request: &HttpRequest) -> Result<Route> {
        self.route(&request.url).await?.narrowed_for(request)
    }

    async fn route(&self, url: &Url) -> Result<Route> {
        require_http(url)?;
        let resolved = dial::resolve(&*self.network, url).await;
        let Some(hop) = self.proxies.proxy_for(url) else {
            return resolved
                .map(Route::Direct)
                .map_err(|cause| unreachable("resolve", url, cause));
        };
        // A proxy cannot connect to this machine, so loopback addresses, and only those, bypass it.
        let addresses = resolved.iter().flatten().copied();
        let here: Vec<_> = addresses.filter(is_this_machine).collect();
        if !here.is_empty() {
            return Ok(Route::Direct(here));
        }
        Ok(Route::Through(hop.clone()?, to_peer(url, resolved)))
    }

    async fn open(&self, request: &Outgoing<'_>) -> Result<Link> {
        let (url, mut forwarder) = (&request.url, None);
        let (stream, peer, proxy_is_public) = match self.checked_route(request).await? {
            Route::Direct(addresses) => {
                let (stream, address) = self.dial(url, &addresses).await?;
                (stream, Peer::Among(vec![address]), false)
            }
            Route::Through(hop, peer) => {
                let (mut stream, is_public) = self.dial_proxy(&hop, request).await?;
                match &peer {
                    _ if url.scheme() == "https" => {
                        let host = url.host_str().unwrap_or_default();
                        hop.tunnel(&mut stream, host, url).await?;
                    }
                    Peer::Among(checked) if needs_checked_address(request) => {
                        hop.tunnel(&mut stream, &tunnel_host(checked), url).await?;
                    }
                    _ => forwarder = Some(hop),
                }
                (stream, peer, is_public)
            }
        };
        let identity = request.identity.clone();
        let (stream, is_http2) = match url.scheme() {
            "https" => {
                let securing =
                    (self.tls).secure(stream, url, identity.as_ref(), request.may_use_http2);
                securing.await?
            }
            _ => (stream, false),
        };
        let destination = Destination {
            is_public: proxy_is_public || peer.may_be_public(),
            peer,
            forwarder,
            identity,
        };
        Ok(Link {
            stream,
            is_http2,
            destination,
        })
    }

    /// Connects to the proxy, and also returns whether it is public and without TLS. The operator
    /// chose it, so the address policy does not apply to it.
    async fn dial_proxy(
        &self,
        hop: &ProxyServer,
        request: &HttpRequest,
    ) -> Result<(Box<dyn ByteStream>, bool)> {
        let of_proxy = |error: Error| {
            let hint = format!("check {} and NO_PROXY", hop.source);
            error
                .context("the proxy")
                .with_hint(Part::for_operator(hint))
        };
        let mut addresses = dial::resolve(&*self.network, &hop.url)
            .await
            .map_err(|cause| of_proxy(unreachable("resolve", &hop.url, cause)))?;
        let is_plain = hop.url.scheme() == "http";
        if is_plain {
            addresses = fit_for_credentials(addresses, request)?;
        }
        let (mut stream, address) = self.dial(&hop.url, &addresses).await.map_err(of_proxy)?;
        if !is_plain {
            let securing = self.tls.secure(stream, &hop.url, None, false);
            (stream, _) = securing.await.map_err(of_proxy)?;
        }
        Ok((stream, is_plain && Zone::of(address) == Zone::Public))
    }

    async fn dial(&self, url: &Url, addresses: &[IpAddr]) -> Result<(Box<dyn ByteStream>, IpAddr)> {
        let port = url.port_or_known_default().unwrap_or_default();
        dial::race(&*self.network, addresses, port)
            .await
            .map_err(|cause| unreachable("connect to", url, cause))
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

fn to_peer(url: &Url, resolved: io::Result<Vec<IpAddr>>) -> Peer {
    resolved.map_or_else(
        |_| Peer::Guessed(Zone::of_name(url.host_str().unwrap_or_default())),
        Peer::Among,
    )
}

fn require_http(url: &Url) -> Result<()> {
    if matches!(url.scheme(), "http" | "https") {
        return Ok(());
    }
    let message = format!("{} is not an HTTP URL", text::display_url(url));
    Err(Error::new(Code::AddressBlocked, message))
}

fn unreachable(doing: &str, url: &Url, cause: io::Error) -> Error {
    let message = format!("cannot {doing} {}: {cause}", text::display_url(url));
    Error::new(Code::Unreachable, message)
        .with_hint("check the URL, the network, and that the server is running")
        .with_source(cause)
}
