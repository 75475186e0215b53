//! Giving a connection a token for each request.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use mcpkeep_core::{Code, Error, Result, Secret, after, until};
use mcpkeep_wire::TokenSource;
use mcpkeep_wire::http::Challenge;

use super::grant::{self, Grant, NEW_TOKEN_AGE, with_timeout};
use super::refresh::Reason;
use super::renewal::{renew, renew_early};
use super::{Account, AccountRow, Auth, Remote};

/// Limits the background refreshes of a token that lives only a moment.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_secs(5);

/// One connection's access to its account's tokens.
pub(crate) struct Tokens {
    pub account: Arc<Account>,
    pub remote: Arc<Remote>,
    pub auth: Auth,
}

impl Tokens {
    /// Records that a handshake succeeded, with a token or with none.
    pub async fn note_accepted(&self) -> Result<()> {
        *self.account.cache.untried.lock() = None;
        let row = self.account.row()?;
        if row
            .ended
            .as_ref()
            .is_none_or(|ended| ended.error.code() != Code::SignedOut)
        {
            return Ok(());
        }
        let forget_sign_out = |current: &mut AccountRow| {
            current.ended.take_if(|_| current.epoch == row.epoch);
            Ok(())
        };
        self.account.update(forget_sign_out).await
    }

    /// Stops saying that the account is signed in if the auth provider has lost its grant.
    pub async fn note_if_lost(&self) -> Result<()> {
        let row = self.account.row()?;
        let Auth::Provider(provider) = &self.auth else {
            return Ok(());
        };
        if !row.signed_in || with_timeout(provider.load()).await?.is_some() {
            return Ok(());
        }
        let correct = |current: &mut AccountRow| {
            current.signed_in &= current.epoch != row.epoch;
            Ok(())
        };
        self.account.update(correct).await
    }

    /// Refreshes ahead of expiry while a connection lives. Returns once there is no usable token.
    pub async fn keep_fresh(&self) -> Error {
        let env = self.account.env();
        loop {
            let earliest = after(env.now(), MIN_REFRESH_INTERVAL);
            let grant = match self.auth {
                Auth::Provider(_) => self.grant().await,
                Auth::Supplier(_) => Ok(None),
            };
            let due = |grant: Arc<Grant>| {
                Some((
                    grant.background_due_at(env.random_number())?,
                    grant.can_renew(),
                ))
            };
            match grant.map(|grant| grant.and_then(due)) {
                Ok(Some((due_at, true))) => env.sleep_until(due_at.max(earliest)).await,
                Ok(Some((due_at, false))) => env.sleep_until(due_at).await,
                Ok(None) => std::future::pending().await,
                Err(error) => return error,
            }
            if let Err(error) = self.token().await {
                return error;
            }
        }
    }

    /// Whether there is no grant for this URL, or one that is known to lack a scope.
    pub async fn wants_sign_in(&self) -> Result<bool> {
        let row = self.account.row()?;
        let lacks_scope = row.step_up.as_ref().is_some_and(|step_up| step_up.pending);
        Ok(lacks_scope || self.grant().await?.is_none())
    }

    async fn grant(&self) -> Result<Option<Arc<Grant>>> {
        grant::current(&self.account, &self.remote).await
    }

    /// The token after a renewal, which may have ended the grant.
    async fn renewed_token(&self) -> Result<Option<Arc<Secret>>> {
        if let Some(grant) = self.grant().await? {
            return Ok(Some(grant.access.clone()));
        }
        let row = self.account.row()?;
        row.ended
            .as_ref()
            .map_or(Ok(None), |ended| Err(ended.error.0.clone()))
    }

    fn is_new(&self, grant: &Grant) -> bool {
        let new_for = grant
            .life()
            .map_or(NEW_TOKEN_AGE, |life| NEW_TOKEN_AGE.min(life / 4));
        let untried = self.account.cache.untried.lock().as_ref() == Some(&grant.access);
        untried && until(grant.obtained_at, self.account.env().now()) < new_for
    }
}

#[async_trait]
impl TokenSource for Tokens {
    async fn token(&self) -> Result<Option<Arc<Secret>>> {
        if let Auth::Supplier(supplier) = &self.auth {
            let token = Box::pin(with_timeout(supplier.token(None))).await?;
            return Ok(Some(Arc::new(token)));
        }
        let Some(grant) = self.grant().await? else {
            let headers = &self.remote.token_headers;
            if headers.is_empty() || self.remote.uses_client_credentials() {
                return Ok(None);
            }
            return Err(Error::new(Code::SignInRequired, headers.request()));
        };
        let now = self.account.env().now();
        if !grant.is_due(now) {
            return Ok(Some(grant.access.clone()));
        }
        if grant.is_expired(now) {
            Box::pin(renew(&self.account, &self.remote, Reason::Due)).await?;
        } else {
            Box::pin(renew_early(&self.account, &self.remote)).await;
        }
        self.renewed_token().await
    }

    async fn rejected(
        &self,
        token: Option<&Secret>,
        challenge: Option<&Challenge>,
    ) -> Result<Option<Arc<Secret>>> {
        if let Auth::Supplier(supplier) = &self.auth {
            let next = with_timeout(supplier.token(token)).await?;
            if Some(&next) == token {
                let message = "the server rejected the supplied token";
                return Err(Error::new(Code::TokenRejected, message)
                    .with_hint("have the program supply another token, then reconnect"));
            }
            return Ok(Some(Arc::new(next)));
        }
        if token.is_none() {
            // Another process may have signed in a moment ago.
            self.account.reload().await?;
        }
        let reason = match self.grant().await? {
            None if self.remote.uses_client_credentials() => Reason::Missing(challenge.cloned()),
            None => return Ok(None),
            Some(grant) if Some(&*grant.access) != token => return self.token().await,
            Some(grant) => Reason::Rejected {
                is_new: self.is_new(&grant),
                token: grant.access.clone(),
                challenge: challenge.cloned(),
            },
        };
        renew(&self.account, &self.remote, reason).await?;
        self.renewed_token().await
    }

    async fn is_worth_replacing(&self, token: &Secret) -> bool {
        let Auth::Provider(_) = self.auth else {
            return false;
        };
        let Ok(Some(grant)) = self.grant().await else {
            return false;
        };
        let now = self.account.env().now();
        let may_have_expired = |life| until(grant.obtained_at, now) > life / 2;
        *grant.access != *token
            || grant.life().is_some_and(may_have_expired)
            || grant.may_need_scopes(now)
    }

    fn headers_for(&self, token: &Secret) -> Option<Result<HeaderMap>> {
        let (account, headers) = (&self.account, &self.remote.token_headers);
        if headers.is_empty() {
            return None;
        }
        let epoch = account.epoch().ok()?;
        let grant = account.cache.get(epoch, &self.remote.url_digest).flatten();
        let is_from_oauth = grant.is_some_and(|grant| grant.origin.is_some());
        (!is_from_oauth).then(|| headers.carrying(token.expose()))
    }
}
