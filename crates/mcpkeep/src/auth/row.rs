//! An account's row: all that is stored about signing in to one server, except the grant, which the
//! auth provider keeps. Pending sign-ins are part of it, so that one write ends a sign-in and records
//! its effect.

use mcpkeep_core::{Code, Error, StoredError, Timestamp};
use mcpkeep_oauth::Client;
use mcpkeep_store::Key;
use mcpkeep_wire::http::Challenge;
use serde::{Deserialize, Serialize};

use super::sign_in::expired;
use super::{SignIn, Stage};
use crate::db::{Row, Stored};
use crate::env::Env;

/// On every account with a sign-in that returns to a loopback port of ours.
pub(super) const CALLBACK_TAG: &str = "callback";
const MAX_SIGN_INS: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct AccountRow {
    /// The name of a server that uses it, for the auth factory and for events.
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
    /// The last epoch whose pasted token was reported as rejected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected_in: Option<u64>,
    /// Why the last try to sign in failed.
    #[serde(rename = "setback")]
    pub last_failure: Option<StoredError>,
    /// A sign-in is needed, and no process has made its link yet.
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
    pub error: StoredError,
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
    #[serde(rename = "doubt")]
    pub check: ClientCheck,
}

/// What to do before a registered client is used again. An issuer that has forgotten the client
/// shows the person an error page, and we never hear of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ClientCheck {
    None,
    /// Ask the issuer whether it still knows the client.
    #[serde(rename = "slight")]
    Probe,
    #[serde(rename = "strong")]
    RegisterAgain,
}

/// The auth provider still holds a grant that is void, and this is the work of deleting it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Cleanup {
    pub revoke: bool,
    pub since: Timestamp,
    pub due_at: Timestamp,
    pub failures: u32,
}

impl AccountRow {
    pub fn key(tenant: &str, id: &str) -> Key {
        Key::new(Self::KIND, tenant, "", id)
    }

    /// The stored row, or a new one. In place of a damaged row, the generation and epoch start at
    /// that row's version, so that no earlier grant or challenge matches them.
    pub fn or_new(stored: Option<Stored<Self>>) -> Self {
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
    pub fn end_sign_in(&mut self, id: &str, error: Error, check: ClientCheck) {
        let Some(sign_in) = self.sign_in_mut(id).filter(|sign_in| !sign_in.is_over()) else {
            return;
        };
        sign_in.stage = Stage::Ended(StoredError(error.clone()));
        let (client, superseded) = (sign_in.client.id.clone(), sign_in.superseded);
        let is_reported = sign_in.is_reported_failure(&error);
        if superseded {
            return;
        }
        if is_reported {
            self.last_failure = Some(StoredError(error));
        }
        for registration in self
            .registrations
            .iter_mut()
            .filter(|r| r.client.id == client)
        {
            registration.check = registration.check.max(check);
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
            self.end_sign_in(&id, error, ClientCheck::Probe);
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
        self.end_sign_in(id, expired(), ClientCheck::RegisterAgain);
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
    pub fn credentials_saved(&mut self, env: &Env) {
        // An account that is removed and made again counts from zero. A random step keeps it from
        // reaching an epoch under which a suspended process still has the old grant cached.
        self.epoch += 1 + (env.random_number() >> 32);
        self.signed_in = true;
        (self.ended, self.last_failure, self.link_owed) = (None, None, false);
        self.sign_ins
            .iter_mut()
            .for_each(|sign_in| sign_in.superseded = true);
        self.end_needless_invitations(env.now());
    }

    /// Voids the grant at once. Revoking and deleting it come after, and may be repeated.
    pub fn void_grant(&mut self, why: Error, revoke: bool, now: Timestamp) {
        self.generation += 1;
        self.epoch += 1;
        self.signed_in = false;
        (self.ended, self.last_failure) = (
            Some(Ended {
                error: StoredError(why),
                at: now,
            }),
            None,
        );
        self.schedule_cleanup(revoke, now);
        self.probe_clients_before_use();
    }

    pub fn probe_clients_before_use(&mut self) {
        for registration in &mut self.registrations {
            registration.check = registration.check.max(ClientCheck::Probe);
        }
    }

    /// The scopes that a server has asked for beyond the first sign-in's.
    pub fn extra_scopes(&self) -> &[String] {
        self.step_up.as_ref().map_or(&[], |step_up| &step_up.scopes)
    }

    pub fn schedule_cleanup(&mut self, revoke: bool, now: Timestamp) {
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
