//! Deriving a server's [`State`] from its lifecycle and its sign-in.

use jiff::Timestamp;

use super::{Lifecycle, Phase};
use crate::{Class, Error, Link, State};

/// The progress of a server's pending sign-in.
#[derive(Debug, Clone, PartialEq)]
pub enum SignInProgress {
    /// None is pending.
    None,
    /// This link can be redeemed.
    Waiting(Link),
    /// The person has agreed, and the code is being exchanged.
    Exchanging,
    /// The exchange failed for now, and is tried again at this time.
    Delayed(Error, Timestamp),
}

impl Lifecycle {
    /// The state and when it began, derived from the stored facts and the live connection.
    pub fn state(&self, sign_in: SignInProgress) -> (State, Timestamp) {
        // While an attempt is making a sign-in link, show `Connecting` and not `NeedsAuth`.
        let link_on_its_way =
            (self.link_asked || self.owes_link()) && !matches!(sign_in, SignInProgress::Waiting(_));
        let state = match (&self.phase, &self.facts.need) {
            (Phase::Disabled, _) => State::Disabled,
            (Phase::Ready(protocol_version), _) => State::Ready { protocol_version },
            (Phase::Failed(error), _) => State::failed(error.clone()),
            (Phase::Idle | Phase::NeedsAuth(_), Some(need)) => {
                return (needing(&need.error, sign_in), need.since);
            }
            (_, Some(need)) if !link_on_its_way => {
                return (needing(&need.error, sign_in), need.since);
            }
            (Phase::NeedsAuth(error), None) => needing(error, sign_in),
            (Phase::Idle, None) => State::Idle,
            (Phase::Connecting(_), _) => State::Connecting,
            (Phase::Retrying { error, at }, _) => State::Retrying {
                error: error.clone(),
                at: *at,
            },
        };
        (state, self.since)
    }
}

fn needing(error: &Error, sign_in: SignInProgress) -> State {
    let error = error.clone();
    match sign_in {
        SignInProgress::Waiting(link) => State::NeedsAuth {
            error,
            link: Some(link),
        },
        SignInProgress::Exchanging => State::Connecting,
        SignInProgress::Delayed(error, at) => State::Retrying { error, at },
        SignInProgress::None if error.class() == Class::SignIn => {
            State::NeedsAuth { error, link: None }
        }
        SignInProgress::None => State::Failed { error },
    }
}
