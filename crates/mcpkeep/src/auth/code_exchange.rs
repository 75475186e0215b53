//! Exchanging a stored authorization code for the account's grant.

use std::time::Duration;

use mcpkeep_core::{Backoff, Class, Code, Error, Result, StoredError, after};
use mcpkeep_oauth::{self as oauth, ClientOrigin, TokenError, TokenErrorKind};
use tokio::time::sleep;

use super::grant::{Grant, GrantOrigin, GrantStore, SAVE_BACKOFF, SAVE_GRACE, changed_meanwhile};
use super::refresh_turn::{as_sender, is_sender_alive};
use super::row::ClientCheck;
use super::{Account, AccountRow, SignIn, Stage, cleanup, client};
use crate::db::LeaseGuard;
use crate::env::Env;

/// Codes often live only a minute, so the waits stay short.
const EXCHANGE_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(8));

/// For the process that has just stored the code. After a temporary failure the code stays stored,
/// and is due for another try.
pub(super) async fn start(account: &Account, id: &str) -> Result<()> {
    exchange(account, &account.lease_grant().await?, id).await
}

/// For any process that finds a stored code overdue.
pub(super) async fn resume(account: &Account, id: &str) -> Result<()> {
    let Some(lease) = account.try_lease("grant").await? else {
        return Ok(());
    };
    // Another process may have tried a moment ago.
    let is_overdue = |sign_in: &SignIn| sign_in.has_overdue_code(account.env().now());
    if !account.row()?.sign_in(id).is_some_and(is_overdue) {
        return Ok(());
    }
    sleep(SAVE_GRACE).await;
    if is_sender_alive(account).await? {
        return Ok(());
    }
    exchange(account, &lease, id).await
}

async fn exchange(account: &Account, lease: &LeaseGuard, id: &str) -> Result<()> {
    let (row, env) = (account.row()?, account.env());
    let sign_in = row.sign_in(id).ok_or_else(cancelled)?;
    let (code, verifier) = match &sign_in.stage {
        Stage::CodeReceived { code, verifier, .. } => (code, verifier),
        Stage::Ended(error) => return Err(error.0.clone()),
        Stage::Invited { .. } | Stage::Waiting { .. } | Stage::Done => return Ok(()),
    };
    let grant_store = account.grant_store().await?;
    let grant = match grant_store.load_or_clear().await? {
        // A process saved this grant and then died, so the code is spent.
        Some((grant, _)) if grant.id == id => grant,
        _ if !lease.confirm().await? => return Err(changed_meanwhile()),
        _ if sign_in.expires_at <= env.now() => {
            return Err(account.update(|row| Ok(row.expire_sign_in(id))).await?);
        }
        earlier => {
            let sending = async {
                let (cx, origin) = (&account.accounts.oauth, origin_of(sign_in));
                let (redirect, still_ours) = (&sign_in.redirect_uri, lease.still_ours());
                let only_if = still_ours.clone();
                let tokens = match oauth::exchange(
                    cx,
                    origin.token_client(),
                    code,
                    verifier,
                    redirect,
                    only_if,
                )
                .await
                {
                    Ok(tokens) => tokens,
                    Err(failure) if !failure.sent && !still_ours() => {
                        return Err(changed_meanwhile());
                    }
                    Err(failure) => {
                        let record =
                            |row: &mut AccountRow| Ok(record_failure(row, sign_in, &failure, env));
                        return Err(account.update(record).await?);
                    }
                };
                let url = sign_in.server_url.clone();
                let grant = Grant::new(id.to_owned(), row.generation, url, tokens, origin);
                let replaces = earlier.as_ref().map(|(earlier, _)| earlier.id.as_str());
                save_with_retries(account, &grant_store, &grant, replaces).await?;
                Ok(grant)
            };
            as_sender(account, lease, sending).await?
        }
    };
    *account.cache.untried.lock() = Some(grant.access.clone());
    let finished = account
        .update(|row| finish(row, sign_in, grant.generation, env))
        .await;
    // The clean-up after a logout or removal waits for our lease, and then deletes this grant. If
    // the lease has expired, that clean-up may be over already.
    if finished.is_err() && !(lease.confirm().await).unwrap_or_else(|_| lease.still_ours()()) {
        let discard_if_void = || async {
            match is_void(account, &grant).await? {
                true => cleanup::discard(account, &grant_store, &grant).await,
                false => Ok(()),
            }
        };
        with_retries(account, discard_if_void).await?;
    }
    finished
}

/// Whether a saved grant is not in force, and no sign-in can still put it in force.
async fn is_void(account: &Account, grant: &Grant) -> Result<bool> {
    account.reload().await?;
    match account.row() {
        Ok(row) => Ok(row.generation != grant.generation
            || !row.signed_in && row.sign_in(&grant.id).is_none()),
        Err(error) if error.code() == Code::UnknownServer => Ok(true),
        Err(error) => Err(error),
    }
}

/// Outlasts a store outage, for work that no other process knows of.
async fn with_retries<F: Future<Output = Result<()>>>(
    account: &Account,
    work: impl Fn() -> F,
) -> Result<()> {
    loop {
        match work().await {
            Err(error) if error.class() == Class::Transient => pause(account).await,
            outcome => return outcome,
        }
    }
}

async fn pause(account: &Account) {
    sleep(SAVE_BACKOFF.wait(u32::MAX, account.env().random_number())).await;
}

/// The code is spent, so the grant is kept in memory until the store takes it.
async fn save_with_retries(
    account: &Account,
    grant_store: &GrantStore,
    grant: &Grant,
    replaces: Option<&str>,
) -> Result<()> {
    loop {
        match save_if_wanted(account, grant_store, grant, replaces).await {
            Ok(true) => return Ok(()),
            Err(error) if error.code() == Code::SignInCancelled => {
                let discard = || cleanup::discard(account, grant_store, grant);
                return with_retries(account, discard).await.and(Err(error));
            }
            Err(error) if error.class() != Class::Transient => return Err(error),
            _ => pause(account).await,
        }
    }
}

/// The saved grant's version is read before the row is checked, so a grant that another process
/// saves after the check is not overwritten.
async fn save_if_wanted(
    account: &Account,
    grant_store: &GrantStore,
    grant: &Grant,
    replaces: Option<&str>,
) -> Result<bool> {
    let saved = match grant_store.load_or_clear().await? {
        // An earlier try was stored but not acknowledged, and may have been refreshed since.
        Some((saved, _)) if saved.id == grant.id => return Ok(true),
        saved => saved,
    };
    account.reload().await?;
    let is_wanted =
        |row: &AccountRow| row.generation == grant.generation && row.sign_in(&grant.id).is_some();
    if !account.row().is_ok_and(|row| is_wanted(&row)) {
        return Err(cancelled());
    }
    match saved {
        // A later sign-in has been saved. It may have replaced this grant, whose tokens are then spent.
        Some((saved, _))
            if saved.generation == grant.generation && Some(&*saved.id) != replaces =>
        {
            Ok(true)
        }
        saved => {
            grant_store
                .save(grant, saved.map(|(_, version)| version))
                .await
        }
    }
}

/// Marks the sign-in as done, unless a logout or removal has voided its grant.
fn finish(row: &mut AccountRow, sign_in: &SignIn, generation: u64, env: &Env) -> Result<()> {
    let is_current = row.generation == generation;
    let stored = row.sign_in_mut(&sign_in.id).filter(|_| is_current);
    stored.ok_or_else(cancelled)?.stage = Stage::Done;
    row.credentials_saved(env);
    if let Some(step_up) = &mut row.step_up {
        step_up.pending = step_up
            .scopes
            .iter()
            .any(|scope| !sign_in.scopes.contains(scope));
    }
    if sign_in.client.origin == ClientOrigin::Configured {
        row.client_issuer = Some(client::issuer_id(&sign_in.provider));
    }
    for registration in &mut row.registrations {
        if registration.client.id == sign_in.client.id {
            registration.check = ClientCheck::None;
        }
    }
    Ok(())
}

/// Schedules another try, or ends the sign-in. Returns the error for the caller.
fn record_failure(
    row: &mut AccountRow,
    sign_in: &SignIn,
    failure: &TokenError,
    env: &Env,
) -> Error {
    if failure.kind == TokenErrorKind::Transient {
        let error = failure
            .error
            .clone()
            .context("the sign-in is not finished yet");
        let error =
            error.with_hint("nothing is lost: mcpkeep tries again by itself while it is running");
        let stage = row.sign_in_mut(&sign_in.id).map(|stored| &mut stored.stage);
        if let Some(Stage::CodeReceived {
            due_at,
            failures,
            delay,
            ..
        }) = stage
        {
            let wait = EXCHANGE_BACKOFF.wait(*failures, env.random_number());
            *due_at = after(env.now(), wait.max(error.retry_after().unwrap_or_default()));
            (*failures, *delay) = (*failures + 1, Some(StoredError(error.clone())));
        }
        return error;
    }
    let error = failure.error.clone().with_code(Code::SignInFailed);
    row.end_sign_in(&sign_in.id, error.clone(), ClientCheck::None);
    if failure.kind == TokenErrorKind::InvalidClient
        && sign_in.client.origin == ClientOrigin::Registered
    {
        row.registrations
            .retain(|known| known.client.id != sign_in.client.id);
    }
    error
}

fn origin_of(sign_in: &SignIn) -> GrantOrigin {
    GrantOrigin {
        provider: sign_in.provider.clone(),
        client: sign_in.client.clone(),
        resource: sign_in.resource.clone(),
        scopes: sign_in.scopes.clone(),
        client_credentials: false,
    }
}

pub(super) fn cancelled() -> Error {
    let message = "the server was signed out or removed in the meantime";
    Error::new(Code::SignInCancelled, message)
}
