//! Batches and requests about leases, as jobs of a [`Queue`].

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::Result;

use super::queue::Queue;
use crate::{Batch, Lease, Write};

/// The greatest weight of the writes that share a transaction. It takes some tens of milliseconds.
pub(crate) const GROUP_WEIGHT: usize = 256;
/// This many bytes take about as long to write as one more record.
const BYTES_PER_WEIGHT: usize = 8 << 10;

/// The tenant whose turn a batch takes, and the batch's weight.
pub(crate) fn tenant_and_weight(batch: &Batch) -> (String, usize) {
    let (mut tenant, mut bytes) = (None, 0);
    for write in batch.writes() {
        let (Write::Put { key, .. }
        | Write::Delete { key, .. }
        | Write::Check { key, .. }
        | Write::DeleteIfUntagged { key, .. }) = write;
        tenant = tenant.or(Some(&key.tenant).filter(|tenant| !tenant.is_empty()));
        if let Write::Put { value, .. } = write {
            bytes += value.body.len() + value.secret.as_ref().map_or(0, Vec::len);
        }
    }
    let weight = 1 + batch.writes().len() + bytes / BYTES_PER_WEIGHT;
    (tenant.cloned().unwrap_or_default(), weight)
}

/// It is answered with the lease's fencing number, or with `None` if the lease is not the sender's.
pub(crate) struct LeaseRequest {
    pub action: LeaseAction,
    /// A lease that is being acquired has no fencing number yet.
    pub lease: Lease,
    pub ttl: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LeaseAction {
    Acquire,
    Renew,
    Release,
}

impl<J: From<LeaseRequest> + Send + 'static> Queue<J, Option<u64>> {
    pub(crate) async fn acquire(
        self: &Arc<Self>,
        name: &str,
        owner: &str,
        ttl: Duration,
    ) -> Result<Option<Lease>> {
        let lease = Lease {
            name: name.to_owned(),
            owner: owner.to_owned(),
            fence: 0,
        };
        let fence = self.request(LeaseAction::Acquire, &lease, ttl).await?;
        Ok(fence.map(|fence| Lease { fence, ..lease }))
    }

    pub(crate) async fn renew(self: &Arc<Self>, lease: &Lease, ttl: Duration) -> Result<bool> {
        Ok(self
            .request(LeaseAction::Renew, lease, ttl)
            .await?
            .is_some())
    }

    pub(crate) async fn release(self: &Arc<Self>, lease: &Lease) -> Result<()> {
        let releasing = self.request(LeaseAction::Release, lease, Duration::ZERO);
        releasing.await.map(drop)
    }

    async fn request(
        self: &Arc<Self>,
        action: LeaseAction,
        lease: &Lease,
        ttl: Duration,
    ) -> Result<Option<u64>> {
        // An account's leases are named `purpose/account/tenant`.
        let tenant = lease.name.splitn(3, '/').nth(2).unwrap_or_default();
        let lease = lease.clone();
        let request = LeaseRequest { action, lease, ttl };
        self.submit(tenant, 1, request.into()).await
    }
}
