//! An account's row: everything about signing in to one server, except the grant itself, which the
//! auth provider keeps. Being one row, a sign-in and its effect change together.

use std::time::Duration;

use mcpkeep_core::{Code, Error, Link, Secret, Timestamp, after, digest};
use mcpkeep_oauth::{Client, Provider};
use mcpkeep_store::Key;
use mcpkeep_wire::http::Challenge;
use serde::{Deserialize, Serialize};

use super::{Row, Stored};

/// On every account with a sign-in that returns to a port of ours.
pub(crate) const CALLBACK_TAG: &str = "callback";
/// How long an ended sign-in is remembered, so that a late visitor is told what became of it.
const AFTERLIFE: Duration = Duration::from_secs(3600);
const MAX_SIGN_INS: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct AccountRow {
    /// For the auth provider, when no server is at hand.
    pub server: String,
    pub label: String,
    /// Whether its servers are managed ones. Version 0.1.0 did not record this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub managed: Option<bool>,
    /// No server uses it. The row goes once its clean-up is done.
    pub removed: bool,
    /// No server uses it, but its grant waits until then for one to be attached again.
    pub kept_until: Option<Timestamp>,
    /// A grant from an earlier generation is void, even while the auth provider still has it.
    pub generation: u64,
    /// Raised whenever the credentials change other than by a refresh.
    pub epoch: u64,
    pub signed_in: bool,
    pub ended: Option<Ended>,
    /// Why the last try to sign in came to nothing.
    pub setback: Option<Error>,
    pub link_owed: bool,
    /// The server's last challenge, which may be the only way to its metadata.
    pub challenge: Option<Challenge>,
    pub step_up: Option<StepUp>,
    /// The issuer that a configured client has worked at, and so belongs to.
    pub client_issuer: Option<String>,
    pub registrations: Vec<Registration>,
    pub sign_ins: Vec<SignIn>,
    pub cleanup: Option<Cleanup>,
}

/// Why there is no grant any more.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ended {
    pub error: Error,
    pub at: Timestamp,
}

/// Scopes beyond the first sign-in's.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StepUp {
    pub scopes: Vec<String>,
    pub offers: u32,
    pub pending: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub issuer: String,
    pub redirect_uri: String,
    pub client: Client,
    pub doubt: Doubt,
}

/// Whether the issuer may have forgotten a client, in which case it shows an error page that we
/// never see.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Doubt {
    None,
    /// Ask the issuer before the next use.
    Slight,
    /// Register afresh.
    Strong,
}

/// A void grant is still with the auth provider.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Cleanup {
    pub revoke: bool,
    pub since: Timestamp,
    pub due_at: Timestamp,
    pub failures: u32,
}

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
    /// The invitation that a browser opened to begin it. That one's link is shown in its place.
    pub invitation: Option<String>,
    /// A digest of what names the only browser that may bring its callback.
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
    Agreed {
        code: Secret,
        verifier: Secret,
        due_at: Timestamp,
        failures: u32,
        delay: Option<Error>,
    },
    Done,
    Ended(Error),
}

pub(crate) fn state_tag(state: &str) -> String {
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

    /// Whether any process should step in, to exchange its code or to end it.
    pub fn has_overdue_code(&self, now: Timestamp) -> bool {
        matches!(self.stage, Stage::Agreed { .. }) && self.due_at() <= Some(now)
    }

    pub fn is_invitation(&self) -> bool {
        matches!(self.stage, Stage::Invited { .. })
    }

    /// Whether an end with this error is news for whoever waits. An attempt that was only abandoned
    /// is none while its invitation stands.
    pub fn is_set_back_by(&self, error: &Error) -> bool {
        let was_answered = matches!(error.code(), Code::SignInDeclined | Code::SignInFailed);
        !self.superseded && (self.invitation.is_none() || was_answered)
    }

    fn due_at(&self) -> Option<Timestamp> {
        Some(match self.stage {
            Stage::Invited { .. } => return None,
            Stage::Waiting { .. } => self.expires_at,
            Stage::Agreed { due_at, .. } => due_at.min(self.expires_at),
            Stage::Done | Stage::Ended(_) => after(self.expires_at, AFTERLIFE),
        })
    }
}

impl AccountRow {
    pub fn key(tenant: &str, id: &str) -> Key {
        Key::new(Self::KIND, tenant, "", id)
    }

    /// The stored row, or a new one. In a damaged row's place its numbers start at that row's
    /// version, which no earlier grant or challenge can match.
    pub fn or_anew(stored: Option<Stored<Self>>) -> Self {
        match stored {
            Some(Stored { row: Ok(row), .. }) => row,
            Some(Stored { version, .. }) => Self {
                generation: version,
                epoch: version,
                ..Self::default()
            },
            None => Self::default(),
        }
    }

    /// No server uses it, so nothing may be begun for it.
    pub fn is_unused(&self) -> bool {
        self.removed || self.kept_until.is_some()
    }

    pub fn sign_in(&self, id: &str) -> Option<&SignIn> {
        self.sign_ins.iter().find(|sign_in| sign_in.id == id)
    }

    pub fn sign_in_mut(&mut self, id: &str) -> Option<&mut SignIn> {
        self.sign_ins.iter_mut().find(|sign_in| sign_in.id == id)
    }

    /// Ends a pending sign-in without a grant.
    pub fn end_sign_in(&mut self, id: &str, error: Error, doubt: Doubt) {
        let Some(sign_in) = self.sign_in_mut(id).filter(|sign_in| !sign_in.is_over()) else {
            return;
        };
        sign_in.stage = Stage::Ended(error.clone());
        let (client, superseded) = (sign_in.client.id.clone(), sign_in.superseded);
        let is_setback = sign_in.is_set_back_by(&error);
        if superseded {
            return;
        }
        if is_setback {
            self.setback = Some(error);
        }
        for registration in self
            .registrations
            .iter_mut()
            .filter(|r| r.client.id == client)
        {
            registration.doubt = registration.doubt.max(doubt);
        }
    }

    /// Ends a sign-in that nobody has agreed to yet, and the attempts that were begun from it.
    pub fn cancel_sign_in(&mut self, id: &str, now: Timestamp) {
        let mut ids = Vec::new();
        for sign_in in &mut self.sign_ins {
            let is_meant = sign_in.id == id || sign_in.invitation.as_deref() == Some(id);
            if is_meant && matches!(sign_in.stage, Stage::Invited { .. } | Stage::Waiting { .. }) {
                if sign_in.is_invitation() {
                    sign_in.expires_at = now;
                }
                ids.push(sign_in.id.clone());
            }
        }
        for id in ids {
            let error = Error::new(Code::SignInCancelled, "the sign-in was cancelled");
            // People also give up because the provider showed them an error page.
            self.end_sign_in(&id, error, Doubt::Slight);
        }
    }

    /// Makes room by forgetting an ended sign-in, or else the oldest link that nobody has agreed to.
    pub fn add_sign_in(&mut self, sign_in: SignIn, now: Timestamp) {
        if self.sign_ins.len() >= MAX_SIGN_INS {
            let over = self.sign_ins.iter().position(SignIn::is_over);
            let is_waiting = |s: &SignIn| matches!(s.stage, Stage::Waiting { .. });
            let waiting = || self.sign_ins.iter().position(is_waiting);
            let agreed = || self.sign_ins.iter().position(|s| !s.is_invitation());
            let place = over.or_else(waiting).or_else(agreed);
            self.sign_ins.remove(place.unwrap_or(0));
        }
        self.sign_ins.push(sign_in);
        self.end_needless_invitations(now);
    }

    fn end_needless_invitations(&mut self, now: Timestamp) {
        for sign_in in &mut self.sign_ins {
            if sign_in.is_invitation() && sign_in.superseded {
                (sign_in.stage, sign_in.expires_at) = (Stage::Done, now);
            }
        }
    }

    /// Ends a sign-in whose time is up, and says so.
    pub fn expire_sign_in(&mut self, id: &str) -> Error {
        self.end_sign_in(id, expired(), Doubt::Strong);
        expired()
    }

    /// Ends the links whose time is up, and forgets the sign-ins that ended long ago. A stored code
    /// is left to the exchange, since the grant that it bought may be saved already.
    pub fn expire_sign_ins(&mut self, now: Timestamp) {
        let lapsed = self
            .sign_ins
            .iter()
            .filter(|s| !s.is_over() && !s.has_overdue_code(now) && s.expires_at <= now);
        for id in lapsed.map(|sign_in| sign_in.id.clone()).collect::<Vec<_>>() {
            self.expire_sign_in(&id);
        }
        self.sign_ins
            .retain(|sign_in| !sign_in.is_over() || Some(now) < sign_in.due_at());
    }

    /// Records that the auth provider now holds new credentials.
    pub fn credentials_saved(&mut self, now: Timestamp) {
        self.epoch += 1;
        self.signed_in = true;
        (self.ended, self.setback, self.link_owed) = (None, None, false);
        self.sign_ins
            .iter_mut()
            .for_each(|sign_in| sign_in.superseded = true);
        self.end_needless_invitations(now);
    }

    /// Voids the grant at once. Revoking and deleting it come after, and may be repeated.
    pub fn void_grant(&mut self, why: Error, revoke: bool, now: Timestamp) {
        self.generation += 1;
        self.epoch += 1;
        self.signed_in = false;
        (self.ended, self.setback) = (
            Some(Ended {
                error: why,
                at: now,
            }),
            None,
        );
        self.owe_cleanup(revoke, now);
        for registration in &mut self.registrations {
            registration.doubt = registration.doubt.max(Doubt::Slight);
        }
    }

    pub fn owe_cleanup(&mut self, revoke: bool, now: Timestamp) {
        let revoke = revoke || self.cleanup.as_ref().is_some_and(|cleanup| cleanup.revoke);
        self.cleanup = Some(Cleanup {
            revoke,
            since: now,
            due_at: now,
            failures: 0,
        });
    }

    /// Voids the grant and every pending sign-in.
    pub fn sign_out(&mut self, now: Timestamp) {
        self.void_grant(Error::new(Code::SignedOut, "signed out"), true, now);
        self.sign_ins.clear();
        (self.step_up, self.link_owed) = (None, false);
    }

    /// Leaves only what the clean-up needs.
    pub fn remove(&mut self, now: Timestamp) {
        self.sign_out(now);
        let Self {
            server,
            label,
            generation,
            epoch,
            cleanup,
            ..
        } = std::mem::take(self);
        *self = Self {
            server,
            label,
            generation,
            epoch,
            cleanup,
            removed: true,
            ..Self::default()
        };
    }
}

fn expired() -> Error {
    Error::new(Code::SignInExpired, "the sign-in link has expired")
}

impl Row for AccountRow {
    const KIND: &'static str = "account";

    fn tags(&self) -> Vec<String> {
        let callback = self
            .sign_ins
            .iter()
            .any(|s| s.loopback)
            .then(|| CALLBACK_TAG.to_owned());
        self.sign_ins
            .iter()
            .map(|sign_in| sign_in.id.clone())
            .chain(callback)
            .collect()
    }

    fn due_at(&self) -> Option<Timestamp> {
        self.sign_ins
            .iter()
            .filter_map(SignIn::due_at)
            .chain(self.cleanup.as_ref().map(|c| c.due_at))
            .chain(self.kept_until)
            .min()
    }
}
