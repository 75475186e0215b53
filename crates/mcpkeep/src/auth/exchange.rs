//! Turning a stored code into the account's grant.

use std::time::Duration;

use mcpkeep_core::{Backoff, Class, Code, Error, Result, after};
use mcpkeep_oauth::{self as oauth, ClientOrigin, TokenError, TokenErrorKind};
use tokio::time::sleep;

use super::Account;
use super::client::home_of;
use super::grant::{Grant, Origin, SAVE_BACKOFF, SAVE_GRACE, Vault, changed_meanwhile};
use crate::lease::Held;
use crate::records::{AccountRow, Doubt, SignIn, Stage};

/// Codes often live only a minute, so the waits stay short.
const EXCHANGE_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(8));

impl Account {
    /// For the process that has just stored the code. A passing failure leaves it stored, and due
    /// for another try.
    pub(super) async fn exchange(&self, id: &str) -> Result<()> {
        self.exchange_under(&self.lease_grant().await?, id).await
    }

    /// For any process that finds a stored code overdue.
    pub(super) async fn resume_exchange(&self, id: &str) -> Result<()> {
        let lease = self.lease_grant().await?;
        match self.row()?.sign_in(id) {
            // Another process may have tried while we waited for the lease.
            Some(sign_in) if sign_in.has_overdue_code(self.shared.now()) => {
                sleep(SAVE_GRACE).await;
                self.reload().await?;
                self.exchange_under(&lease, id).await
            }
            _ => Ok(()),
        }
    }

    async fn exchange_under(&self, lease: &Held, id: &str) -> Result<()> {
        let row = self.row()?;
        let sign_in = row.sign_in(id).ok_or_else(called_off)?;
        let (code, verifier) = match &sign_in.stage {
            Stage::Agreed { code, verifier, .. } => (code, verifier),
            Stage::Ended(error) => return Err(error.clone()),
            Stage::Invited { .. } | Stage::Waiting { .. } | Stage::Done => return Ok(()),
        };
        let vault = self.vault().await?;
        let grant = match vault.load_or_clear().await? {
            // A process that died after saving has spent the code.
            Some((grant, _)) if grant.id == id => grant,
            _ if !lease.confirm().await? => return Err(changed_meanwhile()),
            _ if sign_in.expires_at <= self.shared.now() => {
                return self.update(|row| Ok(Err(row.expire_sign_in(id)))).await?;
            }
            earlier => {
                let (cx, origin) = (&self.shared.oauth, origin_of(sign_in));
                let (redirect, still_ours) = (&sign_in.redirect_uri, lease.still_ours());
                let only_if = still_ours.clone();
                let reply = oauth::exchange(cx, origin.party(), code, verifier, redirect, only_if);
                let tokens = match reply.await {
                    Ok(tokens) => tokens,
                    Err(failure) if !failure.sent && !still_ours() => {
                        return Err(changed_meanwhile());
                    }
                    Err(failure) => {
                        return self
                            .update(|row| Ok(self.setback(row, sign_in, &failure)))
                            .await?;
                    }
                };
                let url = sign_in.server_url.clone();
                let grant = Grant::new(id.to_owned(), row.generation, url, tokens, origin);
                let replaces = earlier.as_ref().map(|(earlier, _)| earlier.id.as_str());
                self.save_patiently(&vault, &grant, replaces).await?;
                grant
            }
        };
        *self.untried.lock() = Some(grant.access.clone());
        let finished = self
            .update(|row| self.finish(row, sign_in, grant.generation))
            .await;
        let is_void = finished.as_ref().is_err_and(|error| {
            matches!(error.code(), Code::SignInCancelled | Code::UnknownServer)
        });
        // The clean-up of a logout or removal waits for our lease, unless we were paused past it.
        if is_void && !lease.confirm().await? {
            self.discard(&vault, &grant).await?;
        }
        finished
    }

    /// The code is spent, so what it bought is held until the store takes it.
    async fn save_patiently(
        &self,
        vault: &Vault,
        grant: &Grant,
        replaces: Option<&str>,
    ) -> Result<()> {
        loop {
            match self.save_if_wanted(vault, grant, replaces).await {
                Ok(true) => return Ok(()),
                Err(error) if error.code() == Code::SignInCancelled => {
                    return self.discard(vault, grant).await.and(Err(error));
                }
                Err(error) if error.class() != Class::Transient => return Err(error),
                _ => sleep(SAVE_BACKOFF.wait(u32::MAX, self.shared.jitter())).await,
            }
        }
    }

    /// The version is read first, so a grant that is saved after the row was checked is safe.
    async fn save_if_wanted(
        &self,
        vault: &Vault,
        grant: &Grant,
        replaces: Option<&str>,
    ) -> Result<bool> {
        let saved = match vault.load_or_clear().await? {
            // An earlier try was stored and not acknowledged, and may have been refreshed since.
            Some((saved, _)) if saved.id == grant.id => return Ok(true),
            saved => saved,
        };
        self.reload().await?;
        let is_wanted = |row: &AccountRow| {
            row.generation == grant.generation && row.sign_in(&grant.id).is_some()
        };
        if !self.row().is_ok_and(|row| is_wanted(&row)) {
            return Err(called_off());
        }
        match saved {
            // A later sign-in has taken the place, perhaps from this grant, whose tokens may be spent.
            Some((saved, _))
                if saved.generation == grant.generation && Some(&*saved.id) != replaces =>
            {
                Ok(true)
            }
            saved => vault.save(grant, saved.map(|(_, version)| version)).await,
        }
    }

    /// A grant from before a logout or removal is void.
    fn finish(&self, row: &mut AccountRow, sign_in: &SignIn, generation: u64) -> Result<()> {
        let is_current = row.generation == generation;
        let stored = row.sign_in_mut(&sign_in.id).filter(|_| is_current);
        stored.ok_or_else(called_off)?.stage = Stage::Done;
        self.note_saved(row);
        if let Some(step_up) = &mut row.step_up {
            step_up.pending = !step_up
                .scopes
                .iter()
                .all(|scope| sign_in.scopes.contains(scope));
        }
        if sign_in.client.origin == ClientOrigin::Configured {
            row.client_issuer = Some(home_of(&sign_in.provider));
        }
        for registration in &mut row.registrations {
            if registration.client.id == sign_in.client.id {
                registration.doubt = Doubt::None;
            }
        }
        Ok(())
    }

    fn setback(&self, row: &mut AccountRow, sign_in: &SignIn, failure: &TokenError) -> Result<()> {
        if failure.kind == TokenErrorKind::Transient {
            let error = failure
                .error
                .clone()
                .context("the sign-in is not finished yet");
            let error = error
                .with_hint("nothing is lost: mcpkeep tries again by itself while it is running");
            if let Some(Stage::Agreed {
                due_at,
                failures,
                delay,
                ..
            }) = row.sign_in_mut(&sign_in.id).map(|s| &mut s.stage)
            {
                let wait = EXCHANGE_BACKOFF.wait(*failures, self.shared.jitter());
                *due_at = after(
                    self.shared.now(),
                    wait.max(error.retry_after().unwrap_or_default()),
                );
                (*failures, *delay) = (*failures + 1, Some(error.clone()));
            }
            return Err(error);
        }
        let error = failure.error.clone().with_code(Code::SignInFailed);
        row.end_sign_in(&sign_in.id, error.clone(), Doubt::None);
        if failure.kind == TokenErrorKind::InvalidClient
            && sign_in.client.origin == ClientOrigin::Registered
        {
            row.registrations
                .retain(|registration| registration.client.id != sign_in.client.id);
        }
        Err(error)
    }
}

fn origin_of(sign_in: &SignIn) -> Origin {
    let SignIn {
        provider,
        client,
        resource,
        scopes,
        ..
    } = sign_in.clone();
    Origin {
        provider,
        client,
        resource,
        scopes,
        client_credentials: false,
    }
}

pub(super) fn called_off() -> Error {
    Error::new(
        Code::SignInCancelled,
        "the server was signed out or removed in the meantime",
    )
}
