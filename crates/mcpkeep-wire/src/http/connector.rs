//! From a URL to a stream that the guard has passed, by way of any proxy and TLS.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, text};
use parking_lot::Mutex;
use url::Url;

use super::connection::origin_of;
use super::proxy::{Hop, Proxies};
use super::reach::{Peer, Zones};
use super::tls::Tls;
use super::zone::Zone;
use super::{HttpOptions, Reach, dial};
use crate::network::{ByteStream, Network};

const CONNECT_DEADLINE: Duration = Duration::from_secs(20);
const MOST_ORIGINS_REMEMBERED: usize = 4096;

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
}

enum Route {
    Direct(Vec<IpAddr>),
    Through(Hop, Peer),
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

    pub async fn connect(&self, url: &Url, reach: &Reach) -> Result<Link> {
        let link = tokio::time::timeout(CONNECT_DEADLINE, self.open(url, reach))
            .await
            .map_err(|_| {
                unreachable(
                    "connect to",
                    url,
                    &format!("no answer in {} s", CONNECT_DEADLINE.as_secs()),
                )
            })??;
        let mut remembered = self.last_answered.lock();
        if remembered.len() >= MOST_ORIGINS_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(origin_of(url).into(), link.peer.may_steer_to());
        Ok(link)
    }

    /// What the server at `url` may steer to.
    pub async fn steering(&self, url: &Url) -> Result<Reach> {
        let now = match self.route(url).await? {
            Route::Direct(addresses) => Peer::Among(addresses).may_steer_to(),
            Route::Through(_, peer) => peer.may_steer_to(),
        };
        let before = self.last_answered.lock().get(origin_of(url)).copied();
        Ok(Reach::of(before.map_or(now, |before| before.and(now))))
    }

    /// Where a program with a resolver of its own would find `url`.
    pub async fn locate(&self, url: &Url) -> Result<Peer> {
        require_http(url)?;
        Ok(as_others_see(url, dial::resolve(&*self.network, url).await))
    }

    async fn route(&self, url: &Url) -> Result<Route> {
        require_http(url)?;
        let resolved = dial::resolve(&*self.network, url).await;
        let is_here = resolved
            .iter()
            .flatten()
            .any(|&address| Zone::of(address) == Zone::Loopback);
        let hop = if is_here {
            None
        } else {
            self.proxies.hop_for(url)?
        };
        match hop {
            Some(hop) => Ok(Route::Through(hop, as_others_see(url, resolved))),
            None => resolved
                .map(Route::Direct)
                .map_err(|cause| unreachable("resolve", url, &cause)),
        }
    }

    async fn open(&self, url: &Url, reach: &Reach) -> Result<Link> {
        match self.route(url).await? {
            Route::Direct(addresses) => {
                let allowed: Vec<_> = addresses
                    .iter()
                    .copied()
                    .filter(|&address| reach.allows(address))
                    .collect();
                if allowed.is_empty() {
                    Peer::Among(addresses).check(url, reach)?;
                }
                let (stream, address) = self.dial(url, &allowed).await?;
                Ok(Link {
                    stream,
                    peer: Peer::Among(vec![address]),
                    forwarder: None,
                })
            }
            Route::Through(hop, peer) => {
                peer.check(url, reach)?;
                let mut stream = self.dial_proxy(&hop.url).await.map_err(|error| {
                    error
                        .context("the proxy")
                        .with_hint("check HTTPS_PROXY, HTTP_PROXY and NO_PROXY")
                })?;
                if url.scheme() == "http" {
                    return Ok(Link {
                        stream,
                        peer,
                        forwarder: Some(hop),
                    });
                }
                hop.tunnel(&mut stream, url).await?;
                Ok(Link {
                    stream: self.tls.secure(stream, url).await?,
                    peer,
                    forwarder: None,
                })
            }
        }
    }

    /// The operator chose the proxy, so the guard does not apply to its own address.
    async fn dial_proxy(&self, url: &Url) -> Result<Box<dyn ByteStream>> {
        let addresses = dial::resolve(&*self.network, url)
            .await
            .map_err(|cause| unreachable("resolve", url, &cause))?;
        Ok(self.dial(url, &addresses).await?.0)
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
