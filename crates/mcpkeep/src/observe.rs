//! What a program that runs a manager can measure.

use std::collections::BTreeMap;

use mcpkeep_core::Result;
use mcpkeep_oauth::{ClientOrigin, TokenError, TokenErrorKind};

use crate::Manager;
use crate::shared::Shared;

/// Is told what this process does with no caller to tell, for counting. Each thing is told once, in
/// the process that did it, so the counts of several processes add up.
pub trait Observer: Send + Sync + 'static {
    /// Must not block.
    fn observe(&self, observation: Observation);
}

/// Something that this process did. It names no tenant, agent or server: events do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Observation {
    /// A provider was asked to renew a token.
    Refresh(RefreshOutcome),
    /// A step of a sign-in was stored.
    SignIn(SignInMethod, SignInStep),
}

macro_rules! labels {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name, for a label.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }
    };
}

labels! {
    /// How a provider answered a refresh.
    RefreshOutcome {
        /// With a new token.
        Renewed = "renewed",
        /// It turned down the grant or the client.
        Refused = "refused",
        /// Not at all, or with a passing fault.
        Unavailable = "unavailable",
    }
}

labels! {
    /// How somebody signs in.
    SignInMethod {
        /// OAuth, with a client that we registered.
        RegisteredClient = "registered_client",
        /// OAuth, with a client ID metadata document.
        MetadataDocument = "metadata_document",
        /// OAuth, with a client that we were given.
        ConfiguredClient = "configured_client",
        /// By giving a token, which starts and finishes at once.
        Token = "token",
    }
}

labels! {
    /// How far a sign-in has come.
    SignInStep {
        /// A link was made.
        Started = "started",
        /// Its credentials are stored.
        Finished = "finished",
        /// It was declined, refused or cancelled, or its link expired.
        Failed = "failed",
    }
}

impl SignInMethod {
    pub(crate) fn with_client(origin: ClientOrigin) -> Self {
        match origin {
            ClientOrigin::Registered => Self::RegisteredClient,
            ClientOrigin::MetadataDocument => Self::MetadataDocument,
            _ => Self::ConfiguredClient,
        }
    }
}

impl Shared {
    pub(crate) fn observe_refresh(&self, failure: Option<&TokenError>) {
        let outcome = match failure {
            None => RefreshOutcome::Renewed,
            Some(failure) if failure.kind == TokenErrorKind::Transient => {
                RefreshOutcome::Unavailable
            }
            Some(_) => RefreshOutcome::Refused,
        };
        if let Some(observer) = &self.settings.observer {
            observer.observe(Observation::Refresh(outcome));
        }
    }
}

/// For monitoring.
impl Manager {
    /// How many of the servers in this process's memory are in each state, by the state's name.
    /// It reads nothing from the store, and keeps no agent in use.
    pub fn count_states(&self) -> BTreeMap<&'static str, usize> {
        let mut counts = BTreeMap::new();
        for roster in self.shared().loaded_rosters() {
            for server in roster.known() {
                *counts.entry(server.status().state.as_str()).or_default() += 1;
            }
        }
        counts
    }

    /// Makes one small read, to see whether the store answers.
    pub async fn check_store(&self) -> Result<()> {
        self.shared().records.store.head().await.map(drop)
    }
}
