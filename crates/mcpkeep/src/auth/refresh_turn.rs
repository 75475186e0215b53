//! Waiting until this process may send an account's refresh token.
//!
//! The holder of the grant's lease sends it. A store outage can end that lease while its holder
//! still waits for the reply, or has it in memory. The holder then takes a second lease, to show that
//! it is alive, and nobody sends the token again while that one is held.

use std::future::pending;
use std::time::Duration;

use mcpkeep_core::{Backoff, Code, Error, Result};
use tokio::time::{Instant, sleep, timeout};

use super::Account;
use super::grant::{Grant, SAVE_BACKOFF, SAVE_GRACE};
use crate::db::LeaseGuard;
use crate::env::Permit;

/// A try for a lease is a write. A change of the grant ends the wait early, unless it is in a vault.
const LEASE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(2));
/// Longer than a holder can wait for the slowest token endpoint.
const TURN_TIMEOUT: Duration = Duration::from_secs(60);
/// A store that takes this long may have been unavailable to the holder too.
const SLOW_STORE: Duration = Duration::from_secs(1);
const SENDER_IS_ALIVE: &str = "refreshing";

/// The right to refresh a grant, with the grant as it is under that right, and its version.
pub(super) struct Turn {
    pub lease: LeaseGuard,
    pub grant: Option<(Grant, u64)>,
    _permit: Permit,
}

/// `load` gives the grant if it still needs a refresh. `None` means that another process has done it,
/// which is never the outcome if `is_first_token`.
pub(super) async fn wait_for_turn<F: Future<Output = Result<Option<(Grant, u64)>>>>(
    account: &Account,
    provider: &str,
    is_first_token: bool,
    load: impl Fn() -> F,
) -> Result<Option<Turn>> {
    let (mut changes, mut give_up) = (account.grant_changed.subscribe(), None);
    let (mut store_works_since, mut found_open_at) = (None, None);
    for round in 0.. {
        changes.mark_unchanged();
        let refreshed_elsewhere = async {
            while !is_first_token && changes.changed().await.is_ok() {
                if load().await?.is_none() {
                    return Ok(None);
                }
            }
            pending().await
        };
        let permit = tokio::select! {
            biased;
            permit = account.accounts.limits.refreshes.acquire(&account.key.tenant, provider) => permit?,
            outcome = refreshed_elsewhere => return outcome,
        };
        let began = Instant::now();
        let lease = account.try_lease("grant").await?;
        if began.elapsed() > SLOW_STORE {
            store_works_since = None;
        }
        let works_since = *store_works_since.get_or_insert_with(Instant::now);
        let mut pause = LEASE_BACKOFF.wait(round, account.env().random_number());
        if let Some(lease) = lease {
            let grant = load().await?;
            let is_open = grant
                .as_ref()
                .is_some_and(|(grant, _)| grant.attempts.is_open);
            // A sender that is alive gets a lease's whole life, with a working store, to say so.
            let found_at = *found_open_at.get_or_insert_with(Instant::now);
            let decided_at =
                (works_since + account.settings().lease_ttl).max(found_at + SAVE_GRACE);
            let is_overdue = Instant::now() >= decided_at;
            if !is_open || is_overdue && !is_sender_alive(account).await? {
                let grant = if is_open { load().await? } else { grant };
                return Ok(Some(Turn {
                    lease,
                    grant,
                    _permit: permit,
                }));
            }
            if !is_overdue {
                pause = pause.min(decided_at.saturating_duration_since(Instant::now()));
            }
        }
        drop(permit);
        if Instant::now()
            >= *give_up.get_or_insert(began + TURN_TIMEOUT + account.settings().lease_ttl)
        {
            break;
        }
        let _ = timeout(pause, changes.changed()).await;
        if !is_first_token && load().await?.is_none() {
            return Ok(None);
        }
    }
    Err(Error::new(
        Code::Timeout,
        "another process is still working on this sign-in",
    ))
}

/// Whether a process that lost the grant's lease still has a token or a code under way.
pub(super) async fn is_sender_alive(account: &Account) -> Result<bool> {
    Ok(account.try_lease(SENDER_IS_ALIVE).await?.is_none())
}

/// Runs `sending`, which sends a token or a code and stores the reply, and shows meanwhile that we
/// are alive.
pub(super) async fn as_sender<T>(
    account: &Account,
    lease: &LeaseGuard,
    sending: impl Future<Output = T>,
) -> T {
    let showing = async {
        lease.lost().await;
        for failures in 0.. {
            if let Ok(Some(sign_of_life)) = account.try_lease(SENDER_IS_ALIVE).await {
                sign_of_life.lost().await;
            } else {
                sleep(SAVE_BACKOFF.wait(failures, account.env().random_number())).await;
            }
        }
        pending().await
    };
    tokio::select! {
        biased;
        outcome = sending => outcome,
        never = showing => never,
    }
}
