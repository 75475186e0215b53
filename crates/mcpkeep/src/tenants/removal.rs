//! Removing a tenant: recorded first, erased second, and forgotten last.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mcpkeep_core::{Code, Error, Result, after, check_label, text};
use mcpkeep_store::{Key, Scan};
use serde::Serialize;

use super::TenantRow;
use crate::Manager;
use crate::agent::AgentRow;
use crate::auth::Account;
use crate::keys::KeyRow;
use crate::log::{Logged, MarkRow, NoticeEntry, erase_events};
use crate::mail::MailRow;
use crate::presence::UsageRow;
use crate::records::{AccountRow, Row, ServerRow, Transaction};
use crate::shared::Shared;

/// How long the process that began a removal has it to itself.
const HEAD_START: Duration = Duration::from_secs(30);
/// How long a caller waits for revocations that go on without it.
const REVOKING_TIMEOUT: Duration = Duration::from_secs(10);
const ROWS_PER_COMMIT: usize = 200;
const REVOKED_AT_ONCE: usize = 8;

/// What [`Manager::remove_tenant`] did.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RemovedTenant {
    /// The tenant that is gone.
    pub name: String,
    /// How many of its grants are not revoked yet, because their provider has not answered. They can
    /// no longer be used, and any running mcpkeep tries again until they are revoked and deleted.
    pub revocations_pending: usize,
}

impl Manager {
    /// Ends a tenant's keys, revokes its grants, and erases its servers, sign-ins and logs.
    ///
    /// If this is interrupted, any running manager finishes it. The name is free again afterwards.
    pub async fn remove_tenant(&self, name: &str) -> Result<RemovedTenant> {
        check_label("tenant", name)?;
        let shared = self.shared();
        let id = record_removal(shared, name).await?;
        erase(shared, name, &id).await?;
        // The change feed would say the same, but a moment after this has returned.
        shared.follow_keys(None).await?;
        for roster in shared.loaded_rosters() {
            if roster.tenant == name {
                roster.follow_all().await?;
            }
        }
        let revoking = shared.tasks.spawn(revoke(shared.clone(), name.to_owned()));
        let _ = tokio::time::timeout(REVOKING_TIMEOUT, revoking).await;
        Ok(RemovedTenant {
            name: name.to_owned(),
            revocations_pending: removed_accounts(shared, name).await?.len(),
        })
    }
}

/// Finishes the removals that another process began and left.
pub(crate) async fn finish_removals(shared: &Shared) -> Result<()> {
    let overdue = Scan::kind(TenantRow::KIND).due_by(shared.now());
    for stored in shared.records.all::<TenantRow>(overdue).await? {
        if let Ok(row) = stored.row {
            erase(shared, &stored.key.tenant, &row.id).await?;
        }
    }
    Ok(())
}

async fn record_removal(shared: &Shared, tenant: &str) -> Result<String> {
    let (key, mut transaction) = (TenantRow::key(tenant), shared.records.transaction());
    loop {
        let Some(stored) = transaction.read::<TenantRow>(&key).await? else {
            let message = format!("there is no tenant `{}`", text::excerpt(tenant, 200));
            return Err(Error::new(Code::UnknownTenant, message)
                .with_hint("`mcpkeep tenant list` shows the tenants that there are"));
        };
        let mut row = stored.row.unwrap_or_else(|_| TenantRow::new(shared));
        row.erase_at.get_or_insert(after(shared.now(), HEAD_START));
        transaction.put(&key, &row)?;
        if transaction.commit().await? {
            return Ok(row.id);
        }
    }
}

/// Each commit depends on the tenant's row, so a slow process cannot erase an heir to the name.
async fn erase(shared: &Shared, tenant: &str, id: &str) -> Result<()> {
    let key = TenantRow::key(tenant);
    let mut transaction = shared.records.transaction();
    loop {
        let row = transaction.read_whole::<TenantRow>(&key).await?;
        if row.is_none_or(|row| row.id != id) {
            return Ok(());
        }
        if !stage_some(shared, &mut transaction, tenant).await? {
            transaction.delete(&key);
        }
        if transaction.commit().await? {
            transaction = shared.records.transaction();
        }
    }
}

/// Stages the next part of the work, most urgent first. False when there is none left.
async fn stage_some(
    shared: &Shared,
    transaction: &mut Transaction<'_>,
    tenant: &str,
) -> Result<bool> {
    let of_tenant = |kind| Scan::kind(kind).tenant(tenant);
    for scan in [KeyRow::of_tenant(tenant), of_tenant(ServerRow::KIND)] {
        if transaction.delete_page(scan, ROWS_PER_COMMIT).await? {
            return Ok(true);
        }
    }
    if void_accounts(shared, transaction, tenant).await? {
        return Ok(true);
    }
    for kind in [
        AgentRow::KIND,
        UsageRow::KIND,
        MailRow::KIND,
        NoticeEntry::KIND,
        MarkRow::KIND,
    ] {
        if (transaction.delete_page(of_tenant(kind), ROWS_PER_COMMIT)).await? {
            return Ok(true);
        }
    }
    erase_events(&shared.records, transaction, tenant, ROWS_PER_COMMIT).await
}

/// What is left of an account holds only its clean-up, and goes when the grant has.
async fn void_accounts(
    shared: &Shared,
    transaction: &mut Transaction<'_>,
    tenant: &str,
) -> Result<bool> {
    let accounts = Scan::kind(AccountRow::KIND).tenant(tenant);
    let mut standing = shared.records.all::<AccountRow>(accounts).await?;
    standing.retain(|stored| !stored.row.as_ref().is_ok_and(|row| row.removed));
    let found_any = !standing.is_empty();
    for stored in standing.into_iter().take(ROWS_PER_COMMIT) {
        transaction.rely_on(&stored);
        let key = stored.key.clone();
        let mut row = AccountRow::or_anew(Some(stored));
        row.remove(shared.now());
        transaction.put(&key, &row)?;
    }
    Ok(found_any)
}

async fn removed_accounts(shared: &Shared, tenant: &str) -> Result<Vec<Key>> {
    let accounts = Scan::kind(AccountRow::KIND).tenant(tenant);
    let mut found = shared.records.all::<AccountRow>(accounts).await?;
    found.retain(|stored| stored.row.as_ref().is_ok_and(|row| row.removed));
    Ok(found.into_iter().map(|stored| stored.key).collect())
}

async fn revoke(shared: Arc<Shared>, tenant: String) {
    let accounts = removed_accounts(&shared, &tenant).await.unwrap_or_default();
    let revoking = stream::iter(accounts)
        .for_each_concurrent(REVOKED_AT_ONCE, |key| revoke_one(shared.clone(), key));
    shared.closing.run_until_cancelled(revoking).await;
}

/// A failure is stored with its account, and tried again from there.
async fn revoke_one(shared: Arc<Shared>, account: Key) {
    if let Err(error) = async { Account::open(&shared, account).await?.clean_up().await }.await {
        tracing::debug!(%error, "a removed tenant's grant is revoked later");
    }
}
