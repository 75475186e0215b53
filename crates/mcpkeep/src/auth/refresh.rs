//! The refresh itself: take the lease, read again, refresh only if still needed, store, then use.

use std::sync::Arc;

use mcpkeep_core::{Code, Error, Result, after, text, until};
use mcpkeep_oauth::{self as oauth, ClientOrigin, TokenError, TokenErrorKind};
use mcpkeep_store::Key;
use mcpkeep_wire::http::Challenge;

use super::grant::{Attempts, Grant, Origin, SAVE_BACKOFF, SAVE_GRACE, changed_meanwhile};
use super::renewal::{MAX_RETRY_AFTER, Reason, Verdict};
use super::{Account, Remote};
use crate::lease::Held;
use crate::log::EventKind;

/// A holder that was paused past its lease starts over, and usually finds the work done.
const MAX_ROUNDS: usize = 3;

enum Round {
    Finished,
    LeaseLost,
}

impl Account {
    pub(super) async fn refresh(
        &self,
        remote: &Remote,
        reason: &Reason,
        verdict: &Verdict,
    ) -> Result<()> {
        // Most processes come second, and need no lease to find that out.
        if !matches!(reason, Reason::Missing(_))
            && self.grant_to_renew(remote, reason).await?.is_none()
        {
            return Ok(());
        }
        for _ in 0..MAX_ROUNDS {
            let lease = self
                .shared
                .closing
                .run_until_cancelled(self.lease_grant())
                .await;
            let lease = lease.ok_or_else(crate::shared::closed)??;
            if let Round::Finished = self.refresh_under(&lease, remote, reason, verdict).await? {
                return Ok(());
            }
        }
        Err(changed_meanwhile())
    }

    /// Loads and caches the grant, and returns it only if the reason to renew still holds.
    async fn grant_to_renew(
        &self,
        remote: &Remote,
        reason: &Reason,
    ) -> Result<Option<(Grant, u64)>> {
        let epoch = self.row()?.epoch;
        let loaded = self.load_grant(remote).await?;
        if loaded.is_none() {
            self.reload().await?;
        }
        self.cache(
            epoch,
            loaded.as_ref().map(|(grant, _)| Arc::new(grant.clone())),
        );
        Ok(loaded
            .filter(|(grant, _)| is_rejected(grant, reason) || grant.is_due(self.shared.now())))
    }

    async fn refresh_under(
        &self,
        lease: &Held,
        remote: &Remote,
        reason: &Reason,
        verdict: &Verdict,
    ) -> Result<Round> {
        let mut found = self.grant_to_renew(remote, reason).await?;
        if matches!(&found, Some((grant, _)) if grant.attempts.is_open) {
            tokio::time::sleep(SAVE_GRACE).await;
            found = self.grant_to_renew(remote, reason).await?;
        }
        let Some((grant, version)) = found else {
            if let Reason::Missing(challenge) = reason
                && self.grant(remote).await?.is_none()
            {
                self.obtain_alone(remote, challenge.as_ref()).await?;
            }
            return Ok(Round::Finished);
        };
        if let Reason::Rejected {
            challenge,
            brand_new,
            ..
        } = reason
            && is_rejected(&grant, reason)
        {
            if let Some(moved) = self
                .moved_issuer(remote, &grant, challenge.as_ref())
                .await?
            {
                return self.end_grant(remote, &grant, moved).await;
            }
            if *brand_new {
                return Err(new_token_rejected(challenge.as_ref()));
            }
            if !grant.can_renew() {
                return Err(Error::new(
                    Code::TokenRejected,
                    "the server rejected the token",
                ));
            }
        }
        let Some(mut origin) = grant.origin.clone().filter(|_| grant.can_renew()) else {
            let message = "the token has expired, and the provider gave no refresh token";
            return self
                .end_grant(remote, &grant, Error::new(Code::TokenExpired, message))
                .await;
        };
        origin.client.update_credentials(&remote.oauth);
        self.refuse_if_barred(&grant)?;

        // Recording the attempt first also proves that the reply can be stored.
        let marked = Grant {
            attempts: Attempts {
                is_open: true,
                cut_short: grant.attempts.may_have_spent(),
                barred_until: None,
            },
            ..grant.clone()
        };
        if !self.vault().await?.save(&marked, Some(version)).await? || !lease.confirm().await? {
            return Ok(Round::LeaseLost);
        }
        let (cx, still_ours) = (&self.shared.oauth, lease.still_ours());
        let reply = match &grant.refresh {
            Some(token) if !origin.client_credentials => {
                oauth::refresh(cx, origin.party(), token, still_ours.clone()).await
            }
            _ => oauth::client_credentials(cx, origin.party(), &origin.scopes, &remote.oauth).await,
        };
        match reply {
            Ok(tokens) => {
                self.shared.observe_refresh(None);
                let renewed = Grant {
                    origin: Some(origin),
                    ..grant.refreshed(tokens)
                };
                self.store_reply(remote, &grant, renewed, verdict)
                    .await
                    .map(|()| Round::Finished)
            }
            Err(failure) if !failure.sent && !still_ours() => Ok(Round::LeaseLost),
            Err(failure) => {
                self.shared.observe_refresh(Some(&failure));
                self.close_attempt(&grant, &failure).await;
                self.refused(remote, &grant, &origin, failure).await
            }
        }
    }

    fn refuse_if_barred(&self, grant: &Grant) -> Result<()> {
        let rest = grant
            .attempts
            .barred_until
            .map(|end| until(self.shared.now(), end));
        // Only a clock that was set back leaves more than the longest rest.
        match rest.filter(|rest| !rest.is_zero() && *rest <= MAX_RETRY_AFTER) {
            Some(_) => {
                let message = "the provider has asked us to wait before the next refresh";
                Err(Error::new(Code::IssuerUnavailable, message).with_retry_after(rest))
            }
            None => Ok(()),
        }
    }

    /// Tells other processes that no reply is on its way to the store.
    async fn close_attempt(&self, grant: &Grant, failure: &TokenError) {
        let rest = failure.error.retry_after();
        let is_unclear = failure.sent && failure.kind == TokenErrorKind::Transient;
        let closed = Grant {
            attempts: Attempts {
                is_open: false,
                cut_short: grant.attempts.may_have_spent() || is_unclear,
                barred_until: rest.map(|rest| after(self.shared.now(), rest.min(MAX_RETRY_AFTER))),
            },
            ..grant.clone()
        };
        if let Err(error) = self.save_if_unchanged(grant, &closed).await {
            tracing::debug!(%error, "a failed refresh was not recorded");
        }
    }

    /// The reason to give up on this issuer, if the server now names another.
    async fn moved_issuer(
        &self,
        remote: &Remote,
        grant: &Grant,
        challenge: Option<&Challenge>,
    ) -> Result<Option<Error>> {
        let Some(origin) = &grant.origin else {
            return Ok(None);
        };
        // Metadata that cannot be read now proves nothing, and must not stand in a refresh's way.
        let named = oauth::named_issuers(&self.shared.oauth, &remote.target(), challenge).await;
        let named = named.ok().filter(|named| !origin.provider.is_among(named));
        let Some(new) = named.and_then(|named| named.into_iter().next()) else {
            return Ok(None);
        };
        if origin.client.origin == ClientOrigin::Configured {
            return Err(super::client::issuer_changed(&origin.provider.issuer, &new));
        }
        let message = format!(
            "the server has moved to another provider, {}",
            text::excerpt(&new, 200)
        );
        Ok(Some(Error::new(Code::SignInRequired, message)))
    }

    /// The old refresh token may be spent, so the reply is held until it can be written.
    async fn store_reply(
        &self,
        remote: &Remote,
        spent: &Grant,
        renewed: Grant,
        verdict: &Verdict,
    ) -> Result<()> {
        for failures in 0.. {
            match self.save_if_unchanged(spent, &renewed).await {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) if error.code() == Code::UnreadableRecord => return Err(error),
                Err(error) => {
                    let error = error
                        .with_code(Code::StoreUnavailable)
                        .context("a new token is not stored yet");
                    verdict.send_replace(Some(Err(error)));
                }
            }
            tokio::time::sleep(SAVE_BACKOFF.wait(failures, self.shared.jitter())).await;
        }
        if let Ok(row) = self.row() {
            let about = Key::new("", &self.key.tenant, "", &row.server);
            let event = self
                .shared
                .event(EventKind::Refreshed, &about, "the token was refreshed");
            self.shared.log(event);
        }
        self.grant_to_renew(remote, &Reason::Due).await.map(drop)
    }

    /// True once there is nothing left to save: it is stored, or the grant has moved on.
    async fn save_if_unchanged(&self, spent: &Grant, renewed: &Grant) -> Result<bool> {
        let vault = self.vault().await?;
        match vault.load().await? {
            Some((current, version)) if holds_same_tokens(&current, spent) => {
                vault.save(renewed, Some(version)).await
            }
            _ => Ok(true),
        }
    }

    async fn refused(
        &self,
        remote: &Remote,
        grant: &Grant,
        origin: &Origin,
        failure: TokenError,
    ) -> Result<Round> {
        let registered = origin.client.origin == ClientOrigin::Registered;
        match failure.kind {
            TokenErrorKind::Transient => return Err(failure.error),
            _ if origin.client_credentials => {
                return Err(failure.error.with_code(Code::CredentialRejected));
            }
            TokenErrorKind::InvalidClient if !registered => {
                return Err(failure.error.with_code(Code::CredentialRejected));
            }
            TokenErrorKind::InvalidClient => self.forget_client(&origin.client).await?,
            _ => {}
        }
        let context = if grant.attempts.may_have_spent() {
            "the sign-in has ended, perhaps because an earlier refresh was cut short"
        } else {
            "the sign-in has ended"
        };
        let message = format!("{context}: {}", failure.error);
        self.end_grant(remote, grant, Error::new(Code::GrantRevoked, message))
            .await
    }

    /// After a long pause, another process may have stored a token that works. The epoch is read
    /// before looking for one, so that a sign-in which comes after the look is not voided either.
    async fn end_grant(&self, remote: &Remote, grant: &Grant, why: Error) -> Result<Round> {
        let epoch = self.row()?.epoch;
        let current = self.load_grant(remote).await?;
        if !current.is_some_and(|(current, _)| holds_same_tokens(&current, grant)) {
            return Ok(Round::LeaseLost);
        }
        self.update(|row| {
            if row.generation == grant.generation && row.epoch == epoch {
                row.void_grant(why.clone(), false, self.shared.now());
                row.link_owed = true;
            }
            Ok(())
        })
        .await?;
        Ok(Round::Finished)
    }

    /// The first token of a client that acts for itself.
    async fn obtain_alone(&self, remote: &Remote, challenge: Option<&Challenge>) -> Result<()> {
        let cx = &self.shared.oauth;
        let discovered = oauth::discover(cx, &remote.target(), challenge, &mut Vec::new()).await?;
        let client = self.given_client(remote, &discovered)?;
        let client =
            client.ok_or_else(|| Error::new(Code::ClientRequired, "no client is configured"))?;
        let scopes = oauth::select_scopes(&discovered, &remote.oauth, challenge, &[]);
        let (provider, resource) = (discovered.provider, discovered.resource);
        let origin = Origin {
            provider,
            client,
            resource,
            scopes,
            client_credentials: true,
        };
        let tokens =
            oauth::client_credentials(cx, origin.party(), &origin.scopes, &remote.oauth).await;
        let tokens = tokens.map_err(|failure| match failure.kind {
            TokenErrorKind::Transient => failure.error,
            _ => failure.error.with_code(Code::CredentialRejected),
        })?;
        let (row, issuer) = (self.row()?, super::client::home_of(&origin.provider));
        let grant = Grant::new(
            cx.random.id(),
            row.generation,
            remote.url_digest.clone(),
            tokens,
            origin,
        );
        self.vault().await?.replace(&grant).await?;
        // The epoch stays: no person did anything, and connections carry on with the new token.
        self.update(|current| {
            if current.generation == row.generation {
                (current.signed_in, current.ended) = (true, None);
                current.client_issuer = Some(issuer.clone());
            }
            Ok(())
        })
        .await?;
        *self.untried.lock() = Some(grant.access.clone());
        self.cache(row.epoch, Some(Arc::new(grant)));
        Ok(())
    }
}

/// Only the server can say whether it is the audience, the issuer or a clock.
fn new_token_rejected(challenge: Option<&Challenge>) -> Error {
    let words = challenge.and_then(|challenge| challenge.error_description.as_deref());
    let why = words.map_or_else(String::new, |words| {
        format!(": {}", text::excerpt(words, 300))
    });
    let message = format!("the server rejected the token that its provider had just issued{why}");
    Error::new(Code::NewTokenRejected, message)
}

fn is_rejected(grant: &Grant, reason: &Reason) -> bool {
    matches!(reason, Reason::Rejected { token, .. } if *token == grant.access)
}

fn holds_same_tokens(a: &Grant, b: &Grant) -> bool {
    (&a.id, &a.refresh, &a.access) == (&b.id, &b.refresh, &b.access)
}
