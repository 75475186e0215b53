//! The address guard's rule: which addresses a request may go to.

use std::net::IpAddr;

use ipnet::IpNet;
use mcpkeep_core::{Code, Error, Result, text};
use serde::{Deserialize, Serialize};
use url::Url;

use super::zone::{Zone, unwrapped};

/// A set of addresses. Public ones are always in it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AddressPolicy {
    zones: Zones,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ranges: Vec<Range>,
    /// Only a server's own spec may allow this, so it is neither stored nor inherited by URLs that
    /// the server supplies.
    #[serde(skip)]
    allow_http: bool,
}

impl AddressPolicy {
    /// Every address: for a spec whose author is trusted.
    pub fn any() -> Self {
        Self::of(Zones::ALL)
    }

    /// Only what the internet routes.
    pub fn public() -> Self {
        Self::of(Zones::PUBLIC)
    }

    /// Public addresses and these ranges. A range opens link-local addresses, where cloud metadata
    /// services live, only if it holds nothing else.
    pub fn public_and(ranges: &[IpNet]) -> Self {
        let range = |net: &IpNet| {
            let link_local = [net.network(), net.broadcast()].map(Zone::of) == [Zone::LinkLocal; 2];
            Range {
                net: net.trunc(),
                zones: Zones {
                    link_local,
                    ..Zones::ALL
                },
            }
        };
        Self::normalized(Zones::PUBLIC, ranges.iter().map(range).collect())
    }

    /// Public, private and loopback addresses.
    pub fn all_but_link_local() -> Self {
        Self::of(Zones::referable_from(Zone::Loopback))
    }

    /// Sets whether credentials may go to a public address over plain HTTP. By default they may not.
    #[must_use]
    pub fn allow_http(self, allow_http: bool) -> Self {
        Self { allow_http, ..self }
    }

    /// The addresses that are in both.
    #[must_use]
    pub fn within(&self, other: &Self) -> Self {
        let mut ranges = Vec::new();
        for ours in &self.ranges {
            ranges.push(ours.limited_to(other.zones));
            let overlaps = other.ranges.iter().filter_map(|range| ours.overlap(range));
            ranges.extend(overlaps);
        }
        ranges.extend(other.ranges.iter().map(|r| r.limited_to(self.zones)));
        Self::normalized(self.zones.and(other.zones), ranges)
    }

    /// Whether a request may go to this address.
    pub fn allows(&self, address: IpAddr) -> bool {
        let zone = Zone::of(address);
        self.zones.has(zone)
            || self.ranges.iter().any(|Range { net, zones }| {
                zones.has(zone) && (net.contains(&address) || net.contains(&unwrapped(address)))
            })
    }

    pub(super) fn allows_http(&self) -> bool {
        self.allow_http
    }

    pub(super) fn is_unlimited(&self) -> bool {
        self.zones == Zones::ALL
    }

    pub(super) fn of(zones: Zones) -> Self {
        Self::normalized(zones, Vec::new())
    }

    /// Drops the ranges that add nothing and orders the rest, so that equal rules compare equal.
    fn normalized(zones: Zones, mut ranges: Vec<Range>) -> Self {
        ranges.retain(|range| range.zones.and(zones) != range.zones);
        ranges.sort();
        ranges.dedup();
        Self {
            zones,
            ranges,
            allow_http: false,
        }
    }
}

/// Where a connection leads, as far as we can tell.
#[derive(Debug, Clone)]
pub(super) enum Peer {
    /// One of these addresses. There is at least one.
    Among(Vec<IpAddr>),
    /// A name that only a proxy or a browser can resolve.
    Guessed(Zone),
}

impl Peer {
    /// The zone of the first of the peer's addresses that the policy blocks, if any.
    pub fn blocked_zone(&self, address_policy: &AddressPolicy) -> Option<Zone> {
        match self {
            Self::Among(all) => all
                .iter()
                .copied()
                .find(|&a| !address_policy.allows(a))
                .map(Zone::of),
            Self::Guessed(zone) => (!address_policy.zones.has(*zone)).then_some(*zone),
        }
    }

    pub fn may_be_public(&self) -> bool {
        match self {
            Self::Among(all) => all.iter().any(|&address| Zone::of(address) == Zone::Public),
            Self::Guessed(zone) => *zone == Zone::Public,
        }
    }

    /// Fails if the policy blocks the peer. The error omits the address, which would reveal the
    /// private network to the caller.
    pub fn check(&self, url: &Url, address_policy: &AddressPolicy) -> Result<()> {
        let Some(zone) = self.blocked_zone(address_policy) else {
            return Ok(());
        };
        let message = format!(
            "{} is at a {zone} address, which this server may not use",
            text::display_url(url)
        );
        Err(Error::new(Code::AddressBlocked, message).with_hint(
            "a server's own URL may be private only if its spec is trusted or the operator allows \
             the range, and a URL that it supplies may be no more private than its own",
        ))
    }

    /// The zones that a server at this peer may refer us to. Its least private address decides.
    pub fn may_refer_to(&self) -> Zones {
        match self {
            Self::Among(all) => all
                .iter()
                .map(|&a| Zones::referable_from(Zone::of(a)))
                .fold(Zones::ALL, Zones::and),
            Self::Guessed(zone) => Zones::referable_from(*zone),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Zones {
    private: bool,
    loopback: bool,
    link_local: bool,
}

impl Zones {
    const PUBLIC: Self = Self {
        private: false,
        loopback: false,
        link_local: false,
    };
    const ALL: Self = Self {
        private: true,
        loopback: true,
        link_local: true,
    };

    fn referable_from(zone: Zone) -> Self {
        Self {
            private: zone != Zone::Public,
            loopback: zone == Zone::Loopback,
            link_local: zone == Zone::LinkLocal,
        }
    }

    fn has(self, zone: Zone) -> bool {
        match zone {
            Zone::Public => true,
            Zone::Private => self.private,
            Zone::Loopback => self.loopback,
            Zone::LinkLocal => self.link_local,
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            private: self.private && other.private,
            loopback: self.loopback && other.loopback,
            link_local: self.link_local && other.link_local,
        }
    }
}

/// The addresses of a network that are in some zones.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Range {
    net: IpNet,
    zones: Zones,
}

impl Range {
    fn limited_to(&self, zones: Zones) -> Self {
        Self {
            net: self.net,
            zones: self.zones.and(zones),
        }
    }

    /// Two networks are either apart or one inside the other.
    fn overlap(&self, other: &Self) -> Option<Self> {
        if self.net.contains(&other.net) {
            Some(other.limited_to(self.zones))
        } else {
            other
                .net
                .contains(&self.net)
                .then(|| self.limited_to(other.zones))
        }
    }
}
