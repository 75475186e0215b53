//! A network with no sockets.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use mcpkeep_wire::{ByteStream, Network};
use parking_lot::Mutex;
use url::{Host, Url};

use crate::{Intercept, Site};

/// A resolver and a set of addresses that a test scripts. Clones are handles to the same network.
///
/// An unknown name does not resolve, and an address where nothing is mounted refuses. A site
/// whose origin is `https` speaks TLS, under [`root_certificate_pem`](crate::root_certificate_pem).
#[derive(Clone, Default)]
pub struct MemoryNetwork(Arc<Mutex<World>>);

type Acceptor = Arc<dyn Fn(Box<dyn ByteStream>) -> bool + Send + Sync>;

#[derive(Default)]
struct World {
    /// For each name, its next answers; the last one stays.
    names: HashMap<String, VecDeque<Vec<IpAddr>>>,
    mounts: HashMap<SocketAddr, Acceptor>,
    faults: Vec<(SocketAddr, Fault, Intercept)>,
    resolved: Vec<String>,
    dialled: Vec<SocketAddr>,
}

#[derive(Clone, Copy)]
enum Fault {
    Hold,
    Refuse,
}

impl fmt::Debug for MemoryNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryNetwork").finish_non_exhaustive()
    }
}

impl MemoryNetwork {
    /// An empty network, ready to be injected.
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// Puts a site where its origin says, and gives that address. A name that is not yet known
    /// gets an address of its own: loopback for `localhost`, else one that counts as public.
    pub fn mount(&self, site: &Site) -> SocketAddr {
        let origin = Url::parse(site.origin()).expect("a valid origin");
        let ip = match origin.host().expect("an origin with a host") {
            Host::Ipv4(ip) => ip.into(),
            Host::Ipv6(ip) => ip.into(),
            Host::Domain(name) => self.address_of(name),
        };
        let address = (ip, origin.port_or_known_default().expect("a port")).into();
        self.mount_at(address, site);
        address
    }

    fn address_of(&self, name: &str) -> IpAddr {
        let mut world = self.0.lock();
        let unused = match name {
            "localhost" => Ipv4Addr::LOCALHOST,
            _ => Ipv4Addr::from_bits(0x0B00_0001 + world.names.len() as u32),
        };
        let answers = world.names.entry(name.to_owned());
        answers.or_insert_with(|| [vec![unused.into()]].into())[0][0]
    }

    /// Puts a site at any address, whatever it calls itself.
    pub fn mount_at(&self, address: SocketAddr, site: &Site) {
        let site = site.clone();
        self.mount_with(address, move |connection| {
            site.serve_http(connection);
            site.core.uptime().is_some()
        });
    }

    /// Hands each connection to `address` to `accept`, which says whether it takes it.
    pub fn mount_with(
        &self,
        address: SocketAddr,
        accept: impl Fn(Box<dyn ByteStream>) -> bool + Send + Sync + 'static,
    ) {
        self.0.lock().mounts.insert(address, Arc::new(accept));
    }

    /// Resolves `name` to these addresses from now on; with none, it does not resolve.
    pub fn set_name(&self, name: &str, addresses: &[&str]) {
        self.set_answers(name, &[addresses]);
    }

    /// Gives these answers for `name` in turn, and then the last one for ever.
    pub fn set_answers(&self, name: &str, answers: &[&[&str]]) {
        let parse = |address: &&str| address.parse().expect("an IP address");
        let answers = answers.iter().map(|all| all.iter().map(parse).collect());
        let mut world = self.0.lock();
        world.names.insert(name.to_owned(), answers.collect());
    }

    /// Makes dials to `address` hang until released.
    pub fn hold(&self, address: SocketAddr) -> Intercept {
        self.add_fault(address, Fault::Hold)
    }

    /// Refuses dials to `address` until released. Open connections are not disturbed.
    pub fn refuse(&self, address: SocketAddr) -> Intercept {
        self.add_fault(address, Fault::Refuse)
    }

    fn add_fault(&self, address: SocketAddr, fault: Fault) -> Intercept {
        let handle = Intercept::default();
        self.0.lock().faults.push((address, fault, handle.clone()));
        handle
    }

    /// Every name that was looked up, oldest first.
    pub fn resolved(&self) -> Vec<String> {
        self.0.lock().resolved.clone()
    }

    /// Every address that was dialled, whatever came of it, oldest first.
    pub fn dialled(&self) -> Vec<SocketAddr> {
        self.0.lock().dialled.clone()
    }
}

#[async_trait]
impl Network for MemoryNetwork {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        let mut world = self.0.lock();
        world.resolved.push(host.to_owned());
        let answer = world.names.get_mut(host).and_then(|answers| {
            if answers.len() > 1 {
                answers.pop_front()
            } else {
                answers.front().cloned()
            }
        });
        let answer = answer.filter(|addresses| !addresses.is_empty());
        answer.ok_or_else(|| io::Error::other("no such host"))
    }

    async fn dial(&self, address: SocketAddr) -> io::Result<Box<dyn ByteStream>> {
        let refused = || io::Error::from(io::ErrorKind::ConnectionRefused);
        let fault = {
            let mut world = self.0.lock();
            world.dialled.push(address);
            world.faults.retain(|(.., handle)| !handle.is_released());
            world.faults.iter().find(|(at, ..)| *at == address).cloned()
        };
        if let Some((_, fault, handle)) = fault {
            handle.hit();
            match fault {
                Fault::Hold => handle.released().await,
                Fault::Refuse => return Err(refused()),
            }
        }
        let accept = self.0.lock().mounts.get(&address).cloned();
        let (ours, theirs) = tokio::io::duplex(64 * 1024);
        if accept.is_some_and(|accept| accept(Box::new(theirs))) {
            Ok(Box::new(ours))
        } else {
            Err(refused())
        }
    }
}
