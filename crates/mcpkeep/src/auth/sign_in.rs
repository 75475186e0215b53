//! One pending or recently ended sign-in, as its account's row stores it.

use std::time::Duration;

use mcpkeep_core::{Code, Error, Link, Secret, StoredError, Timestamp, after, digest};
use mcpkeep_oauth::{Client, Provider};
use serde::{Deserialize, Serialize};

/// An ended sign-in is remembered this long, so that a late callback is told what became of it.
const ENDED_KEPT_FOR: Duration = Duration::from_secs(3600);

/// One OAuth attempt, with all that any process needs to finish it, or an invitation to make one.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SignIn {
    /// The lookup tag, made from the `state` parameter.
    pub id: String,
    pub agent: String,
    pub server: String,
    /// A digest of the URL with its variables resolved, which the grant is bound to.
    pub server_url: String,
    pub provider: Provider,
    pub client: Client,
    pub resource: Option<String>,
    pub scopes: Vec<String>,
    pub redirect_uri: String,
    /// The redirect URI comes from the spec, so every process shares it.
    pub redirect_is_fixed: bool,
    /// A waiting process should listen at the redirect URI.
    pub loopback: bool,
    /// Another sign-in has finished since. This one still works, but is no longer shown.
    pub superseded: bool,
    /// A digest of the link, by which a waiter finds it again after it has ended.
    pub link_digest: String,
    /// The invitation that a browser opened to begin it. Statuses show the invitation's link.
    pub invitation: Option<String>,
    /// A digest of the secret of the only browser that may bring its callback.
    pub browser: Option<String>,
    pub expires_at: Timestamp,
    pub stage: Stage,
}

/// The verifier and code exist only in the stages that need them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// A link to our own start page. It does not expire, and each visit makes an attempt.
    Invited {
        url: String,
    },
    Waiting {
        url: String,
        verifier: Secret,
    },
    #[serde(rename = "agreed")]
    CodeReceived {
        code: Secret,
        verifier: Secret,
        due_at: Timestamp,
        failures: u32,
        /// Why the last try to exchange the code failed.
        delay: Option<StoredError>,
    },
    Done,
    Ended(StoredError),
}

pub(super) fn state_tag(state: &str) -> String {
    format!("state:{}", digest([state]))
}

impl SignIn {
    /// The link, while it can be redeemed.
    pub fn link(&self, now: Timestamp) -> Option<Link> {
        match &self.stage {
            Stage::Invited { url } => Some(Link::new(url.clone(), None, false)),
            Stage::Waiting { url, .. } if now < self.expires_at => {
                Some(Link::new(url.clone(), Some(self.expires_at), self.loopback))
            }
            _ => None,
        }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Done | Stage::Ended(_))
    }

    /// Whether its code has waited so long that any process should exchange it, or end the sign-in.
    pub fn has_overdue_code(&self, now: Timestamp) -> bool {
        matches!(self.stage, Stage::CodeReceived { .. }) && self.due_at() <= Some(now)
    }

    pub fn is_invitation(&self) -> bool {
        matches!(self.stage, Stage::Invited { .. })
    }

    /// Whether ending with this error should show in the status. An attempt that was only abandoned
    /// does not, while its invitation can still be opened.
    pub fn is_reported_failure(&self, error: &Error) -> bool {
        let was_answered = matches!(error.code(), Code::SignInDeclined | Code::SignInFailed);
        !self.superseded && (self.invitation.is_none() || was_answered)
    }

    pub(super) fn due_at(&self) -> Option<Timestamp> {
        Some(match self.stage {
            Stage::Invited { .. } => return None,
            Stage::Waiting { .. } => self.expires_at,
            Stage::CodeReceived { due_at, .. } => due_at.min(self.expires_at),
            Stage::Done | Stage::Ended(_) => after(self.expires_at, ENDED_KEPT_FOR),
        })
    }
}

pub(super) fn expired() -> Error {
    Error::new(Code::SignInExpired, "the sign-in link has expired")
}
