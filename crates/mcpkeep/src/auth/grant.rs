//! A grant: the tokens from a completed sign-in, as the auth provider stores them and as they are cached.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Backoff, Code, Error, Result, Secret, Timestamp, after, until};
use mcpkeep_oauth::{Client, Provider, TokenClient, Tokens};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Account, AuthProvider, Remote};
use crate::db::unreadable;

/// The wait between tries to store tokens that exist only in memory.
pub(super) const SAVE_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(50), Duration::from_millis(400));
/// After a store outage the lease is free, but its last holder may still have new tokens to store.
/// The next holder waits this long before it sends a code or refresh token that may be spent.
pub(super) const SAVE_GRACE: Duration = Duration::from_millis(1500);
/// A server that rejects a token this young would reject another like it too.
pub(super) const NEW_TOKEN_AGE: Duration = Duration::from_secs(10);
const MAX_REFRESH_LEAD: Duration = Duration::from_secs(300);
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    /// The sign-in that made it. It lasts through refreshes.
    pub id: String,
    pub generation: u64,
    pub server_url: String,
    pub access: Arc<Secret>,
    pub refresh: Option<Secret>,
    pub obtained_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// `None` for a pasted token.
    pub origin: Option<GrantOrigin>,
    #[serde(default)]
    pub attempts: Attempts,
    #[serde(default)]
    pub scopes: GrantedScopes,
}

/// A refresh without `scope` should keep the granted scopes. Microsoft Entra may issue a token for
/// another resource then, and other providers refuse a refresh that has one. So they are repeated
/// only after the server has rejected a token from a refresh without them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct GrantedScopes {
    /// As the reply to the sign-in listed them, if it did.
    pub listed: Option<Vec<String>>,
    pub on_refresh: ScopesOnRefresh,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ScopesOnRefresh {
    #[default]
    NoRefreshYet,
    Omitted,
    Repeated,
    /// The provider refused a refresh with them, and took one without.
    Refused,
}

/// What is known of attempts to refresh these tokens.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Attempts {
    /// A request was begun, and its outcome is not stored.
    pub is_open: bool,
    /// An earlier request may have spent the refresh token.
    pub cut_short: bool,
    /// The issuer's `Retry-After`, which holds for every process.
    pub barred_until: Option<Timestamp>,
}

impl Attempts {
    pub fn may_have_spent(self) -> bool {
        self.is_open || self.cut_short
    }
}

/// The only endpoints and client that the grant is ever used with.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct GrantOrigin {
    pub provider: Provider,
    pub client: Client,
    pub resource: Option<String>,
    pub scopes: Vec<String>,
    pub client_credentials: bool,
}

impl GrantOrigin {
    pub fn token_client(&self) -> TokenClient<'_> {
        TokenClient {
            provider: &self.provider,
            client: &self.client,
            resource: self.resource.as_deref(),
        }
    }
}

impl Grant {
    pub fn new(
        id: String,
        generation: u64,
        server_url: String,
        tokens: Tokens,
        origin: GrantOrigin,
    ) -> Self {
        Self {
            id,
            generation,
            server_url,
            access: Arc::new(tokens.access),
            refresh: tokens.refresh,
            obtained_at: tokens.obtained_at,
            expires_at: tokens.expires_at,
            origin: Some(origin),
            attempts: Attempts::default(),
            scopes: GrantedScopes {
                listed: tokens.scopes,
                ..GrantedScopes::default()
            },
        }
    }

    /// A reply without a refresh token leaves the old one in force.
    pub fn refreshed(&self, tokens: Tokens) -> Self {
        Self {
            access: Arc::new(tokens.access),
            refresh: tokens.refresh.or_else(|| self.refresh.clone()),
            obtained_at: tokens.obtained_at,
            expires_at: tokens.expires_at,
            attempts: Attempts::default(),
            ..self.clone()
        }
    }

    /// The scopes that were granted, or else those that were asked for.
    pub fn granted_scopes(&self) -> &[String] {
        let asked = self.origin.as_ref().map(|origin| &origin.scopes);
        (self.scopes.listed.as_ref().or(asked)).map_or(&[], Vec::as_slice)
    }

    /// Whether a rejection of this token may be because its refresh named no scopes.
    pub fn may_need_scopes(&self, now: Timestamp) -> bool {
        self.scopes.on_refresh == ScopesOnRefresh::Omitted
            && !self.granted_scopes().is_empty()
            && !self.attempts.may_have_spent()
            && until(self.obtained_at, now) < NEW_TOKEN_AGE
    }

    pub fn can_renew(&self) -> bool {
        self.origin
            .as_ref()
            .is_some_and(|origin| origin.client_credentials || self.refresh.is_some())
    }

    pub fn life(&self) -> Option<Duration> {
        self.expires_at
            .map(|expires_at| until(self.obtained_at, expires_at))
    }

    /// When to refresh it: in the last fifth of its life, so that a short-lived token is not always due.
    pub fn due_at(&self) -> Option<Timestamp> {
        let life = self.life()?;
        let lead = if self.can_renew() {
            (life / 5).min(MAX_REFRESH_LEAD)
        } else {
            Duration::ZERO
        };
        Some(after(self.obtained_at, life - lead))
    }

    /// When to refresh it if no call does. Tokens that fall due together are spread over the first
    /// half of the time that they have left.
    pub fn background_due_at(&self, random: u64) -> Option<Timestamp> {
        let due_at = self.due_at()?;
        Some(after(
            due_at,
            until(due_at, self.expires_at?) / 2000 * (random % 1000) as u32,
        ))
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.due_at().is_some_and(|due_at| due_at <= now)
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expires_at| expires_at <= now)
    }
}

/// An [`AuthProvider`], with grants in place of text and a time-out on each call.
#[derive(Clone)]
pub(super) struct GrantStore(pub Arc<dyn AuthProvider>);

impl GrantStore {
    pub async fn load(&self) -> Result<Option<(Grant, u64)>> {
        let Some(saved) = with_timeout(self.0.load()).await? else {
            return Ok(None);
        };
        let grant = serde_json::from_str(saved.data.expose())
            .map_err(|_| unreadable("grant", "is incomplete, or from a newer mcpkeep"))?;
        Ok(Some((grant, saved.version)))
    }

    /// As `load`, for those about to replace the grant: a damaged one is cleared out of the way.
    pub async fn load_or_clear(&self) -> Result<Option<(Grant, u64)>> {
        match self.load().await {
            Err(error) if error.code() == Code::UnreadableRecord => {
                with_timeout(self.0.delete(None)).await.map(|_| None)
            }
            loaded => loaded,
        }
    }

    pub async fn save(&self, grant: &Grant, replaces: Option<u64>) -> Result<bool> {
        let data = serde_json::to_string(grant)
            .map_err(|why| Error::new(Code::Internal, why.to_string()))?;
        with_timeout(self.0.save(&data.into(), replaces)).await
    }

    /// Saves new credentials over whatever is there.
    pub async fn replace(&self, grant: &Grant) -> Result<()> {
        let version = self.load_or_clear().await?.map(|(_, version)| version);
        if self.save(grant, version).await? {
            Ok(())
        } else {
            Err(changed_meanwhile())
        }
    }

    /// This checks the version, since a process can be suspended between confirming its lease and deleting.
    pub async fn delete(&self, version: u64) -> Result<bool> {
        with_timeout(self.0.delete(Some(version))).await
    }
}

/// The grant as last loaded, so that a call needs no store.
#[derive(Default)]
pub(super) struct GrantCache {
    /// With the account's epoch at which it was loaded.
    loaded: Mutex<Option<(u64, Option<Arc<Grant>>)>>,
    /// An access token that this process obtained, and that no server has accepted yet.
    pub untried: Mutex<Option<Arc<Secret>>>,
}

impl GrantCache {
    /// `None` if nothing is cached for this epoch, and `Some(None)` if there is no grant.
    pub fn get(&self, epoch: u64, server_url: &str) -> Option<Option<Arc<Grant>>> {
        let loaded = self.loaded.lock();
        let (_, grant) = loaded.as_ref().filter(|(cached, _)| *cached == epoch)?;
        Some(grant.clone().filter(|grant| grant.server_url == server_url))
    }

    pub fn has_pasted_token(&self) -> bool {
        matches!(&*self.loaded.lock(), Some((_, Some(grant))) if grant.origin.is_none())
    }

    pub fn set(&self, epoch: u64, grant: Option<Arc<Grant>>) {
        *self.loaded.lock() = Some((epoch, grant));
    }
}

/// The account's valid grant for this server, with its version, read from the auth provider.
pub(super) async fn load(account: &Account, remote: &Remote) -> Result<Option<(Grant, u64)>> {
    let generation = account.row()?.generation;
    let loaded = account.grant_store().await?.load().await?;
    Ok(loaded.filter(|(grant, _)| {
        grant.generation == generation && grant.server_url == remote.url_digest
    }))
}

/// As [`load`], from the cache if it is there.
pub(super) async fn current(account: &Account, remote: &Remote) -> Result<Option<Arc<Grant>>> {
    let epoch = account.epoch()?;
    let cached = || account.cache.get(epoch, &remote.url_digest);
    if let Some(grant) = cached() {
        return Ok(grant);
    }
    let loaded = Box::pin(load(account, remote)).await?;
    let loaded = loaded.map(|(grant, _)| Arc::new(grant));
    // A refresh that ended while we were loading has cached something newer.
    Ok(cached().unwrap_or_else(|| {
        account.cache.set(epoch, loaded.clone());
        loaded
    }))
}

pub(super) fn changed_meanwhile() -> Error {
    Error::new(
        Code::StoreUnavailable,
        "another process changed the sign-in at the same moment",
    )
}

pub(super) async fn with_timeout<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| {
        Error::new(
            Code::StoreUnavailable,
            "the auth provider did not answer in time",
        )
    };
    tokio::time::timeout(PROVIDER_TIMEOUT, call)
        .await
        .map_err(late)?
}
