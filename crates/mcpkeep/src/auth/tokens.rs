//! Giving a connection a token for each request.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::{Code, Error, Result, Secret, after, until};
use mcpkeep_wire::TokenSource;
use mcpkeep_wire::http::Challenge;

use super::grant::{Grant, bounded};
use super::renewal::Reason;
use super::{Account, Auth, Remote};
use crate::records::AccountRow;

/// Bounds the background refreshes of a token that lives only a moment.
const MIN_REST: Duration = Duration::from_secs(5);
const BRAND_NEW: Duration = Duration::from_secs(10);

/// The grant as last loaded, so that a call needs no store.
pub(super) struct Cached {
    epoch: u64,
    grant: Option<Arc<Grant>>,
}

/// One connection's way to its account's tokens.
pub(crate) struct Tokens {
    pub account: Arc<Account>,
    pub remote: Arc<Remote>,
    pub auth: Auth,
}

impl Account {
    pub(super) fn cache(&self, epoch: u64, grant: Option<Arc<Grant>>) {
        *self.cached.lock() = Some(Cached { epoch, grant });
    }

    /// The grant in force and its version, from the auth provider.
    pub(super) async fn load_grant(&self, remote: &Remote) -> Result<Option<(Grant, u64)>> {
        let generation = self.row()?.generation;
        let loaded = self.vault().await?.load().await?;
        Ok(loaded.filter(|(grant, _)| {
            grant.generation == generation && grant.server_url == remote.url_digest
        }))
    }

    pub(super) async fn grant(&self, remote: &Remote) -> Result<Option<Arc<Grant>>> {
        let epoch = self.row()?.epoch;
        let cached = || {
            let cached = self.cached.lock();
            let grant = cached
                .as_ref()
                .filter(|cached| cached.epoch == epoch)?
                .grant
                .clone();
            Some(grant.filter(|grant| grant.server_url == remote.url_digest))
        };
        if let Some(grant) = cached() {
            return Ok(grant);
        }
        let loaded = Box::pin(self.load_grant(remote))
            .await?
            .map(|(grant, _)| Arc::new(grant));
        // A refresh that ended while we were loading has cached something newer.
        Ok(cached().unwrap_or_else(|| {
            self.cache(epoch, loaded.clone());
            loaded
        }))
    }

    /// Notes that a handshake succeeded, with a token or with none.
    pub async fn note_accepted(&self) -> Result<()> {
        *self.untried.lock() = None;
        let row = self.row()?;
        if row
            .ended
            .as_ref()
            .is_some_and(|ended| ended.error.code() == Code::SignedOut)
        {
            self.update(|current| {
                current.ended.take_if(|_| current.epoch == row.epoch);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    fn is_brand_new(&self, grant: &Grant) -> bool {
        let new_for = grant
            .life()
            .map_or(BRAND_NEW, |life| BRAND_NEW.min(life / 4));
        let untried = self.untried.lock().as_ref() == Some(&grant.access);
        untried && until(grant.obtained_at, self.shared.now()) < new_for
    }
}

impl Tokens {
    /// Stops saying that the account is signed in if the auth provider has lost its grant.
    pub async fn note_if_lost(&self) -> Result<()> {
        let row = self.account.row()?;
        let Auth::Provider(provider) = &self.auth else {
            return Ok(());
        };
        if !row.signed_in || bounded(provider.load()).await?.is_some() {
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
        let shared = &self.account.shared;
        loop {
            let rested = after(shared.now(), MIN_REST);
            let grant = match self.auth {
                Auth::Provider(_) => self.account.grant(&self.remote).await,
                Auth::Supplier(_) => Ok(None),
            };
            match grant
                .map(|grant| grant.and_then(|grant| Some((grant.due_at()?, grant.can_renew()))))
            {
                Ok(Some((due_at, true))) => shared.sleep_until(due_at.max(rested)).await,
                Ok(Some((due_at, false))) => shared.sleep_until(due_at).await,
                Ok(None) => std::future::pending().await,
                Err(error) => return error,
            }
            if let Err(error) = self.token().await {
                return error;
            }
        }
    }

    /// The token after a renewal, which may have ended the grant.
    async fn renewed(&self) -> Result<Option<Arc<Secret>>> {
        match self.account.grant(&self.remote).await? {
            Some(grant) => Ok(Some(grant.access.clone())),
            None => self
                .account
                .row()?
                .ended
                .as_ref()
                .map_or(Ok(None), |ended| Err(ended.error.clone())),
        }
    }
}

#[async_trait]
impl TokenSource for Tokens {
    async fn token(&self) -> Result<Option<Arc<Secret>>> {
        if let Auth::Supplier(supplier) = &self.auth {
            return Ok(Some(Arc::new(
                Box::pin(bounded(supplier.token(None))).await?,
            )));
        }
        let Some(grant) = self.account.grant(&self.remote).await? else {
            return Ok(None);
        };
        let now = self.account.shared.now();
        if !grant.is_due(now) {
            return Ok(Some(grant.access.clone()));
        }
        if grant.is_expired(now) {
            Box::pin(self.account.renew(&self.remote, Reason::Due)).await?;
        } else {
            Box::pin(self.account.renew_early(&self.remote)).await;
        }
        self.renewed().await
    }

    async fn rejected(
        &self,
        token: Option<&Secret>,
        challenge: Option<&Challenge>,
    ) -> Result<Option<Arc<Secret>>> {
        if let Auth::Supplier(supplier) = &self.auth {
            let next = bounded(supplier.token(token)).await?;
            if Some(&next) == token {
                return Err(Error::new(
                    Code::TokenRejected,
                    "the server rejected the supplied token",
                )
                .with_hint("have the program supply another token, then reconnect"));
            }
            return Ok(Some(Arc::new(next)));
        }
        if token.is_none() {
            // Another process may have signed in a moment ago.
            self.account.reload().await?;
        }
        let reason = match self.account.grant(&self.remote).await? {
            None if self.remote.acts_alone() => Reason::Missing(challenge.cloned()),
            None => return Ok(None),
            Some(grant) if Some(&*grant.access) != token => return self.token().await,
            Some(grant) => Reason::Rejected {
                brand_new: self.account.is_brand_new(&grant),
                token: grant.access.clone(),
                challenge: challenge.cloned(),
            },
        };
        self.account.renew(&self.remote, reason).await?;
        self.renewed().await
    }

    async fn has_aged(&self, token: &Secret) -> bool {
        let Auth::Provider(_) = self.auth else {
            return false;
        };
        let Ok(Some(grant)) = self.account.grant(&self.remote).await else {
            return false;
        };
        let age = until(grant.obtained_at, self.account.shared.now());
        *grant.access != *token || grant.life().is_some_and(|life| age > life / 2)
    }
}
