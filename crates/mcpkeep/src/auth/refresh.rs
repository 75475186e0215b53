//! Refreshing a token: take the lease, read the grant again, refresh only if that is still needed,
//! store the reply, and only then use it.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, Secret, after, text, until};
use mcpkeep_oauth::{self as oauth, ClientOrigin, TokenError, TokenErrorKind};
use mcpkeep_store::Key;
use mcpkeep_wire::http::Challenge;
use tokio::sync::watch;

use super::grant::{
    self, Attempts, Grant, GrantOrigin, SAVE_BACKOFF, ScopesOnRefresh, changed_meanwhile,
};
use super::limits::origin_of;
use super::refresh_turn::{as_sender, wait_for_turn};
use super::{Account, AccountRow, Remote, client};
use crate::db::LeaseGuard;
use crate::env::closed;
use crate::events::{Event, EventKind, Observation, RefreshOutcome};

pub(super) const MAX_RETRY_AFTER: Duration = Duration::from_secs(900);
/// A process that was suspended past its lease starts over, and usually finds the work done.
const MAX_ROUNDS: usize = 3;

/// Why a new token is wanted.
#[derive(Clone)]
pub(super) enum Reason {
    Due,
    Rejected {
        token: Arc<Secret>,
        challenge: Option<Challenge>,
        /// The provider has only just issued it.
        is_new: bool,
    },
    /// A client that uses client credentials has no token yet.
    Missing(Option<Challenge>),
}

impl Reason {
    pub fn rejected(&self) -> Option<&Arc<Secret>> {
        match self {
            Self::Rejected { token, .. } => Some(token),
            _ => None,
        }
    }
}

enum Round {
    Finished,
    LeaseLost,
}

pub(super) struct Refresh<'a> {
    pub account: &'a Account,
    pub remote: &'a Remote,
    pub reason: &'a Reason,
    /// Answers the waiting callers early, while new tokens cannot be stored.
    pub report: &'a watch::Sender<Option<Result<()>>>,
}

impl Refresh<'_> {
    pub async fn run(&self) -> Result<()> {
        // Usually another process has refreshed already, and finding that out needs no lease.
        let is_first_token = matches!(self.reason, Reason::Missing(_));
        let origin = match self.grant_to_renew().await? {
            None if !is_first_token => return Ok(()),
            found => found.and_then(|(grant, _)| grant.origin),
        };
        let provider = match origin {
            Some(origin) => origin_of(&origin.provider),
            None => self.remote.url.origin().ascii_serialization(),
        };
        for _ in 0..MAX_ROUNDS {
            let waiting = wait_for_turn(self.account, &provider, is_first_token, || {
                self.grant_to_renew()
            });
            let turn = self
                .account
                .env()
                .closing
                .run_until_cancelled(waiting)
                .await;
            let Some(mut turn) = turn.ok_or_else(closed)?? else {
                return Ok(());
            };
            if let Round::Finished = self.run_under(&turn.lease, turn.grant.take()).await? {
                return Ok(());
            }
        }
        Err(changed_meanwhile())
    }

    /// Loads and caches the grant, and returns it only if it still needs a refresh.
    async fn grant_to_renew(&self) -> Result<Option<(Grant, u64)>> {
        let account = self.account;
        let epoch = account.row()?.epoch;
        let loaded = grant::load(account, self.remote).await?;
        if loaded.is_none() {
            account.reload().await?;
        }
        account.cache.set(
            epoch,
            loaded.as_ref().map(|(grant, _)| Arc::new(grant.clone())),
        );
        Ok(loaded
            .filter(|(grant, _)| self.was_rejected(grant) || grant.is_due(account.env().now())))
    }

    fn was_rejected(&self, grant: &Grant) -> bool {
        self.reason.rejected() == Some(&grant.access)
    }

    async fn run_under(&self, lease: &LeaseGuard, found: Option<(Grant, u64)>) -> Result<Round> {
        let Some((grant, version)) = found else {
            if let Reason::Missing(challenge) = self.reason
                && grant::current(self.account, self.remote).await?.is_none()
            {
                self.get_first_token(challenge.as_ref()).await?;
            }
            return Ok(Round::Finished);
        };
        if let Reason::Rejected {
            challenge, is_new, ..
        } = self.reason
            && self.was_rejected(&grant)
        {
            if let Some(moved) = self.moved_issuer(&grant, challenge.as_ref()).await? {
                return self.end_grant(&grant, moved).await;
            }
            if *is_new {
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
                .end_grant(&grant, Error::new(Code::TokenExpired, message))
                .await;
        };
        origin.client.update_credentials(&self.remote.oauth);
        origin.provider.client_certificate = self.remote.client_certificate.clone();
        self.honour_retry_after(&grant)?;

        // Recording the attempt first also proves that the reply can be stored.
        let attempts = Attempts {
            is_open: true,
            cut_short: grant.attempts.may_have_spent(),
            barred_until: None,
        };
        let marked = Grant {
            attempts,
            ..grant.clone()
        };
        let grant_store = self.account.grant_store().await?;
        if !grant_store.save(&marked, Some(version)).await? || !lease.confirm().await? {
            return Ok(Round::LeaseLost);
        }
        as_sender(self.account, lease, self.send(lease, grant, origin)).await
    }

    async fn send(&self, lease: &LeaseGuard, grant: Grant, origin: GrantOrigin) -> Result<Round> {
        let (cx, still_ours) = (&self.account.accounts.oauth, lease.still_ours());
        let mut on_refresh = grant.scopes.on_refresh;
        let reply = match &grant.refresh {
            Some(token) if !origin.client_credentials => {
                let refresh = |scopes| {
                    oauth::refresh(cx, origin.token_client(), token, scopes, still_ours.clone())
                };
                self.choose_scopes(&grant, &mut on_refresh, refresh).await
            }
            _ => {
                oauth::client_credentials(
                    cx,
                    origin.token_client(),
                    &origin.scopes,
                    &self.remote.oauth,
                )
                .await
            }
        };
        match reply {
            Ok(tokens) => {
                self.observe(RefreshOutcome::Renewed);
                let mut renewed = Grant {
                    origin: Some(origin),
                    ..grant.refreshed(tokens)
                };
                renewed.scopes.on_refresh = on_refresh;
                self.store_reply(&grant, renewed).await?;
                Ok(Round::Finished)
            }
            Err(failure) if !failure.sent && !still_ours() => Ok(Round::LeaseLost),
            Err(failure) => {
                self.observe(match failure.kind {
                    TokenErrorKind::Transient => RefreshOutcome::Unavailable,
                    _ => RefreshOutcome::Refused,
                });
                self.close_attempt(&grant, &failure).await;
                self.handle_failure(&grant, &origin, failure).await
            }
        }
    }

    /// Refreshes with or without the granted scopes, and notes which worked.
    async fn choose_scopes<'g, F: Future<Output = Result<oauth::Tokens, TokenError>>>(
        &self,
        grant: &'g Grant,
        on_refresh: &mut ScopesOnRefresh,
        refresh: impl Fn(&'g [String]) -> F,
    ) -> Result<oauth::Tokens, TokenError> {
        use ScopesOnRefresh::*;
        let is_trial = self.was_rejected(grant) && grant.may_need_scopes(self.account.env().now());
        if is_trial || *on_refresh == Repeated {
            *on_refresh = Repeated;
            match refresh(grant.granted_scopes()).await {
                // A refusal spends nothing. If it was about the scopes, it must not end the grant.
                Err(failure) if failure.kind != TokenErrorKind::Transient => *on_refresh = Refused,
                reply => return reply,
            }
        } else if *on_refresh == NoRefreshYet {
            *on_refresh = Omitted;
        }
        refresh(&[]).await
    }

    fn observe(&self, outcome: RefreshOutcome) {
        if let Some(observer) = &self.account.settings().observer {
            observer.observe(Observation::Refresh(outcome));
        }
    }

    fn honour_retry_after(&self, grant: &Grant) -> Result<()> {
        let now = self.account.env().now();
        let wait = grant.attempts.barred_until.map(|end| until(now, end));
        // More than the maximum is left only if the clock was set back.
        if wait.is_none_or(|wait| wait.is_zero() || wait > MAX_RETRY_AFTER) {
            return Ok(());
        }
        let message = "the provider has asked us to wait before the next refresh";
        Err(Error::new(Code::IssuerUnavailable, message).with_retry_after(wait))
    }

    /// Tells other processes that no reply is on its way to the store.
    async fn close_attempt(&self, grant: &Grant, failure: &TokenError) {
        let (now, wait) = (self.account.env().now(), failure.error.retry_after());
        let may_have_run = failure.sent && failure.kind == TokenErrorKind::Transient;
        let attempts = Attempts {
            is_open: false,
            cut_short: grant.attempts.may_have_spent() || may_have_run,
            barred_until: wait.map(|wait| after(now, wait.min(MAX_RETRY_AFTER))),
        };
        let closed = Grant {
            attempts,
            ..grant.clone()
        };
        if let Err(error) = self.save_if_unchanged(grant, &closed).await {
            tracing::debug!(%error, "a failed refresh was not recorded");
        }
    }

    /// If the server now names another issuer than the grant's, the reason to end the grant.
    async fn moved_issuer(
        &self,
        grant: &Grant,
        challenge: Option<&Challenge>,
    ) -> Result<Option<Error>> {
        let Some(origin) = &grant.origin else {
            return Ok(None);
        };
        // Metadata that cannot be read now proves nothing, and must not prevent a refresh.
        let cx = &self.account.accounts.oauth;
        let named = oauth::named_issuers(cx, &self.remote.target(), challenge).await;
        let named = named.ok().filter(|named| !origin.provider.is_among(named));
        let Some(new) = named.and_then(|named| named.into_iter().next()) else {
            return Ok(None);
        };
        if origin.client.origin == ClientOrigin::Configured {
            return Err(client::issuer_changed(&origin.provider.issuer, &new));
        }
        let new = text::excerpt(&new, 200);
        let message = format!("the server has moved to another provider, {new}");
        Ok(Some(Error::new(Code::SignInRequired, message)))
    }

    /// The old refresh token may be spent, so the reply is kept in memory until it can be written.
    async fn store_reply(&self, spent: &Grant, renewed: Grant) -> Result<()> {
        let (account, env) = (self.account, self.account.env());
        for failures in 0.. {
            match self.save_if_unchanged(spent, &renewed).await {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) if error.code() == Code::UnreadableRecord => return Err(error),
                Err(error) => {
                    let error = error.with_code(Code::StoreUnavailable);
                    self.report
                        .send_replace(Some(Err(error.context("a new token is not stored yet"))));
                }
            }
            tokio::time::sleep(SAVE_BACKOFF.wait(failures, env.random_number())).await;
        }
        if let Ok(row) = account.row() {
            let server = Key::new("", &account.key.tenant, "", &row.server);
            let event = Event::new(
                env,
                EventKind::Refreshed,
                &server,
                "the token was refreshed",
            );
            account.accounts.events.queue(event);
        }
        self.grant_to_renew().await.map(drop)
    }

    /// True once nothing is left to save: `renewed` is stored, or a newer grant is.
    async fn save_if_unchanged(&self, spent: &Grant, renewed: &Grant) -> Result<bool> {
        let grant_store = self.account.grant_store().await?;
        match grant_store.load().await? {
            Some((current, version)) if has_same_tokens(&current, spent) => {
                grant_store.save(renewed, Some(version)).await
            }
            _ => Ok(true),
        }
    }

    async fn handle_failure(
        &self,
        grant: &Grant,
        origin: &GrantOrigin,
        failure: TokenError,
    ) -> Result<Round> {
        let is_bad_client = failure.kind == TokenErrorKind::InvalidClient;
        if failure.kind == TokenErrorKind::Transient {
            return Err(failure.error);
        }
        if origin.client_credentials
            || is_bad_client && origin.client.origin != ClientOrigin::Registered
        {
            return Err(failure.error.with_code(Code::CredentialRejected));
        }
        if is_bad_client {
            let forget_client = |row: &mut AccountRow| {
                row.registrations
                    .retain(|known| known.client.id != origin.client.id);
                Ok(())
            };
            self.account.update(forget_client).await?;
        }
        let context = match grant.attempts.may_have_spent() {
            true => "the sign-in has ended, perhaps because an earlier refresh was cut short",
            false => "the sign-in has ended",
        };
        let why = Error::new(Code::GrantRevoked, format!("{context}: {}", failure.error));
        self.end_grant(grant, why).await
    }

    /// If this process was suspended, another may have stored a token that works, so this looks
    /// first. The epoch is read before that, so that a sign-in just after the look is not voided.
    async fn end_grant(&self, grant: &Grant, why: Error) -> Result<Round> {
        let epoch = self.account.row()?.epoch;
        let current = grant::load(self.account, self.remote).await?;
        if !current.is_some_and(|(current, _)| has_same_tokens(&current, grant)) {
            return Ok(Round::LeaseLost);
        }
        let void = |row: &mut AccountRow| {
            if row.generation == grant.generation && row.epoch == epoch {
                row.void_grant(why.clone(), false, self.account.env().now());
                row.link_owed = true;
            }
            Ok(Round::Finished)
        };
        self.account.update(void).await
    }

    /// Gets the first token with client credentials.
    async fn get_first_token(&self, challenge: Option<&Challenge>) -> Result<()> {
        let (account, remote, cx) = (self.account, self.remote, &self.account.accounts.oauth);
        let discovered = oauth::discover(cx, &remote.target(), challenge, &mut Vec::new()).await?;
        let client = client::configured(account, remote, &discovered)?;
        let origin = GrantOrigin {
            client: client
                .ok_or_else(|| Error::new(Code::ClientRequired, "no client is configured"))?,
            scopes: oauth::select_scopes(&discovered, &remote.oauth, challenge, &[]),
            provider: discovered.provider,
            resource: discovered.resource,
            client_credentials: true,
        };
        let tokens =
            oauth::client_credentials(cx, origin.token_client(), &origin.scopes, &remote.oauth)
                .await;
        let tokens = tokens.map_err(|failure| match failure.kind {
            TokenErrorKind::Transient => failure.error,
            _ => failure.error.with_code(Code::CredentialRejected),
        })?;
        let (row, issuer) = (account.row()?, client::issuer_id(&origin.provider));
        let server_url = remote.url_digest.clone();
        let grant = Grant::new(cx.random.id(), row.generation, server_url, tokens, origin);
        account.grant_store().await?.replace(&grant).await?;
        // The epoch stays the same, so that connections carry on with the new token.
        let record = |current: &mut AccountRow| {
            if current.generation == row.generation {
                (current.signed_in, current.ended) = (true, None);
                current.client_issuer = Some(issuer.clone());
            }
            Ok(())
        };
        account.update(record).await?;
        *account.cache.untried.lock() = Some(grant.access.clone());
        account.cache.set(row.epoch, Some(Arc::new(grant)));
        Ok(())
    }
}

/// Quotes the server, since only it knows whether the audience, the issuer or a clock is wrong.
fn new_token_rejected(challenge: Option<&Challenge>) -> Error {
    let words = challenge.and_then(|challenge| challenge.error_description.as_deref());
    let why = words.map_or_else(String::new, |words| {
        format!(": {}", text::excerpt(words, 300))
    });
    let message = format!("the server rejected the token that its provider had just issued{why}");
    Error::new(Code::NewTokenRejected, message)
}

fn has_same_tokens(a: &Grant, b: &Grant) -> bool {
    (&a.id, &a.refresh, &a.access) == (&b.id, &b.refresh, &b.access)
}
