//! A server's row: what is wanted of it, and what its connections have learned.

use std::collections::BTreeSet;
use std::path::PathBuf;

use mcpkeep_core::{
    CatalogRef, Code, References, Secret, ServerName, ServerSpec, Source, StoredError, Timestamp,
    Writes, digest,
};
use mcpkeep_store::{Key, Scan};
use mcpkeep_wire::{Dialect, ListKind, ServerInfo};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ListRow, Row, slot};
use crate::env::Env;

const ACCOUNT_TAG: &str = "account:";
const ACCOUNT_ID_CHARS: usize = 32;
/// Stored as tags too, so that a reconcile can tell who added a row that is damaged.
const SOURCE_TAGS: [(Source, &str); 2] =
    [(Source::Applied, "applied"), (Source::Catalog, "catalog")];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ServerRow {
    /// New for each add of a name, so that work for a removed server never reaches a later one.
    pub id: String,
    pub spec: ServerSpec,
    pub trusted: bool,
    pub by_local_user: bool,
    pub source: Source,
    /// The catalog entry whose changes it takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<Box<CatalogRef>>,
    /// A person's enable or disable, which overrides the spec's.
    pub switch: Option<bool>,
    /// The tools that a person has switched off.
    pub tools_off: BTreeSet<String>,
    /// A person's rule for writes, on a server whose spec is someone else's. The stricter one holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_writes: Option<Writes>,
    /// With `pin_tools`, only these tools are offered.
    pub approved: Option<Approved>,
    /// The OAuth client that a person gave, which overrides the spec's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<GivenClient>,
    /// Raised when someone asks for a new attempt. A ready connection ignores it.
    pub attempt: u64,
    /// Raised by a reconnect. A ready connection is replaced.
    pub restart: u64,
    /// Raised when the lists must be forgotten.
    pub list_generation: u64,
    /// Where the command was when it was added.
    pub found_at: Option<PathBuf>,
    /// The sign-in that it shares with the tenant's other servers of this URL, label and settings.
    pub account: Option<String>,
    /// Its names before it was renamed, by which hosts may still launch it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_names: Vec<String>,
    pub challenged: Option<Challenged>,
    #[serde(rename = "told")]
    pub notified: Option<Notified>,
    #[serde(rename = "memory")]
    pub listing: Option<CachedListing>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Approved {
    /// The hash of a stored list of tools. An empty list has none.
    pub list: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct GivenClient {
    pub id: String,
    pub secret: Option<Secret>,
}

/// The account epoch and attempt for which the model was last told that a sign-in is needed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Notified {
    pub epoch: u64,
    pub attempt: u64,
}

/// The server demanded a sign-in. This is ignored once the account's epoch has moved on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Challenged {
    pub epoch: u64,
    pub error: StoredError,
    pub since: Timestamp,
    /// It refused a call, so a handshake that succeeds does not clear this.
    pub on_call: bool,
}

/// What the server last listed, so that lists are complete before it is connected.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct CachedListing {
    pub dialect: Dialect,
    pub server: ServerInfo,
    /// Content hashes in the order of `ListKind::ALL`. An empty list has none.
    pub lists: [Option<String>; 4],
}

impl ServerRow {
    pub fn key(tenant: &str, agent: &str, name: &ServerName) -> Key {
        Key::new(Self::KIND, tenant, agent, name.as_str())
    }

    /// No server's name sorts after this, so a scan from here skips the whole agent.
    pub fn past_agent(tenant: &str, agent: &str) -> Key {
        Key::new(Self::KIND, tenant, agent, "~")
    }

    /// All of one agent's servers.
    pub fn of_agent(tenant: &str, agent: &str) -> Scan {
        Scan::kind(Self::KIND).tenant(tenant).agent(agent)
    }

    /// The servers that use this account.
    pub fn using(account: &Key) -> Scan {
        let tag = account_tag(&account.name);
        Scan::kind(Self::KIND).tenant(&account.tenant).tagged(tag)
    }

    /// The servers of all tenants that follow this catalog entry.
    pub fn following(entry: &str) -> Scan {
        Scan::kind(Self::KIND).tagged(entry_tag(entry))
    }

    /// The account that a row's tags name. Tags can be read even if the row is damaged.
    pub fn account_in(tags: &[String]) -> Option<&str> {
        tags.iter().find_map(|tag| tag.strip_prefix(ACCOUNT_TAG))
    }

    pub fn new(env: &Env, source: Source, name: &ServerName, spec: ServerSpec) -> Self {
        let mut row = Self {
            id: env.random_id(),
            spec: ServerSpec::default(),
            trusted: false,
            by_local_user: false,
            source,
            follows: None,
            switch: None,
            tools_off: BTreeSet::new(),
            own_writes: None,
            approved: None,
            client: None,
            notified: None,
            attempt: 0,
            restart: 0,
            list_generation: 0,
            found_at: None,
            account: None,
            former_names: Vec::new(),
            challenged: None,
            listing: None,
        };
        row.set_spec(name, spec);
        row
    }

    pub fn source_in(tags: &[String]) -> Source {
        let found = SOURCE_TAGS
            .iter()
            .find(|(_, tag)| tags.iter().any(|other| other == tag));
        found.map_or(Source::Manual, |(source, _)| *source)
    }

    /// The server's demand for a sign-in, unless the account's credentials have changed since.
    pub fn challenged_in(&self, epoch: u64) -> Option<&Challenged> {
        self.challenged
            .as_ref()
            .filter(|challenged| challenged.epoch == epoch)
    }

    pub fn is_pinned(&self) -> bool {
        self.spec.pin_tools && self.approved.is_some()
    }

    /// The tools that a pinned server first lists count as approved. Says whether that was now.
    pub fn pin_first_listing(&mut self) -> bool {
        let Some(listing) = self
            .listing
            .as_ref()
            .filter(|_| self.spec.pin_tools && self.approved.is_none())
        else {
            return false;
        };
        self.approved = Some(Approved {
            list: listing.lists[slot(ListKind::Tools)].clone(),
        });
        true
    }

    pub fn writes(&self) -> Writes {
        self.spec.writes.max(self.own_writes.unwrap_or_default())
    }

    pub fn is_enabled(&self) -> bool {
        self.switch.unwrap_or(!self.spec.disabled)
    }

    /// The spec with its trust flags, which are stored beside it.
    pub fn spec(&self) -> ServerSpec {
        let mut spec = self.spec.clone();
        (spec.trusted, spec.by_local_user) = (self.trusted, self.by_local_user);
        spec
    }

    /// The spec with any client that a person gave. A connection is built from this.
    pub fn effective_spec(&self) -> ServerSpec {
        self.with_client(self.spec())
    }

    fn with_client(&self, mut spec: ServerSpec) -> ServerSpec {
        if let Some(client) = self.client.clone() {
            let oauth = &mut spec.oauth;
            (oauth.client_id, oauth.client_secret) = (Some(client.id), client.secret);
            (oauth.private_key, oauth.key_id, oauth.signing_algorithm) = (None, None, None);
        }
        spec
    }

    /// Takes a new spec, forgetting what was learned of another target or account.
    pub fn set_spec(&mut self, name: &ServerName, mut spec: ServerSpec) {
        // An edited spec is no longer the entry's, and the next change of that would undo the edit.
        if spec.follows.is_some() || spec != self.spec() {
            self.follows = spec.follows.take();
        }
        // A person's client was for this server and its provider, and its secret goes to no other.
        if (&self.spec.url, &self.spec.oauth) != (&spec.url, &spec.oauth) {
            self.client = None;
        }
        let ids = AccountIds::of(name, &self.with_client(spec.clone()));
        let account = ids.map(|ids| match &self.account {
            Some(id) if ids.contains(id) => id.clone(),
            _ => ids.first,
        });
        let moved = !self.has_target_of(&spec) || self.account != account;
        if moved || self.spec.headers != spec.headers {
            self.challenged = None;
        }
        self.trusted = std::mem::take(&mut spec.trusted);
        self.by_local_user = std::mem::take(&mut spec.by_local_user);
        self.spec = spec;
        self.account = account;
        if moved || !self.is_enabled() && self.listing.is_some() {
            self.forget_lists();
        }
        self.pin_first_listing();
    }

    pub fn account_ids(&self, name: &ServerName) -> Option<AccountIds> {
        AccountIds::of(name, &self.effective_spec())
    }

    /// Forgets what was learned under another account.
    pub fn move_to_account(&mut self, id: String) {
        if self.account.as_ref() != Some(&id) {
            (self.account, self.challenged) = (Some(id), None);
            self.forget_lists();
        }
    }

    /// Header values may rotate on every turn, which is no change to tell of or to approve again.
    pub fn spec_without_header_values(&self) -> ServerSpec {
        let mut spec = self.effective_spec();
        spec.writes = self.writes();
        (spec.headers.values_mut()).for_each(|value| *value = Default::default());
        spec
    }

    pub fn differs_beyond_header_values(&self, other: &Self) -> bool {
        self.spec_without_header_values() != other.spec_without_header_values()
    }

    pub fn has_target_of(&self, other: &ServerSpec) -> bool {
        let own = &self.spec;
        (&own.url, &own.command, &own.args, &own.in_process)
            == (&other.url, &other.command, &other.args, &other.in_process)
    }

    pub fn forget_lists(&mut self) {
        self.listing = None;
        self.list_generation += 1;
    }

    pub fn request_attempt(&mut self) {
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

    /// Changes whenever a new connection is needed.
    pub fn identity(&self) -> String {
        format!(
            "{} {} {} {}",
            self.id,
            self.target(),
            self.restart,
            self.list_generation
        )
    }

    /// A digest of the parts of the spec that cannot change on a live connection.
    pub fn target(&self) -> String {
        let with_client = self.client.as_ref().map(|_| self.effective_spec());
        let spec = with_client.as_ref().unwrap_or(&self.spec);
        let remote = json!([
            spec.url,
            spec.transport,
            spec.oauth,
            self.account,
            spec.allow_http,
            spec.token_headers,
            spec.client_cert,
            spec.client_key
        ]);
        let local = json!([spec.command, spec.args, spec.env, spec.cwd, spec.in_process]);
        // Headers change on a live connection, but their files and commands are read only for a new one.
        let sources = format!("{:?}", References::of(&self.spec()).sources);
        let options = json!([spec.inherit_env, spec.shared, sources]);
        digest(
            [
                remote,
                local,
                options,
                json!([self.trusted, self.by_local_user]),
            ]
            .map(|part| part.to_string()),
        )
    }
}

impl Row for ServerRow {
    const KIND: &'static str = "server";

    fn tags(&self) -> Vec<String> {
        let lists = self
            .listing
            .iter()
            .flat_map(|listing| listing.lists.iter().flatten());
        let lists = lists
            .chain(self.approved.iter().flat_map(|approved| &approved.list))
            .map(|hash| ListRow::tag(hash));
        let source = SOURCE_TAGS
            .iter()
            .filter(|(source, _)| *source == self.source)
            .map(|(_, tag)| (*tag).to_owned());
        lists
            .chain(self.account.as_deref().map(account_tag))
            .chain(source)
            .chain(self.follows.iter().map(|entry| entry_tag(&entry.catalog)))
            .collect()
    }
}

fn entry_tag(entry: &str) -> String {
    format!("follows:{entry}")
}

fn account_tag(account: &str) -> String {
    format!("{ACCOUNT_TAG}{account}")
}

/// The accounts that a server can sign in with. Managed servers never share one with the others,
/// who could then use the sign-in without the managed server's tool policy.
pub(crate) struct AccountIds {
    /// Belongs to whichever kind of server uses it first.
    pub first: String,
}

impl AccountIds {
    /// Another URL, label or setting is another account. A rotated client secret is not.
    fn of(name: &ServerName, spec: &ServerSpec) -> Option<Self> {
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
        let mut first = digest([url, label, &json!(settings).to_string()]);
        first.truncate(ACCOUNT_ID_CHARS);
        Some(Self { first })
    }

    /// For servers of this kind, when the other kind has the first account.
    pub fn second(&self, managed: bool) -> String {
        let mut id = digest([self.first.as_str(), if managed { "managed" } else { "own" }]);
        id.truncate(ACCOUNT_ID_CHARS);
        id
    }

    fn contains(&self, id: &str) -> bool {
        id == self.first || id == self.second(true) || id == self.second(false)
    }
}
