//! Listing, configuring and removing tenants. A removal is recorded first, so that any
//! process can finish it, and the tenant's row is deleted last.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpkeep_core::{Code, Error, Result, TenantSettings, after, text};
use mcpkeep_store::{Key, Scan};
use serde::Serialize;

use super::Agents;
use crate::auth::{AccountRow, Accounts, cleanup};
use crate::db::cursor::{self, MarkRow};
use crate::db::log::Logged;
use crate::db::{
    AgentRow, Db, Row, ServerRow, Stored, TenantInfo, TenantRow, Transaction, UsageRow, kinds,
    tenant_settings,
};
use crate::events::calls::CallsRow;
use crate::events::{Actor, Approval, Event, EventKind, NoticeEntry, ServerLogRow};

/// Other processes leave a removal to the one that began it for this long.
const TAKE_OVER_AFTER: Duration = Duration::from_secs(30);
/// How long a caller waits for revocations, which then go on in the background.
const REVOKE_TIMEOUT: Duration = Duration::from_secs(10);
const ROWS_PER_COMMIT: usize = 200;
const REVOKED_AT_ONCE: usize = 8;
const READ_AT_ONCE: usize = 8;

/// What removing a tenant did.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct RemovedTenant {
    /// The tenant that is gone.
    pub name: String,
    /// How many of its grants are not revoked yet, because their provider has not answered. They can
    /// no longer be used, and any running mcpkeep tries again until they are revoked and deleted.
    pub revocations_pending: usize,
}

/// `None` for a damaged row, and for a tenant that is being removed.
pub(crate) async fn info(db: &Db, stored: Stored<TenantRow>) -> Result<Option<TenantInfo>> {
    match stored.row.ok().filter(|row| row.erase_at.is_none()) {
        Some(row) => row.info(db, stored.key.tenant).await.map(Some),
        None => Ok(None),
    }
}

pub(crate) async fn list(db: &Db, after: Option<&str>, limit: usize) -> Result<Vec<TenantInfo>> {
    let (mut found, mut past) = (Vec::new(), TenantRow::key(after.unwrap_or_default()));
    while found.len() < limit {
        let scan = Scan::kind(TenantRow::KIND).after(past);
        let page = db.page(&scan.limit(limit - found.len())).await?;
        let Some(last) = page.last() else { break };
        past = last.key.clone();
        let infos = stream::iter(page).map(|stored| info(db, stored));
        let infos: Vec<_> = infos.buffered(READ_AT_ONCE).try_collect().await?;
        found.extend(infos.into_iter().flatten());
    }
    Ok(found)
}

/// The names of a tenant's agents that have a server.
pub(crate) async fn agent_names(
    db: &Db,
    tenant: &str,
    after: Option<&str>,
    limit: usize,
) -> Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    while names.len() < limit {
        let last = names.last().map(String::as_str).or(after);
        let past = ServerRow::past_agent(tenant, last.unwrap_or_default());
        let next = Scan::kind(ServerRow::KIND).tenant(tenant).after(past);
        let Some(record) = db.store.scan(&next.limit(1)).await?.pop() else {
            break;
        };
        names.push(record.key.agent);
    }
    Ok(names)
}

pub(crate) async fn configure(
    agents: &Agents,
    name: &str,
    change: impl Fn(&mut TenantSettings) -> Result<()> + Sync,
    by: &Actor,
) -> Result<()> {
    let (db, key) = (&agents.services.db, tenant_settings::key(name));
    let storing = db.transact(async |tx| {
        if TenantRow::is_gone(tx, name).await? {
            return Err(unknown(name));
        }
        let before = tx.read_intact::<TenantSettings>(&key).await?;
        let mut settings = before.clone().unwrap_or_default();
        change(&mut settings)?;
        settings.policy.validate()?;
        let message = match (
            before.as_ref().is_some_and(|it| it.suspended),
            settings.suspended,
        ) {
            _ if before.as_ref() == Some(&settings) => return Ok(()),
            (false, true) => "the tenant was suspended",
            (true, false) => "the tenant is no longer suspended",
            _ => "the tenant's policy or limits were set",
        };
        let event = Event::of_tenant(&db.env, EventKind::TenantChanged, name, message);
        event.done_by(by).write(tx)?;
        tx.put(&key, &settings)
    });
    storing.await?;
    agents.reload_tenant(name).await
}

fn unknown(name: &str) -> Error {
    let message = format!("there is no tenant `{}`", text::excerpt(name, 200));
    Error::new(Code::UnknownTenant, message).with_hint("list the tenants to see their names")
}

pub(crate) async fn remove(agents: &Agents, name: &str, by: &Actor) -> Result<RemovedTenant> {
    let (db, key) = (&agents.services.db, TenantRow::key(name));
    let recording = db.transact(async |tx| {
        let stored = tx.read::<TenantRow>(&key).await?;
        let stored = stored.ok_or_else(|| unknown(name))?;
        let mut row = stored.row.unwrap_or_else(|_| TenantRow::new(&db.env));
        if row.erase_at.is_none() {
            row.erase_at = Some(after(db.env.now(), TAKE_OVER_AFTER));
            // The tenant's own events are erased, so this one is the store's.
            let message = format!("the tenant `{}` was removed", text::excerpt(name, 200));
            let mut event = Event::of_tenant(&db.env, EventKind::TenantRemoved, "", &message);
            event.removed_tenant = Some(name.to_owned());
            event.done_by(by).write(tx)?;
        }
        tx.put(&key, &row).map(|()| row.id)
    });
    erase(db, name, &recording.await?).await?;
    // So that its keys and servers no longer work in this process when this returns.
    db.feed.catch_up(&*db.store).await;
    let revoking = revoke_all(
        agents.services.accounts.clone(),
        db.clone(),
        name.to_owned(),
    );
    let _ = tokio::time::timeout(REVOKE_TIMEOUT, db.env.spawn_until_closed(revoking)).await;
    Ok(RemovedTenant {
        name: name.to_owned(),
        revocations_pending: removed_accounts(db, name).await?.len(),
    })
}

/// Finishes the removals that another process began and did not finish.
pub(crate) async fn finish_removals(db: &Db) -> Result<()> {
    let overdue = Scan::kind(TenantRow::KIND).due_by(db.env.now());
    for stored in db.all::<TenantRow>(overdue).await? {
        if let Ok(row) = stored.row {
            erase(db, &stored.key.tenant, &row.id).await?;
        }
    }
    Ok(())
}

/// Each commit depends on the tenant's row, so a slow process cannot erase a new tenant of that name.
async fn erase(db: &Db, tenant: &str, id: &str) -> Result<()> {
    let key = TenantRow::key(tenant);
    loop {
        let erasing = db.transact(async |tx| {
            let is_there = tx
                .read_intact::<TenantRow>(&key)
                .await?
                .is_some_and(|row| row.id == id);
            if is_there && !erase_some(tx, tenant).await? {
                tx.delete(&key);
            }
            Ok(is_there)
        });
        if !erasing.await? {
            return Ok(());
        }
    }
}

/// Does the next part of the work, most urgent first. False when there is none left.
async fn erase_some(tx: &mut Transaction, tenant: &str) -> Result<bool> {
    let of_tenant = |kind| Scan::kind(kind).tenant(tenant);
    let keys = Scan::kind(kinds::API_KEY).tagged(kinds::tenant_tag(tenant));
    for scan in [keys, of_tenant(ServerRow::KIND)] {
        if tx.delete_page(scan, ROWS_PER_COMMIT).await? {
            return Ok(true);
        }
    }
    if remove_accounts(tx, tenant).await? {
        return Ok(true);
    }
    for kind in [
        AgentRow::KIND,
        UsageRow::KIND,
        kinds::MESSAGE,
        NoticeEntry::KIND,
        ServerLogRow::KIND,
        Approval::KIND,
        TenantSettings::KIND,
    ] {
        if tx.delete_page(of_tenant(kind), ROWS_PER_COMMIT).await? {
            return Ok(true);
        }
    }
    Ok(tx
        .delete_page(CallsRow::scan(Some(tenant)), ROWS_PER_COMMIT)
        .await?
        || cursor::erase::<Event>(tx, tenant, ROWS_PER_COMMIT).await?
        || tx
            .delete_page(of_tenant(MarkRow::KIND), ROWS_PER_COMMIT)
            .await?)
}

/// Voids some of the tenant's grants. What is left of each account goes once its grant is revoked.
async fn remove_accounts(tx: &mut Transaction, tenant: &str) -> Result<bool> {
    let mut accounts = accounts_of(&tx.db, tenant).await?;
    accounts.retain(|stored| !is_removed(stored));
    let found_any = !accounts.is_empty();
    for stored in accounts.into_iter().take(ROWS_PER_COMMIT) {
        tx.depend_on(&stored);
        let key = stored.key.clone();
        let mut row = AccountRow::or_new(Some(stored));
        row.remove(tx.db.env.now());
        tx.put(&key, &row)?;
    }
    Ok(found_any)
}

async fn accounts_of(db: &Db, tenant: &str) -> Result<Vec<Stored<AccountRow>>> {
    db.all(Scan::kind(AccountRow::KIND).tenant(tenant)).await
}

fn is_removed(stored: &Stored<AccountRow>) -> bool {
    stored.row.as_ref().is_ok_and(|row| row.removed)
}

async fn removed_accounts(db: &Db, tenant: &str) -> Result<Vec<Key>> {
    let accounts = accounts_of(db, tenant).await?.into_iter();
    Ok(accounts
        .filter(is_removed)
        .map(|stored| stored.key)
        .collect())
}

/// A failure is stored with its account, and retried in the background.
async fn revoke_all(accounts: Arc<Accounts>, db: Db, tenant: String) {
    let revoke = |key| {
        let accounts = accounts.clone();
        async move {
            if let Err(error) = async { cleanup::clean_up(&*accounts.open(key).await?).await }.await
            {
                tracing::debug!(%error, "a removed tenant's grant is revoked later");
            }
        }
    };
    let keys = removed_accounts(&db, &tenant).await.unwrap_or_default();
    stream::iter(keys)
        .for_each_concurrent(REVOKED_AT_ONCE, revoke)
        .await;
}
