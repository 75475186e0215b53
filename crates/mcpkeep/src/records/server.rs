//! A server's row: what is wanted of it, and what its connections have learned.

use std::path::PathBuf;

use mcpkeep_core::{Code, Error, ServerName, ServerSpec, Source, Timestamp, digest};
use mcpkeep_store::Key;
use mcpkeep_wire::{Dialect, ServerInfo};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ListRow, Row};

const ACCOUNT_TAG: &str = "account:";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ServerRow {
    /// New for each add of a name, so that nothing meant for a removed server reaches its heir.
    pub id: String,
    pub spec: ServerSpec,
    pub trusted: bool,
    pub source: Source,
    /// A person's enable or disable, which outranks the spec's.
    pub switch: Option<bool>,
    /// Raised by asking again. A ready connection ignores it.
    pub attempt: u64,
    /// Raised by a reconnect. A ready connection is replaced.
    pub restart: u64,
    /// Raised when the lists must be forgotten.
    pub list_generation: u64,
    /// Where the command was when it was added.
    pub found_at: Option<PathBuf>,
    /// The sign-in that it shares with the tenant's other servers of this URL, label and settings.
    pub account: Option<String>,
    pub challenged: Option<Challenged>,
    pub memory: Option<Memory>,
}

/// The server turned us away. It stops counting when the account's credentials change.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Challenged {
    pub epoch: u64,
    pub error: Error,
    pub since: Timestamp,
    /// A good handshake does not disprove this one.
    pub on_call: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    pub dialect: Dialect,
    pub server: ServerInfo,
    /// Content hashes in the order of `ListKind::ALL`. An empty list has none.
    pub lists: [Option<String>; 4],
}

impl ServerRow {
    pub fn key(tenant: &str, agent: &str, name: &ServerName) -> Key {
        Key::new(Self::KIND, tenant, agent, name.as_str())
    }

    pub fn new(id: String, source: Source) -> Self {
        Self {
            id,
            spec: ServerSpec::default(),
            trusted: false,
            source,
            switch: None,
            attempt: 0,
            restart: 0,
            list_generation: 0,
            found_at: None,
            account: None,
            challenged: None,
            memory: None,
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.switch.unwrap_or(!self.spec.disabled)
    }

    /// The spec with its trust, which is stored beside it.
    pub fn spec(&self) -> ServerSpec {
        let mut spec = self.spec.clone();
        spec.trusted = self.trusted;
        spec
    }

    /// Takes a new spec, forgetting what was learned of another target or account.
    pub fn set_spec(&mut self, name: &ServerName, mut spec: ServerSpec) {
        let account = account_id(name, &spec);
        let moved = !self.has_target_of(&spec) || self.account != account;
        if moved || self.spec.headers != spec.headers {
            self.challenged = None;
        }
        self.trusted = std::mem::take(&mut spec.trusted);
        self.spec = spec;
        self.account = account;
        if moved || !self.is_enabled() {
            self.forget_lists();
        }
    }

    pub fn has_target_of(&self, other: &ServerSpec) -> bool {
        let own = &self.spec;
        (&own.url, &own.command, &own.args, &own.in_process)
            == (&other.url, &other.command, &other.args, &other.in_process)
    }

    pub fn forget_lists(&mut self) {
        self.memory = None;
        self.list_generation += 1;
    }

    pub fn ask_again(&mut self) {
        self.attempt += 1;
        // The token is still held, so the next attempt gets to try it.
        if let Some(challenged) = self
            .challenged
            .as_mut()
            .filter(|c| c.error.code() == Code::TokenRejected)
        {
            challenged.on_call = false;
        }
    }

    /// Covers all that a live connection cannot take over.
    pub fn identity(&self) -> String {
        let spec = &self.spec;
        let remote = json!([spec.url, spec.transport, spec.oauth, self.account]);
        let local = json!([spec.command, spec.args, spec.env, spec.cwd, spec.in_process]);
        let row = json!([self.id, self.trusted, self.restart, self.list_generation]);
        digest([remote, local, row].map(|part| part.to_string()))
    }
}

impl Row for ServerRow {
    const KIND: &'static str = "server";

    fn tags(&self) -> Vec<String> {
        let lists = self
            .memory
            .iter()
            .flat_map(|memory| memory.lists.iter().flatten());
        lists
            .map(|hash| ListRow::tag(hash))
            .chain(self.account.as_deref().map(account_tag))
            .collect()
    }
}

pub(crate) fn account_tag(account: &str) -> String {
    format!("{ACCOUNT_TAG}{account}")
}

/// The account that a row's tags name, which can be read even when the row cannot.
pub(crate) fn accounts_in(tags: &[String]) -> impl Iterator<Item = &str> {
    tags.iter().filter_map(|tag| tag.strip_prefix(ACCOUNT_TAG))
}

/// Another URL, label or setting is another account. A rotated client secret is not.
fn account_id(name: &ServerName, spec: &ServerSpec) -> Option<String> {
    let url = spec
        .url
        .as_deref()
        .filter(|_| !spec.has_authorization_header())?;
    let mut settings = spec.oauth.clone();
    (
        settings.client_secret,
        settings.private_key,
        settings.key_id,
    ) = (None, None, None);
    let label = spec.account.as_deref().unwrap_or(name.as_str());
    let mut id = digest([url, label, &json!(settings).to_string()]);
    id.truncate(32);
    Some(id)
}
