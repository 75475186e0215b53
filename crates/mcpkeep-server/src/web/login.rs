//! A browser's login: what it may do, how long it lasts, and how a request shows it.
//!
//! Cookies ignore ports, so every program that serves on this host receives ours. The API therefore
//! also needs a token, which the page keeps in its origin's storage. The cookie holds an encrypted
//! API key, so a login survives a restart, and ends on every replica at logout or with its tenant.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep::Timestamp;
use serde::{Deserialize, Serialize};

use crate::access::key::ApiKey;

const CONSOLE_TTL: Duration = Duration::from_secs(30 * 24 * 3600);
/// We are not told when a person logs out of the platform, and logging in again is one redirect.
const PLATFORM_CONSOLE_TTL: Duration = Duration::from_secs(12 * 3600);
/// How long a login for one sign-in may begin attempts at it.
const SIGN_IN_START_TIMEOUT: Duration = Duration::from_secs(600);

/// What a login may do.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Access {
    /// Use the whole page, and begin any of the tenant's sign-ins.
    Console,
    /// Begin the sign-in with this id. It has no token, so it cannot call the API.
    SignIn(String),
}

impl Access {
    /// How long a login with this access lasts.
    pub(super) fn login_ttl(&self, is_from_platform: bool, sign_in_ttl: Duration) -> Duration {
        match self {
            Self::Console if is_from_platform => PLATFORM_CONSOLE_TTL,
            Self::Console => CONSOLE_TTL,
            // The callback needs the login too, even when it is late and only shows an error.
            Self::SignIn(_) => SIGN_IN_START_TIMEOUT + 2 * sign_in_ttl,
        }
    }
}

/// What the cookie holds.
#[derive(Serialize, Deserialize)]
pub(super) struct Sealed {
    pub key: String,
    pub token_digest: Option<u128>,
    pub access: Option<Access>,
}

/// A valid login that a request's cookie holds.
pub(crate) struct Login {
    pub tenant: String,
    pub key: Arc<ApiKey>,
    /// With `None`, it can only finish a sign-in that its browser has already begun.
    pub access: Option<Access>,
}

impl Login {
    pub fn is_console(&self) -> bool {
        self.access == Some(Access::Console)
    }

    pub fn may_start(&self, sign_in: &str, now: Timestamp) -> bool {
        let age = now.duration_since(self.key.created_at).unsigned_abs();
        match &self.access {
            Some(Access::Console) => true,
            Some(Access::SignIn(id)) => id == sign_in && age < SIGN_IN_START_TIMEOUT,
            None => false,
        }
    }
}
