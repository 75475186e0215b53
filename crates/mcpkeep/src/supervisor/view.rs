//! From rows to the machine's facts, and from the machine to a status.

use std::sync::Arc;

use mcpkeep_core::lifecycle::{Facts, Need, SignInProgress};
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, GrantType, ServerName, State, Status, Transport, digest};
use mcpkeep_store::Key;

use super::{Inner, Intent, Supervisor};
use crate::advice::{advise, advise_signed_in};
use crate::offer::{Listing, Offer, ToolPolicy};
use crate::records::{AccountRow, Challenged, ServerRow, unreadable};
use crate::shared::Shared;

impl Intent {
    /// Both rows, or what is wrong with either.
    pub fn rows(&self) -> Result<(Arc<ServerRow>, Option<Arc<AccountRow>>), Error> {
        let account = self
            .account
            .as_ref()
            .map(|account| account.row())
            .transpose();
        let missing = |error: Error| match error.code() {
            Code::UnknownServer => unreadable("account", "is missing"),
            _ => error,
        };
        Ok((self.row.clone()?, account.map_err(missing)?))
    }

    pub(super) fn facts(&self) -> Facts {
        let Ok((row, account)) = self.rows() else {
            let enabled = self.row.as_ref().map_or(true, |row| row.is_enabled());
            return Facts {
                enabled,
                identity: format!("damaged {}", self.version),
                ..Facts::default()
            };
        };
        let account = account.as_deref();
        let headers = row
            .spec
            .headers
            .iter()
            .flat_map(|(name, value)| [name.as_str(), value.expose()]);
        Facts {
            enabled: row.is_enabled() && !account.is_some_and(|account| account.removed),
            identity: format!(
                "{} {}",
                row.identity(),
                account.map_or(0, |account| account.epoch)
            ),
            headers: digest(headers),
            attempt: row.attempt,
            need: account.and_then(|account| need(&row, account)),
            link_owed: account.is_some_and(|account| account.link_owed),
        }
    }

    /// Whether a grant or a pasted token is stored, whatever the server makes of it.
    pub fn has_credentials(&self) -> bool {
        let row = self.account.as_ref().map(|account| account.row());
        row.is_some_and(|row| row.is_ok_and(|row| row.signed_in))
    }

    /// A token that only lacks a scope is still accepted.
    fn are_credentials_rejected(&self) -> bool {
        let Ok((row, Some(account))) = self.rows() else {
            return false;
        };
        row.challenged.as_ref().is_some_and(|challenged| {
            challenged.epoch == account.epoch && challenged.error.code() != Code::InsufficientScope
        })
    }

    /// Why a person must sign in even though a handshake may succeed.
    pub fn binding_need(&self) -> Option<Error> {
        self.facts()
            .need
            .filter(|need| need.binding)
            .map(|need| need.error)
    }

    /// Gives the error the hint that fits this server as it stands.
    pub fn advise(&self, error: Error, server: &Key) -> Error {
        match self.rows() {
            Ok((row, Some(account)))
                if account.signed_in
                    && row.spec.oauth.grant_type != GrantType::ClientCredentials =>
            {
                advise_signed_in(error, server)
            }
            _ => advise(error, server),
        }
    }

    pub(super) fn offer(
        &self,
        name: &ServerName,
        listing: Option<Arc<Listing>>,
        shared: &Shared,
    ) -> Arc<Offer> {
        Arc::new(match &self.row {
            Ok(row) if row.is_enabled() => {
                let policy = ToolPolicy {
                    server: name,
                    row,
                    max_name_chars: shared.settings.max_name_chars,
                };
                Offer::new(listing, &policy, self.approved.as_deref())
            }
            _ => Offer::empty(name),
        })
    }
}

fn need(row: &ServerRow, account: &AccountRow) -> Option<Need> {
    let challenged = row
        .challenged
        .as_ref()
        .filter(|challenged| challenged.epoch == account.epoch);
    let on_call = challenged.is_some_and(|challenged| challenged.on_call);
    let (error, since, binding) = match (&account.ended, challenged) {
        (Some(ended), _) => (
            &ended.error,
            ended.at,
            on_call || ended.error.code() != Code::SignedOut,
        ),
        (None, Some(challenged)) => (&challenged.error, challenged.since, on_call),
        (None, None) => return None,
    };
    // That a pasted token was rejected says more than why OAuth could not start in its place.
    let setback = account
        .setback
        .as_ref()
        .filter(|_| error.code() != Code::TokenRejected);
    let unexplained =
        challenged.filter(|_| account.ended.is_none() && error.code() == Code::SignInRequired);
    let error = match (setback, unexplained) {
        (Some(setback), Some(refusal)) if setback.code() == Code::OAuthUnavailable => {
            without_provider(setback, refusal, row)
        }
        (Some(setback), _) => setback.clone(),
        // Beside a link, the words of a plain 401 tell a person nothing.
        (None, Some(_)) => Error::new(Code::SignInRequired, "it needs a sign-in"),
        (None, None) => error.clone(),
    };
    Some(Need {
        error,
        since,
        binding,
    })
}

/// A server with no OAuth mostly takes an API key, and only its own words say what is wrong with it.
fn without_provider(setback: &Error, refusal: &Challenged, row: &ServerRow) -> Error {
    let has_headers = !row.spec.headers.is_empty();
    let hints = [
        has_headers
            .then_some("if a header holds its API key, add it again with the right --header"),
        refusal
            .on_call
            .then_some("if it should need no credentials, run `reconnect`"),
        setback.hint(),
    ];
    let hints: Vec<_> = hints.into_iter().flatten().collect();
    setback
        .clone()
        .context(&refusal.error)
        .with_hint(hints.join("; otherwise, "))
}

impl Inner {
    pub(super) fn facts(&self) -> Facts {
        let facts = self.intent.facts();
        Facts {
            enabled: facts.enabled && !self.retired,
            ..facts
        }
    }

    pub(super) fn progress(&self) -> SignInProgress {
        self.intent
            .account
            .as_ref()
            .map_or(SignInProgress::None, |account| account.progress())
    }
}

impl Supervisor {
    pub fn offer(&self) -> Arc<Offer> {
        self.inner.lock().offer.clone()
    }

    pub fn policy<'a>(&'a self, row: &'a ServerRow) -> ToolPolicy<'a> {
        ToolPolicy {
            server: &self.name,
            row,
            max_name_chars: self.shared().settings.max_name_chars,
        }
    }

    /// Every view's source.
    pub fn status(self: &Arc<Self>) -> Status {
        let inner = self.inner.lock();
        let (state, since) = inner.lifecycle.state(inner.progress());
        let state = match inner.intent.rows() {
            Err(error) if state != State::Disabled => State::failed(error),
            _ => state,
        };
        let mut status = Status::new(
            self.name.clone(),
            state.map_error(|error| inner.intent.advise(error, &self.key)),
            since,
        );
        let dialect = inner.offer.listing().map(|listing| listing.dialect);
        if let Ok(row) = &inner.intent.row {
            let declared = if row.spec.url.is_some() {
                row.spec.transport
            } else {
                Transport::Stdio
            };
            status.url = row.spec.display_url();
            status.command = row
                .spec
                .command
                .as_deref()
                .map(|command| excerpt(command, 500));
            status.transport = dialect.map_or(declared, |dialect| dialect.transport);
            status.source = row.source;
            status.managed = row.spec.managed;
        }
        let failure = status.state.error().map(Error::code);
        status.signed_in = inner.intent.has_credentials()
            && !inner.intent.are_credentials_rejected()
            && failure != Some(Code::NewTokenRejected);
        status.tool_count = inner.offer.entries(mcpkeep_wire::ListKind::Tools).len();
        status.protocol_version = dialect.map(|dialect| dialect.revision.as_str());
        status.withheld = inner.offer.withheld();
        status.warnings = inner.offer.warnings().to_vec();
        status.checked_at = inner.checked_at;
        status.progress = inner.progress.clone();
        status
    }
}
