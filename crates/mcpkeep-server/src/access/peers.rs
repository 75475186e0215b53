//! Callers' connections, and which of them to close when there are too many.
//!
//! A connection is busy while it has a request from a caller with a key, and then counts against
//! that tenant. Any other is idle: it waits for a request, or is in the middle of sending one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Default)]
pub(crate) struct Peers {
    open: Mutex<HashMap<u64, (Arc<Peer>, Closer)>>,
    busy: AtomicUsize,
    /// Rises with each connection and request, and so tells which was used last.
    uses: AtomicU64,
}

pub(crate) struct Peer {
    peers: Arc<Peers>,
    id: u64,
    requests: AtomicUsize,
    last_use: AtomicU64,
    /// Stands for the tenant of its last request, and is 0 if it has shown no key.
    tenant: AtomicUsize,
}

/// When a connection is to end.
#[derive(Debug, PartialEq)]
pub(crate) enum Close {
    Now,
    /// At once if it is idle.
    AfterReply,
}

type Closer = oneshot::Sender<Close>;

/// Keeps its connection from being closed for another.
pub(crate) struct Busy(Arc<Peer>);

impl Peers {
    /// Call [`Peer::remove`] once the connection has ended.
    pub fn add(self: &Arc<Self>) -> (Arc<Peer>, oneshot::Receiver<Close>) {
        let id = self.uses.fetch_add(1, Relaxed);
        let peer = Arc::new(Peer {
            peers: self.clone(),
            id,
            requests: AtomicUsize::new(0),
            last_use: AtomicU64::new(id),
            tenant: AtomicUsize::new(0),
        });
        let (close, closing) = oneshot::channel();
        self.open.lock().insert(id, (peer.clone(), close));
        (peer, closing)
    }

    pub fn close_all(&self) {
        for (_, (_, close)) in self.open.lock().drain() {
            let _ = close.send(Close::AfterReply);
        }
    }

    pub fn idle(&self) -> usize {
        let open = self.open.lock().len();
        open.saturating_sub(self.busy.load(Relaxed))
    }

    /// Closes the oldest eighth of the idle connections of whoever has most: a tenant, or the callers
    /// that have shown no key. So a flood leaves everyone else's alone.
    pub fn evict(&self) {
        let (mut open, mut by_tenant) = (self.open.lock(), HashMap::<_, Vec<_>>::new());
        for (peer, _) in (open.values()).filter(|(it, _)| it.requests.load(Relaxed) == 0) {
            let idle = by_tenant.entry(peer.tenant.load(Relaxed)).or_default();
            idle.push((peer.last_use.load(Relaxed), peer.id));
        }
        let mut oldest = by_tenant
            .into_values()
            .max_by_key(Vec::len)
            .unwrap_or_default();
        oldest.sort_unstable();
        oldest.truncate(oldest.len().div_ceil(8));
        for (_, close) in oldest.iter().filter_map(|(_, id)| open.remove(id)) {
            let _ = close.send(Close::Now);
        }
    }
}

impl Peer {
    pub fn begin_request(self: &Arc<Self>, tenant: usize) -> Busy {
        self.tenant.store(tenant, Relaxed);
        if self.requests.fetch_add(1, Relaxed) == 0 {
            self.peers.busy.fetch_add(1, Relaxed);
        }
        Busy(self.clone())
    }

    pub fn remove(&self) {
        self.peers.open.lock().remove(&self.id);
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let (peer, peers) = (&self.0, &self.0.peers);
        let now = peers.uses.fetch_add(1, Relaxed);
        peer.last_use.store(now, Relaxed);
        if peer.requests.fetch_sub(1, Relaxed) == 1 {
            peers.busy.fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(test)]
#[test]
fn a_flood_closes_its_own_oldest_connections_and_never_a_busy_one() {
    let peers = Arc::<Peers>::default();
    let (mut busy, mut kept_alive) = (peers.add(), peers.add());
    let _request = busy.0.begin_request(1);
    drop(kept_alive.0.begin_request(1));
    let flood = Vec::from_iter((0..16).map(|_| peers.add()));
    let of_tenant = Vec::from_iter((0..16).map(|_| peers.add()));
    of_tenant.iter().for_each(|it| drop(it.0.begin_request(2)));

    peers.evict();
    peers.evict();
    let is_closed = |peer: &mut (_, oneshot::Receiver<_>)| peer.1.try_recv() == Ok(Close::Now);
    for mut flood in [flood, of_tenant] {
        assert!(flood[..2].iter_mut().all(is_closed) && !flood[2..].iter_mut().any(is_closed));
    }
    assert!(!is_closed(&mut kept_alive));
    (0..40).for_each(|_| peers.evict());
    assert!(peers.idle() == 0 && !is_closed(&mut busy));
    peers.close_all();
    assert_eq!(busy.1.try_recv(), Ok(Close::AfterReply));
}
