//! A completed sign-in, and its way to and from the auth provider.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Backoff, Code, Error, Result, Secret, Timestamp, after, until};
use mcpkeep_oauth::{Client, Party, Provider, Tokens};
use serde::{Deserialize, Serialize};

use super::AuthProvider;
use crate::records::unreadable;

/// Between tries to store tokens that exist nowhere else.
pub(super) const SAVE_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(50), Duration::from_millis(400));
/// After a store outage the lease is free, while its last holder may still have a reply to store.
/// The next holder leaves it this long to do so, before sending what that reply has spent.
pub(super) const SAVE_GRACE: Duration = Duration::from_millis(1500);
const MAX_HEAD_START: Duration = Duration::from_secs(300);
const PROVIDER_DEADLINE: Duration = Duration::from_secs(30);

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
    pub origin: Option<Origin>,
    #[serde(default)]
    pub attempts: Attempts,
}

/// What has become of the tries to refresh these tokens.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Attempts {
    /// One was begun, and its end is not stored.
    pub is_open: bool,
    /// An earlier one may have spent the refresh token.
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
pub(super) struct Origin {
    pub provider: Provider,
    pub client: Client,
    pub resource: Option<String>,
    pub scopes: Vec<String>,
    pub client_credentials: bool,
}

impl Origin {
    pub fn party(&self) -> Party<'_> {
        Party {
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
        origin: Origin,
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

    pub fn can_renew(&self) -> bool {
        self.origin
            .as_ref()
            .is_some_and(|origin| origin.client_credentials || self.refresh.is_some())
    }

    pub fn life(&self) -> Option<Duration> {
        self.expires_at
            .map(|expires_at| until(self.obtained_at, expires_at))
    }

    /// When it needs attention: in the last fifth of its life, so a short one does not loop.
    pub fn due_at(&self) -> Option<Timestamp> {
        let life = self.life()?;
        let head_start = if self.can_renew() {
            (life / 5).min(MAX_HEAD_START)
        } else {
            Duration::ZERO
        };
        Some(after(self.obtained_at, life - head_start))
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.due_at().is_some_and(|due_at| due_at <= now)
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expires_at| expires_at <= now)
    }
}

/// An auth provider that speaks in grants, and whose calls have a deadline.
#[derive(Clone)]
pub(super) struct Vault(pub Arc<dyn AuthProvider>);

impl Vault {
    pub async fn load(&self) -> Result<Option<(Grant, u64)>> {
        let Some(saved) = bounded(self.0.load()).await? else {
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
                bounded(self.0.delete(None)).await.map(|_| None)
            }
            loaded => loaded,
        }
    }

    pub async fn save(&self, grant: &Grant, replaces: Option<u64>) -> Result<bool> {
        let data = serde_json::to_string(grant)
            .map_err(|why| Error::new(Code::Internal, why.to_string()))?;
        bounded(self.0.save(&data.into(), replaces)).await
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

    /// No lease can cover this: a process may stand still between checking it and deleting.
    pub async fn delete(&self, version: u64) -> Result<bool> {
        bounded(self.0.delete(Some(version))).await
    }
}

pub(super) fn changed_meanwhile() -> Error {
    Error::new(
        Code::StoreUnavailable,
        "another process changed the sign-in at the same moment",
    )
}

pub(super) async fn bounded<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| {
        Error::new(
            Code::StoreUnavailable,
            "the auth provider did not answer in time",
        )
    };
    tokio::time::timeout(PROVIDER_DEADLINE, call)
        .await
        .map_err(late)?
}
