//! An account's background work: expiring sign-ins, exchanging stored codes, and revoking and
//! deleting void grants. Any process does it, so none of it depends on the one that began it.

use std::time::Duration;

use mcpkeep_core::{Backoff, Code, Result, after, until};
use mcpkeep_oauth::{self as oauth, TokenErrorKind, TokenKind};

use super::grant::{Grant, GrantStore, changed_meanwhile};
use super::row::Cleanup;
use super::{Account, AccountRow, Auth, code_exchange};
use crate::db::LeaseGuard;

const CLEANUP_BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(3600));
/// If the issuer has been down this long, the grant is deleted without being revoked.
const GIVE_UP_REVOKING: Duration = Duration::from_secs(30 * 24 * 3600);

/// Does whatever is due, unless this process is doing it already.
pub(crate) async fn do_due_work(account: &Account) -> Result<()> {
    let Ok(_working) = account.doing_due_work.try_lock() else {
        return Ok(());
    };
    let now = account.env().now();
    let expire = |row: &mut AccountRow| {
        row.expire_sign_ins(now);
        if row.kept_until.is_some_and(|end| end <= now) {
            row.remove(now);
        }
        Ok(())
    };
    account.update(expire).await?;
    let row = account.row()?;
    for sign_in in row
        .sign_ins
        .iter()
        .filter(|sign_in| sign_in.has_overdue_code(now))
    {
        if let Err(error) = code_exchange::resume(account, &sign_in.id).await {
            tracing::warn!(%error, "a sign-in was not finished");
        }
    }
    if row
        .cleanup
        .as_ref()
        .is_some_and(|cleanup| cleanup.due_at <= now)
    {
        let cleaning = account.env().closing.run_until_cancelled(clean_up(account));
        cleaning.await.transpose()?;
    }
    Ok(())
}

/// Revokes and deletes a void grant. After a failure, the time of the next try is stored.
pub(crate) async fn clean_up(account: &Account) -> Result<()> {
    let lease = account.lease_grant().await?;
    let Ok(row) = account.row() else {
        return Ok(());
    };
    let Some(cleanup) = &row.cleanup else {
        return Ok(());
    };
    let outcome = delete_void_grant(account, &lease, row.generation, cleanup).await;
    let recorded = account.update(|current| {
        let wait = CLEANUP_BACKOFF.wait(cleanup.failures, account.env().random_number());
        let retry = Cleanup {
            due_at: after(account.env().now(), wait),
            failures: cleanup.failures + 1,
            ..*cleanup
        };
        // The account may have been removed and made again.
        let is_same = |due: &Cleanup| due.since == cleanup.since;
        if current.generation == row.generation && current.cleanup.as_ref().is_some_and(is_same) {
            current.cleanup = outcome.is_err().then_some(retry);
        }
        Ok(())
    });
    match recorded.await {
        Err(error) if error.code() != Code::UnknownServer => Err(error),
        _ => outcome,
    }
}

async fn delete_void_grant(
    account: &Account,
    lease: &LeaseGuard,
    generation: u64,
    cleanup: &Cleanup,
) -> Result<()> {
    let Auth::Provider(provider) = account.auth().await? else {
        return Ok(());
    };
    let grant_store = GrantStore(provider);
    let loaded = grant_store.load_or_clear().await?;
    let Some((grant, version)) = loaded.filter(|(grant, _)| grant.generation != generation) else {
        return Ok(());
    };
    // If this process was suspended, `generation` is stale, and this may be a new sign-in's grant.
    if !lease.confirm().await? {
        return Err(changed_meanwhile());
    }
    if cleanup.revoke && until(cleanup.since, account.env().now()) < GIVE_UP_REVOKING {
        revoke(account, &grant).await?;
    }
    let is_deleted = grant_store.delete(version).await?;
    is_deleted.then_some(()).ok_or_else(changed_meanwhile)
}

/// Revokes and deletes a grant that was issued after a logout or removal.
pub(super) async fn discard(
    account: &Account,
    grant_store: &GrantStore,
    grant: &Grant,
) -> Result<()> {
    let saved = grant_store.load().await?;
    let saved = saved.filter(|(saved, _)| saved.id == grant.id);
    // Another process may have refreshed the saved one.
    let newest = saved.as_ref().map_or(grant, |(saved, _)| saved);
    if let Err(error) = revoke(account, newest).await {
        if saved.is_some() && retry_in_background(account, grant).await? {
            return Ok(());
        }
        tracing::warn!(%error, "a grant that came too late is forgotten, but not revoked");
    }
    if let Some((_, version)) = saved {
        grant_store.delete(version).await?;
    }
    Ok(())
}

/// False if the account is gone, or if its clean-up would not see this grant as void.
async fn retry_in_background(account: &Account, grant: &Grant) -> Result<bool> {
    let scheduled = account.update(|row| {
        let is_void = row.generation != grant.generation;
        if is_void {
            row.schedule_cleanup(true, account.env().now());
        }
        Ok(is_void)
    });
    match scheduled.await {
        Err(error) if error.code() == Code::UnknownServer => Ok(false),
        scheduled => scheduled,
    }
}

/// Fails only on a temporary failure, since a refusal would only be repeated.
async fn revoke(account: &Account, grant: &Grant) -> Result<()> {
    let Some(origin) = &grant.origin else {
        return Ok(());
    };
    let refresh = grant
        .refresh
        .iter()
        .map(|token| (token, TokenKind::Refresh));
    for (token, kind) in refresh
        .chain([(&*grant.access, TokenKind::Access)])
        .collect::<Vec<_>>()
    {
        match oauth::revoke(&account.accounts.oauth, origin.token_client(), token, kind).await {
            Err(failure) if failure.kind == TokenErrorKind::Transient => return Err(failure.error),
            Err(failure) => {
                tracing::debug!(error = %failure.error, "the issuer would not revoke a token")
            }
            Ok(()) => {}
        }
    }
    Ok(())
}
