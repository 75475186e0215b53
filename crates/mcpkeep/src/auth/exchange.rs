//! Turning a stored code, or a pasted token, into the account's grant.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use mcpkeep_core::{Backoff, Class, Code, Error, Result, Secret, after};
use mcpkeep_oauth::{self as oauth, ClientOrigin, TokenError, TokenErrorKind};

use super::account::removed;
use super::grant::{Grant, Origin, Vault};
use super::{Account, Remote};
use crate::records::{AccountRow, Doubt, SignIn, Stage};

/// Codes often live only a minute, so the waits stay short.
const EXCHANGE_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(8));
const SAVE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
const MOST_SAVE_FAILURES: u32 = 20;
const LONGEST_TOKEN: usize = 16 * 1024;

impl Account {
    /// Any process may call this, any number of times. A passing failure leaves the code stored,
    /// and due for another try.
    pub(super) async fn exchange(&self, id: &str) -> Result<()> {
        let lease = self.lease_grant().await?;
        let row = self.row()?;
        let sign_in = row.sign_in(id).ok_or_else(called_off)?;
        let (code, verifier) = match &sign_in.stage {
            Stage::Agreed { code, verifier, .. } => (code, verifier),
            Stage::Ended(error) => return Err(error.clone()),
            Stage::Waiting { .. } | Stage::Done => return Ok(()),
        };
        let vault = self.vault().await?;
        // A process that died after saving has spent the code.
        let grant = match vault
            .load_or_clear()
            .await?
            .filter(|(grant, _)| grant.id == id)
        {
            Some((grant, _)) => grant,
            None => {
                if !lease.confirm().await? {
                    return Err(super::grant::changed_meanwhile());
                }
                let origin = origin_of(sign_in);
                let reply = oauth::exchange(
                    &self.shared.oauth,
                    origin.party(),
                    code,
                    verifier,
                    &sign_in.redirect_uri,
                );
                let tokens = match reply.await {
                    Ok(tokens) => tokens,
                    Err(failure) => {
                        return self
                            .update(|row| Ok(self.setback(row, sign_in, &failure)))
                            .await?;
                    }
                };
                let grant = Grant::new(
                    id.to_owned(),
                    row.generation,
                    sign_in.server_url.clone(),
                    tokens,
                    origin,
                );
                self.save_patiently(&vault, &grant).await?;
                grant
            }
        };
        // Cached ahead of the write, which wakes the connections that will use it.
        self.cache(row.epoch + 1, Some(Arc::new(grant.clone())), true);
        let finished = self
            .update(|row| finish(row, sign_in, grant.generation))
            .await;
        if finished.is_err() {
            *self.cached.lock() = None;
        }
        finished
    }

    /// The code is spent, so what it bought is worth waiting for the store.
    async fn save_patiently(&self, vault: &Vault, grant: &Grant) -> Result<()> {
        let mut failures = 0;
        loop {
            match vault.replace(grant).await {
                Err(error) if error.class() == Class::Passing && failures < MOST_SAVE_FAILURES => {
                    failures += 1
                }
                saved => return saved,
            }
            tokio::time::sleep(SAVE_BACKOFF.wait(failures, self.shared.jitter())).await;
        }
    }

    fn setback(&self, row: &mut AccountRow, sign_in: &SignIn, failure: &TokenError) -> Result<()> {
        if failure.kind == TokenErrorKind::Passing {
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

    /// Stores a bearer token in place of any grant.
    pub async fn set_token(self: &Arc<Self>, remote: &Remote, pasted: &Secret) -> Result<()> {
        let (account, access, server_url) =
            (self.clone(), bare_token(pasted)?, remote.url_digest.clone());
        let saving = self.shared.tasks.spawn(async move {
            let _lease = account.lease_grant().await?;
            let generation = account.row().and_then(|row| {
                if row.removed {
                    Err(removed())
                } else {
                    Ok(row.generation)
                }
            })?;
            let grant = Grant {
                id: account.shared.wire.random.id(),
                generation,
                server_url,
                access: Arc::new(access),
                refresh: None,
                obtained_at: account.shared.now(),
                expires_at: None,
                origin: None,
                refresh_began: None,
            };
            account.vault().await?.replace(&grant).await?;
            account
                .update(|row| {
                    if row.generation != generation {
                        return Err(called_off());
                    }
                    row.credentials_saved();
                    row.step_up = None;
                    Ok(())
                })
                .await
        });
        saving.await.map_err(|_| crate::shared::closed())?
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

/// If a logout or removal came first, the saved grant is void, and its clean-up is waiting.
fn finish(row: &mut AccountRow, sign_in: &SignIn, generation: u64) -> Result<()> {
    let current = row.generation;
    let stored = row
        .sign_in_mut(&sign_in.id)
        .filter(|_| current == generation)
        .ok_or_else(called_off)?;
    stored.stage = Stage::Done;
    row.credentials_saved();
    if let Some(step_up) = &mut row.step_up {
        step_up.pending = !step_up
            .scopes
            .iter()
            .all(|scope| sign_in.scopes.contains(scope));
    }
    if sign_in.client.origin == ClientOrigin::Configured {
        row.client_issuer = Some(sign_in.provider.issuer.clone());
    }
    for registration in row
        .registrations
        .iter_mut()
        .filter(|r| r.client.id == sign_in.client.id)
    {
        registration.doubt = Doubt::None;
    }
    Ok(())
}

fn called_off() -> Error {
    Error::new(
        Code::SignInCancelled,
        "the server was signed out or removed in the meantime",
    )
}

/// People paste tokens with their scheme, quotes or a line break.
fn bare_token(pasted: &Secret) -> Result<Secret> {
    let text = pasted
        .expose()
        .trim_start_matches('\u{feff}')
        .trim()
        .trim_matches(['"', '\'']);
    let token = match text.split_once(' ') {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim(),
        _ => text,
    };
    let why = match token.len() {
        0 => "the token is empty",
        1..=LONGEST_TOKEN if token.contains(char::is_whitespace) => {
            "the token has a space or line break inside"
        }
        1..=LONGEST_TOKEN if token.is_ascii() && HeaderValue::try_from(token).is_ok() => {
            return Ok(token.into());
        }
        1..=LONGEST_TOKEN => "the token has characters that no header can carry",
        _ => "the token is longer than 16 KiB",
    };
    Err(Error::new(Code::InvalidInput, why).with_hint("give the token alone, on one line"))
}
