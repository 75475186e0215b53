//! What the store says of one server, and the facts for the state machine that follow from it.

use std::sync::Arc;

use mcpkeep_core::hint::{Action, Hint, Part};
use mcpkeep_core::lifecycle::{Facts, Need};
use mcpkeep_core::{Code, Error, GrantType, Result, ServerName, TenantSettings, digest, hint};
use mcpkeep_store::{Key, Version};
use mcpkeep_wire::ListKind;

use super::listing::RawLists;
use super::{ServerListing, ServerSettings, Services, ToolPolicy, hints};
use crate::auth::{Account, AccountRow, sharing};
use crate::db::{Challenged, ServerRow, SharedList, Stored, unreadable};

/// A server's row, with the records that it refers to.
#[derive(Clone)]
pub(crate) struct Intent {
    pub version: Version,
    pub row: Result<Arc<ServerRow>>,
    pub tenant: Arc<TenantSettings>,
    /// Why the tenant's settings forbid connecting to it.
    refusal: Option<Error>,
    pub account: Option<Arc<Account>>,
    pub(super) cached_lists: Option<Arc<RawLists>>,
    pub approved_tools: Option<Arc<SharedList>>,
}

impl Intent {
    /// Reads what a row refers to. `None` if the row turns out to be stale.
    pub async fn load(services: &Services, stored: Stored<ServerRow>) -> Result<Option<Self>> {
        let (db, key, version) = (&services.db, &stored.key, stored.version);
        let row = match stored.row {
            Ok(row) => Arc::new(row),
            Err(error) => {
                return Ok(Some(Self::unusable(
                    version,
                    hints::damaged_server(error, key),
                )));
            }
        };
        let tenant = services.tenant_settings(&key.tenant).await?;
        let allowed = tenant.check_active();
        let refusal = allowed.and_then(|()| services.check_target(&tenant, &row.spec()));
        let budget = db.env.wire.budget.for_tenant(&key.tenant);
        let cached_lists = match &row.listing {
            Some(cached) => RawLists::load(services, cached, &budget).await?,
            None => None,
        };
        let approved = row
            .approved
            .as_ref()
            .and_then(|approved| approved.list.as_deref());
        let approved_tools = services
            .lists
            .load(db, ListKind::Tools, approved, &budget)
            .await?;
        // Read last, so that the account is not removed long before the supervisor watches it.
        let account = row
            .account
            .as_ref()
            .map(|id| AccountRow::key(&key.tenant, id));
        let account = account.map(|key| services.accounts.get_or_insert(key));
        if let Some(account) = &account {
            if !account.reload_for(key, version).await? {
                return Ok(None);
            }
            if let Some(account_row) = account.row().ok().filter(|_| !row.spec.managed)
                && sharing::is_managed(db, &account.key, &account_row).await? == Some(true)
            {
                // Version 0.1.0 allowed this. Or else an admin has just made this server managed.
                let is_current = db
                    .store
                    .get(key)
                    .await?
                    .is_some_and(|now| now.version == version);
                return Ok(is_current.then(|| Self::unusable(version, has_managed_sign_in(key))));
            }
        }
        Ok(Some(Self {
            version,
            row: Ok(row),
            tenant,
            refusal: refusal.err(),
            account,
            cached_lists,
            approved_tools,
        }))
    }

    fn unusable(version: Version, why: Error) -> Self {
        Self {
            version,
            row: Err(why),
            tenant: Arc::default(),
            refusal: None,
            account: None,
            cached_lists: None,
            approved_tools: None,
        }
    }

    /// Fails if the tenant's settings forbid any request to this server.
    pub fn check_allowed(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    /// The server's row and its account's, or why the server cannot be used.
    pub fn rows(&self) -> Result<(Arc<ServerRow>, Option<Arc<AccountRow>>)> {
        self.check_allowed()?;
        let account = self.account.as_ref().map(|account| account.row());
        let missing = |error: Error| match error.code() {
            Code::UnknownServer => unreadable("account", "is missing"),
            _ => error,
        };
        Ok((self.row.clone()?, account.transpose().map_err(missing)?))
    }

    pub(super) fn facts(&self) -> Facts {
        let Ok((row, account)) = self.rows() else {
            return Facts {
                enabled: self.row.as_ref().map_or(true, |row| row.is_enabled()),
                identity: format!("unusable {}", self.version),
                ..Facts::default()
            };
        };
        let account = account.as_deref();
        let epoch = account.map_or(0, |account| account.epoch);
        let headers = row.spec.headers.iter();
        Facts {
            enabled: row.is_enabled() && !account.is_some_and(|account| account.removed),
            identity: format!("{} {epoch}", row.identity()),
            headers: digest(headers.flat_map(|(name, value)| [name.as_str(), value.expose()])),
            attempt: row.attempt,
            need: account.and_then(|account| sign_in_need(&row, account)),
            link_owed: account.is_some_and(|account| account.link_owed),
        }
    }

    /// Changes when earlier lists must be forgotten.
    pub(super) fn list_generation(&self) -> Option<(&str, u64)> {
        let row = self.row.as_ref().ok().filter(|_| self.refusal.is_none())?;
        Some((&row.id, row.list_generation))
    }

    /// Whether a grant or a pasted token is stored, whatever the server makes of it.
    pub fn has_credentials(&self) -> bool {
        let row = self.account.as_ref().map(|account| account.row());
        row.is_some_and(|row| row.is_ok_and(|row| row.signed_in))
    }

    /// A token that only lacks a scope does not count as rejected.
    pub(super) fn are_credentials_rejected(&self) -> bool {
        let Ok((row, Some(account))) = self.rows() else {
            return false;
        };
        let challenged = row.challenged_in(account.epoch);
        challenged.is_some_and(|challenged| challenged.error.code() != Code::InsufficientScope)
    }

    /// Why a person must sign in even though a handshake may succeed.
    pub fn binding_need(&self) -> Option<Error> {
        let need = self.facts().need.filter(|need| need.binding);
        need.map(|need| need.error)
    }

    /// Gives an error the hint that fits this server as it stands.
    pub fn add_hint(&self, error: Error, server: &Key) -> Error {
        let by_person =
            |row: &Arc<ServerRow>| row.spec.oauth.grant_type != GrantType::ClientCredentials;
        match self.has_credentials() && self.row.as_ref().is_ok_and(by_person) {
            true => hints::for_signed_in_server(error, server),
            false => hints::for_server(error, server),
        }
    }

    /// These lists after this server's tool policy.
    pub(super) fn listing(
        &self,
        name: &ServerName,
        lists: Option<Arc<RawLists>>,
        settings: &ServerSettings,
    ) -> Arc<ServerListing> {
        Arc::new(match &self.row {
            Ok(row) if row.is_enabled() && self.refusal.is_none() => ServerListing::new(
                lists,
                &ToolPolicy::new(name, row, self.tenant.clone(), settings),
                self.approved_tools.as_deref(),
            ),
            _ => ServerListing::empty(name),
        })
    }
}

fn has_managed_sign_in(server: &Key) -> Error {
    let message = format!(
        "{} has the sign-in of a managed server, and may not use it",
        server.name
    );
    let hint = hint![Action::Edit, ", and it gets a sign-in of its own"];
    hints::for_server(
        Error::new(Code::NotAllowed, message).with_hint(hint),
        server,
    )
}

fn sign_in_need(row: &ServerRow, account: &AccountRow) -> Option<Need> {
    let challenged = row.challenged_in(account.epoch);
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
    // That a pasted token was rejected is more useful than why OAuth could not start instead.
    let last_failure = account
        .last_failure
        .as_deref()
        .filter(|_| error.code() != Code::TokenRejected);
    let plain_401 =
        challenged.filter(|_| account.ended.is_none() && error.code() == Code::SignInRequired);
    let error = match (last_failure, plain_401) {
        (Some(failure), Some(refusal)) if failure.code() == Code::OAuthUnavailable => {
            without_provider(failure, refusal, row)
        }
        (Some(failure), _) => failure.clone(),
        // Beside a link, the text of a plain 401 tells a person nothing.
        (None, Some(_)) => Error::new(Code::SignInRequired, "it needs a sign-in"),
        (None, None) => error.0.clone(),
    };
    Some(Need {
        error,
        since,
        binding,
    })
}

/// A server with no OAuth usually takes an API key, so its own refusal is quoted.
fn without_provider(failure: &Error, refusal: &Challenged, row: &ServerRow) -> Error {
    let wrong_key = hint![
        "if a header holds its API key, ",
        Action::Edit,
        " with the right ",
        Part::field("headers")
    ];
    let hints = [
        (!row.spec.headers.is_empty()).then_some(wrong_key),
        refusal
            .on_call
            .then(|| hint!["if it should need no credentials, ", Action::Reconnect]),
        failure.next_step(),
    ];
    let hint = hints.into_iter().flatten().reduce(Hint::or);
    hint.into_iter()
        .fold(failure.clone().context(&*refusal.error), Error::with_hint)
}
