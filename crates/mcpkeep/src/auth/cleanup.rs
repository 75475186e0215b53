//! An account's overdue work: lapsed sign-ins, stored codes, and void grants to revoke and delete.

use std::time::Duration;

use mcpkeep_core::{Backoff, Code, Result, after, until};
use mcpkeep_oauth::{self as oauth, TokenErrorKind, TokenKind};

use super::grant::{Grant, Vault, changed_meanwhile};
use super::{Account, Auth};
use crate::records::Cleanup;

const CLEANUP_BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(3600));
/// An issuer that has been down this long is not worth keeping a token for.
const GIVE_UP_REVOKING: Duration = Duration::from_secs(30 * 24 * 3600);

impl Account {
    /// Does whatever is due, unless this process is at it already.
    pub async fn tend(&self) -> Result<()> {
        let Ok(_tending) = self.tending.try_lock() else {
            return Ok(());
        };
        let now = self.shared.now();
        self.update(|row| {
            row.expire_sign_ins(now);
            if row.kept_until.is_some_and(|end| end <= now) {
                row.remove(now);
            }
            Ok(())
        })
        .await?;
        let row = self.row()?;
        for sign_in in &row.sign_ins {
            if sign_in.has_overdue_code(now)
                && let Err(error) = self.resume_exchange(&sign_in.id).await
            {
                tracing::warn!(%error, "a sign-in was not finished");
            }
        }
        if row
            .cleanup
            .as_ref()
            .is_some_and(|cleanup| cleanup.due_at <= now)
        {
            self.shared
                .closing
                .run_until_cancelled(self.clean_up())
                .await
                .transpose()?;
        }
        Ok(())
    }

    /// Revokes and deletes a void grant. A failure is stored with the time of the next try.
    pub async fn clean_up(&self) -> Result<()> {
        let lease = self.lease_grant().await?;
        let Some((row, cleanup)) = self
            .row()
            .ok()
            .and_then(|row| Some((row.clone(), row.cleanup.clone()?)))
        else {
            return Ok(());
        };
        let outcome = async {
            if let Auth::Supplier(_) = self.auth().await? {
                return Ok(());
            }
            let vault = self.vault().await?;
            let loaded = vault.load_or_clear().await?;
            let Some((grant, version)) =
                loaded.filter(|(grant, _)| grant.generation != row.generation)
            else {
                return Ok(());
            };
            // After a long pause the row is stale, and that may be a new sign-in's grant.
            if !lease.confirm().await? {
                return Err(changed_meanwhile());
            }
            if cleanup.revoke && until(cleanup.since, self.shared.now()) < GIVE_UP_REVOKING {
                self.revoke(&grant).await?;
            }
            let is_deleted = vault.delete(version).await?;
            is_deleted.then_some(()).ok_or_else(changed_meanwhile)
        };
        let outcome = outcome.await;
        let recorded = self.update(|current| {
            let wait = CLEANUP_BACKOFF.wait(cleanup.failures, self.shared.jitter());
            let again = Cleanup {
                due_at: after(self.shared.now(), wait),
                failures: cleanup.failures + 1,
                ..cleanup
            };
            // The account may have been removed and made again.
            let is_same = |due: &Cleanup| due.since == cleanup.since;
            if current.generation == row.generation && current.cleanup.as_ref().is_some_and(is_same)
            {
                current.cleanup = outcome.is_err().then_some(again);
            }
            Ok(())
        });
        match recorded.await {
            Err(error) if error.code() != Code::UnknownServer => Err(error),
            _ => outcome,
        }
    }

    /// Undoes a grant that arrived after a logout or removal.
    pub(super) async fn discard(&self, vault: &Vault, grant: &Grant) -> Result<()> {
        let saved = vault.load().await?;
        let saved = saved.filter(|(saved, _)| saved.id == grant.id);
        // Another process may have refreshed the saved one.
        let newest = saved.as_ref().map_or(grant, |(saved, _)| saved);
        if let Err(error) = self.revoke(newest).await {
            if saved.is_some() && self.leave_to_clean_up(grant).await? {
                return Ok(());
            }
            tracing::warn!(%error, "a grant that came too late is forgotten, but not revoked");
        }
        if let Some((_, version)) = saved {
            vault.delete(version).await?;
        }
        Ok(())
    }

    /// False if the account is gone, or would not take this grant for void.
    async fn leave_to_clean_up(&self, grant: &Grant) -> Result<bool> {
        let left = self.update(|row| {
            let is_void = row.generation != grant.generation;
            if is_void {
                row.owe_cleanup(true, self.shared.now());
            }
            Ok(is_void)
        });
        match left.await {
            Err(error) if error.code() == Code::UnknownServer => Ok(false),
            left => left,
        }
    }

    /// Only a passing fault is worth another try: a refusal would come again.
    async fn revoke(&self, grant: &Grant) -> Result<()> {
        let Some(origin) = &grant.origin else {
            return Ok(());
        };
        let refresh = grant
            .refresh
            .as_ref()
            .map(|token| (token, TokenKind::Refresh));
        for (token, kind) in refresh
            .into_iter()
            .chain([(&*grant.access, TokenKind::Access)])
        {
            match oauth::revoke(&self.shared.oauth, origin.party(), token, kind).await {
                Err(failure) if failure.kind == TokenErrorKind::Transient => {
                    return Err(failure.error);
                }
                Err(failure) => {
                    tracing::debug!(error = %failure.error, "the issuer would not revoke a token")
                }
                Ok(()) => {}
            }
        }
        Ok(())
    }
}
