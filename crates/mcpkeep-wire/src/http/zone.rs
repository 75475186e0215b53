//! How private an address is.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// Cloud metadata services that are not in a link-local range, and need the same protection.
const METADATA_SERVICES: [IpAddr; 5] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

const PRIVATE_SUFFIXES: [&str; 6] = [
    ".home.arpa",
    ".internal",
    ".lan",
    ".local",
    ".localdomain",
    ".svc",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "kebab-case")]
pub(super) enum Zone {
    Public,
    /// Everything that the internet does not route and that is not named below.
    Private,
    /// Includes the unspecified address, which leads to this machine when dialled.
    Loopback,
    LinkLocal,
}

impl Zone {
    pub fn of(address: IpAddr) -> Self {
        match unwrapped(address) {
            address if METADATA_SERVICES.contains(&address) => Self::LinkLocal,
            IpAddr::V4(address) => match address.octets() {
                [127, ..] | [0, 0, 0, 0] => Self::Loopback,
                [169, 254, ..] => Self::LinkLocal,
                [0 | 10 | 224.., ..]
                | [100, 64..=127, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..] => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(address) => match address.segments() {
                [0, 0, 0, 0, 0, 0, 0, 0 | 1] => Self::Loopback,
                [0xfe80..=0xfebf, ..] => Self::LinkLocal,
                // Teredo, which can tunnel to any IPv4 address.
                [0x2001, 0, ..] => Self::Private,
                [0x2000..=0x3fff, ..] => Self::Public,
                _ => Self::Private,
            },
        }
    }

    /// A guess, for a name that cannot be resolved here.
    pub fn of_name(name: &str) -> Self {
        let name = name.trim_end_matches('.');
        if !name.contains('.') || PRIVATE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) {
            Self::Private
        } else {
            Self::Public
        }
    }
}

/// Whether a URL's host is likely on the internet, judged without resolving it.
pub fn looks_public(url: &Url) -> bool {
    let zone = match url.host() {
        Some(Host::Ipv4(address)) => Zone::of(address.into()),
        Some(Host::Ipv6(address)) => Zone::of(address.into()),
        Some(Host::Domain(name)) if !name.ends_with(".localhost") => Zone::of_name(name),
        _ => Zone::Loopback,
    };
    zone == Zone::Public
}

/// The IPv4 address inside a mapped, compatible, translated, NAT64 or 6to4 address.
pub(super) fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(outer) = address else {
        return address;
    };
    match outer.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0 | 1] => address,
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0, 0, 0, 0, 0xffff, 0, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}
