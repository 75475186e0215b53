//! An account's background work: expiring sign-ins, exchanging stored codes, and revoking and
//! deleting void grants. Any process does it, so none of it depends on the one that began it.

use std::time::Duration;

use mcpkeep_core::{Backoff, Code, Result, after, until};
use mcpkeep_oauth::{self as oauth, TokenErrorKind, TokenKind};

use super::grant::{Grant, GrantStore, changed_meanwhile};
use super::limits::origin_of;
use super::row::Cleanup;
use super::{Account, AccountRow, Auth, code_exchange};
use crate::db::LeaseGuard;
use crate::env::{FairLimit, Permit, closed};

const CLEANUP_BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(3600));
/// If the issuer has been down this long, the grant is deleted without being revoked.
const GIVE_UP_REVOKING: Duration = Duration::from_secs(30 * 24 * 3600);

/// Does whatever is due, except what another process is doing. The steps are boxed, since thousands
/// of accounts may be waiting for their turn.
pub(crate) async fn do_due_work(account: &Account) -> Result<()> {
    let limits = &account.accounts.limits;
    let store_turn = turn(account, &limits.store_work, "").await?;
    Box::pin(account.reload()).await?;
    let now = account.env().now();
    let row = account.row()?;
    // A clean-up alone needs no write first.
    if !row.sign_ins.is_empty() || row.kept_until.is_some() {
        Box::pin(expire(account)).await?;
    }
    let row = account.row()?;
    let is_cleanup_due = row.cleanup.as_ref().is_some_and(|it| it.due_at <= now);
    let provider = match is_cleanup_due {
        true => Some(Box::pin(provider_of(account)).await),
        false => None,
    };
    drop(store_turn);

    for sign_in in row.sign_ins.iter().filter(|it| it.has_overdue_code(now)) {
        let _turn = turn(
            account,
            &limits.provider_work,
            &origin_of(&sign_in.provider),
        )
        .await?;
        if let Err(error) = Box::pin(code_exchange::resume(account, &sign_in.id)).await {
            tracing::warn!(%error, "a sign-in was not finished");
        }
    }
    let Some(provider) = provider else {
        return Ok(());
    };
    let cleaning = async {
        let turn = turn(account, &limits.provider_work, &provider).await;
        let Some(lease) = Box::pin(account.try_lease("grant")).await? else {
            return Ok(());
        };
        // Another process may have tried, and failed, while this one waited.
        let is_due = |cleanup: &Cleanup| cleanup.due_at <= account.env().now();
        match account.row()?.cleanup.as_ref().is_some_and(is_due) {
            true => Box::pin(clean_up_under(account, &lease, turn)).await,
            false => Ok(()),
        }
    };
    let cleaned = account.env().closing.run_until_cancelled(cleaning).await;
    cleaned.unwrap_or(Ok(()))
}

async fn turn(account: &Account, limit: &FairLimit, origin: &str) -> Result<Permit> {
    let acquiring = limit.acquire(&account.key.tenant, origin);
    let permit = account.env().closing.run_until_cancelled(acquiring).await;
    permit.ok_or_else(closed)?
}

/// The origin that revoking the account's grant would talk to. It is empty if there is none, or if
/// the grant cannot be read, which the clean-up then finds out for itself.
async fn provider_of(account: &Account) -> String {
    let loaded = async { account.grant_store().await?.load().await }.await;
    let origin = loaded.ok().flatten().and_then(|(grant, _)| grant.origin);
    origin.map_or_else(String::new, |origin| origin_of(&origin.provider))
}

async fn expire(account: &Account) -> Result<()> {
    let now = account.env().now();
    let expire = |row: &mut AccountRow| {
        row.expire_sign_ins(now);
        if row.kept_until.is_some_and(|end| end <= now) {
            row.remove(now);
        }
        Ok(())
    };
    account.update(expire).await
}

/// Revokes and deletes a void grant. After a failure, the time of the next try is stored.
pub(crate) async fn clean_up(account: &Account) -> Result<()> {
    let (limit, provider) = (
        &account.accounts.limits.provider_work,
        provider_of(account).await,
    );
    let turn = turn(account, limit, &provider).await;
    clean_up_under(account, &account.lease_grant().await?, turn).await
}

/// A turn that never came counts as a failure, so the backlog of a provider that hangs backs off.
async fn clean_up_under(account: &Account, lease: &LeaseGuard, turn: Result<Permit>) -> Result<()> {
    let Ok(row) = account.row() else {
        return Ok(());
    };
    let Some(cleanup) = &row.cleanup else {
        return Ok(());
    };
    let outcome = match &turn {
        Ok(_) => delete_void_grant(account, lease, row.generation, cleanup).await,
        Err(refusal) => Err(refusal.clone()),
    };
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
    match saved {
        Some((_, version)) if !grant_store.delete(version).await? => Err(changed_meanwhile()),
        _ => Ok(()),
    }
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
