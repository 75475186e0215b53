//! From a host to a TCP stream.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;
use url::{Host, Url};

use crate::network::{ByteStream, Network};

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(10);
/// The delay that RFC 8305 recommends.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
const MAX_ATTEMPTS: usize = 8;

/// At least one address. `localhost` is this machine whatever a resolver says, since plain HTTP is
/// allowed there.
pub(super) async fn resolve(network: &dyn Network, url: &Url) -> io::Result<Vec<IpAddr>> {
    let addresses = match url.host() {
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        Some(Host::Domain(name))
            if name.trim_end_matches('.').rsplit('.').next() == Some("localhost") =>
        {
            vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        }
        Some(Host::Domain(name)) => timeout(RESOLVE_TIMEOUT, network.resolve(name)).await??,
        None => Vec::new(),
    };
    if addresses.is_empty() {
        return Err(io::Error::new(io::ErrorKind::NotFound, "it has no address"));
    }
    Ok(addresses)
}

/// Dials in turn, starting the next address when one fails or is slow, and keeps the first to
/// answer. If none does, the error is the first one met.
pub(super) async fn race(
    network: &dyn Network,
    addresses: &[IpAddr],
    port: u16,
) -> io::Result<(Box<dyn ByteStream>, IpAddr)> {
    let attempt = |address| async move {
        let stream = network.dial(SocketAddr::new(address, port)).await?;
        io::Result::Ok((stream, address))
    };
    let mut waiting = alternate_families(addresses).into_iter();
    let mut running = FuturesUnordered::new();
    let mut first_error = None;
    loop {
        running.extend(waiting.next().map(attempt));
        let finished = if waiting.len() == 0 {
            Ok(running.next().await)
        } else {
            timeout(ATTEMPT_DELAY, running.next()).await
        };
        match finished {
            Ok(Some(Ok(won))) => return Ok(won),
            Ok(Some(Err(error))) => first_error = first_error.or(Some(error)),
            Ok(None) => return Err(first_error.unwrap_or_else(|| io::ErrorKind::NotFound.into())),
            Err(_slow) => {}
        }
    }
}

/// Interleaves IPv4 and IPv6 addresses, since a broken route usually affects a whole family.
fn alternate_families(addresses: &[IpAddr]) -> Vec<IpAddr> {
    let preferred = addresses.first().map(IpAddr::is_ipv4);
    let (first, second): (Vec<IpAddr>, Vec<IpAddr>) = addresses
        .iter()
        .partition(|a| Some(a.is_ipv4()) == preferred);
    (0..MAX_ATTEMPTS)
        .flat_map(|turn| [first.get(turn), second.get(turn)])
        .flatten()
        .copied()
        .take(MAX_ATTEMPTS)
        .collect()
}
