//! The guard's decision for one request: which addresses it may go to, and through which proxy.

use std::net::IpAddr;

use mcpkeep_core::hint::{Action, Part};
use mcpkeep_core::{Code, Error, Result, hint, text};
use url::{Host, Url};

use super::HttpRequest;
use super::address_policy::Peer;
use super::proxy::ProxyServer;
use super::zone::Zone;

pub(super) enum Route {
    Direct(Vec<IpAddr>),
    /// The proxy, and where we find the server.
    Through(ProxyServer, Peer),
}

impl Route {
    /// Keeps what `request` may use, and fails if that is nothing.
    pub fn narrowed_for(self, request: &HttpRequest) -> Result<Self> {
        let HttpRequest {
            url,
            address_policy,
            ..
        } = request;
        match self {
            Self::Direct(addresses) => {
                let mut allowed = addresses.clone();
                allowed.retain(|&address| address_policy.allows(address));
                if allowed.is_empty() {
                    Peer::Among(addresses).check(url, address_policy)?;
                }
                Ok(Self::Direct(fit_for_credentials(allowed, request)?))
            }
            Self::Through(hop, peer) => {
                peer.check(url, address_policy)?;
                if request.must_stay_private() && peer.may_be_public() {
                    return Err(in_the_clear(url));
                }
                if needs_checked_address(request) && matches!(peer, Peer::Guessed(_)) {
                    let message = format!(
                        "only the proxy can resolve {}, so its address cannot be checked",
                        text::display_url(url)
                    );
                    return Err(Error::new(Code::Unreachable, message)
                        .with_hint("check the host's name, and use its https:// URL"));
                }
                Ok(Self::Through(hop, peer))
            }
        }
    }
}

/// A proxy that is given a name resolves it again, and may get another address than we checked.
/// Under HTTPS, a host at that address would lack the name's certificate and be sent no request.
/// Plain HTTP has no such protection, so the proxy must be given the address.
pub(super) fn needs_checked_address(request: &HttpRequest) -> bool {
    let has_name = matches!(request.url.host(), Some(Host::Domain(_)));
    request.url.scheme() == "http" && has_name && !request.address_policy.is_unlimited()
}

/// Those of `addresses` that `request` may be written to without TLS.
pub(super) fn fit_for_credentials(
    mut addresses: Vec<IpAddr>,
    request: &HttpRequest,
) -> Result<Vec<IpAddr>> {
    if request.must_stay_private() {
        addresses.retain(|&address| Zone::of(address) != Zone::Public);
        if addresses.is_empty() {
            return Err(in_the_clear(&request.url));
        }
    }
    Ok(addresses)
}

fn in_the_clear(url: &Url) -> Error {
    let message = format!(
        "credentials for {} would go unencrypted to a public address, so none were sent",
        text::display_url(url)
    );
    let accept = "if it has none and you accept the risk, ";
    let accept = hint![accept, Action::Edit, " with ", Part::field("allow_http")];
    Error::new(Code::AddressBlocked, message)
        .with_hint(hint!["use the server's https:// URL"].or(accept))
}
