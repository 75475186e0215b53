//! Servers that a person or the model can enable by name: a [`Catalog`] of [`CatalogEntry`]s.

mod entry;
mod file;
mod index;
pub(crate) mod listing;
mod registry;
mod remote;
mod stored;
mod sync;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use mcpkeep_core::config::read_json_file;
use mcpkeep_core::{CatalogRef, Code, Error, Result, ServerName, ServerSpec, text};
use mcpkeep_store::Scan;
use wildmatch::WildMatch;

pub use self::entry::CatalogEntry;
use self::index::{CatalogIndex, IndexCache};
use self::stored::{EntryRow, SYNCED_PREFIX};
pub use self::sync::{SyncProgress, Synced};
use crate::db::{Db, PublishedRow, Row};
use crate::env::closed;

/// Remote servers that can be enabled by id: built in, from an operator's files, and whatever
/// [`Catalog::sync`] has put in the store.
///
/// Clones are cheap and share a search index, so keep one rather than making one for each search.
///
/// ```no_run
/// # async fn run(manager: mcpkeep::Manager) -> mcpkeep::Result<()> {
/// let catalog = mcpkeep::Catalog::builtin().block("stripe");
/// for entry in catalog.search(&manager, "issue tracker", 5).await? {
///     println!("{}: {}", entry.id, entry.description);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Catalog {
    vetted: Arc<BTreeMap<ServerName, CatalogEntry>>,
    allowed: Arc<Vec<WildMatch>>,
    blocked: Arc<Vec<WildMatch>>,
    allow_unvetted: bool,
    share_grants: bool,
    index: Arc<IndexCache>,
}

impl Catalog {
    /// The official MCP registry.
    pub const DEFAULT_REGISTRY: &str = "https://registry.modelcontextprotocol.io";

    /// The entries that come with mcpkeep.
    pub fn builtin() -> Self {
        static ENTRIES: LazyLock<Vec<CatalogEntry>> = LazyLock::new(|| {
            // A test makes sure that it parses.
            let mut all = file::parse(include_str!("../../data/catalog.json")).unwrap_or_default();
            all.iter_mut().for_each(|entry| entry.is_builtin = true);
            all
        });
        Self::empty().with_entries(ENTRIES.clone())
    }

    /// No entries but the synced ones.
    pub fn empty() -> Self {
        Self {
            vetted: Arc::default(),
            allowed: Arc::default(),
            blocked: Arc::default(),
            allow_unvetted: false,
            share_grants: false,
            index: Arc::default(),
        }
    }

    /// Adds the entries of a file, as [`Catalog::with_json`] does.
    pub fn with_file(self, path: &Path) -> Result<Self> {
        self.with_json(&read_json_file(path)?)
            .map_err(|error| error.context(path.display()))
    }

    /// Adds `{"servers": [{"id", "title", "description", "url", …}]}`, replacing any entry with the
    /// same id. The author is trusted. An error names each bad entry.
    pub fn with_json(self, text: &str) -> Result<Self> {
        Ok(self.with_entries(file::parse(text)?))
    }

    fn with_entries(mut self, entries: Vec<CatalogEntry>) -> Self {
        let by_id = entries.into_iter().map(|entry| (entry.id.clone(), entry));
        Arc::make_mut(&mut self.vetted).extend(by_id);
        self.index = Arc::default();
        self
    }

    /// Keeps only entries that match this or another allowed pattern. A pattern (`*`, `?`) is
    /// compared with the id, and with a synced entry's name in its registry.
    #[must_use]
    pub fn allow(mut self, glob: impl AsRef<str>) -> Self {
        Arc::make_mut(&mut self.allowed).push(pattern(glob.as_ref()));
        self
    }

    /// Hides the entries that match, even allowed ones, and synced entries on the same host as a
    /// vetted one that matches.
    #[must_use]
    pub fn block(mut self, glob: impl AsRef<str>) -> Self {
        Arc::make_mut(&mut self.blocked).push(pattern(glob.as_ref()));
        self
    }

    /// Whether the model may enable synced entries. By default it may not.
    #[must_use]
    pub fn allow_unvetted(mut self, allow: bool) -> Self {
        self.allow_unvetted = allow;
        self
    }

    /// Whether a server that the model enables may use the tenant's sign-in. By default it has one
    /// of its own.
    #[must_use]
    pub fn share_grants(mut self, share: bool) -> Self {
        self.share_grants = share;
        self
    }

    pub(crate) fn allows_unvetted(&self) -> bool {
        self.allow_unvetted
    }

    pub(crate) fn shares_grants(&self) -> bool {
        self.share_grants
    }

    /// The entry with this id. A blocked one is as unknown as one that does not exist.
    pub async fn get(&self, manager: &impl AsRef<Db>, id: &str) -> Result<CatalogEntry> {
        let found = match ServerName::new(id) {
            Ok(id) if id.as_str().starts_with(SYNCED_PREFIX) => {
                EntryRow::find(manager.as_ref(), &id).await?
            }
            Ok(id) => self.vetted.get(&id).cloned(),
            Err(_) => None,
        };
        match found.filter(self.policy()) {
            Some(entry) => Ok(entry),
            None => Err(self.unknown(manager.as_ref(), id).await?),
        }
    }

    /// The spec for a server that follows an entry: whenever a process
    /// [publishes](crate::Manager::publish_catalog) another definition of it, the server takes that.
    pub async fn spec(&self, manager: &impl AsRef<Db>, entry: &CatalogRef) -> Result<ServerSpec> {
        let (own, mut entry) = (self.get(manager, &entry.catalog).await?, entry.clone());
        entry.catalog = own.id.to_string();
        let key = PublishedRow::key(&entry.catalog);
        let published = manager.as_ref().get_intact::<PublishedRow>(&key).await?;
        Ok(entry.apply_to(published.map_or_else(|| own.spec(), |row| row.spec())))
    }

    /// Stores the vetted entries that differ from those in the store.
    pub(crate) async fn publish(&self, db: &Db) -> Result<()> {
        let storing = db.transact(async |tx| {
            let stored = db
                .all::<PublishedRow>(Scan::kind(PublishedRow::KIND))
                .await?;
            let stored: BTreeMap<_, _> = stored.iter().map(|it| (&it.key, it)).collect();
            let admits = self.policy();
            for entry in self.vetted.values().filter(|entry| admits(entry)) {
                let key = PublishedRow::key(entry.id.as_str());
                let old = stored.get(&key);
                let mut row = PublishedRow::new(entry.spec(), entry.is_builtin);
                let before = old.and_then(|old| old.row.as_ref().ok());
                if before.is_some_and(|before| !row.replaces(before)) {
                    continue;
                }
                old.inspect(|old| tx.depend_on(old));
                row.changed_at = old.map(|_| db.env.now());
                tx.put(&key, &row)?;
            }
            Ok(())
        });
        storing.await
    }

    /// The best matches first. An empty query lists the vetted entries by id.
    pub async fn search(
        &self,
        manager: &impl AsRef<Db>,
        query: &str,
        limit: usize,
    ) -> Result<Vec<CatalogEntry>> {
        if query.trim().is_empty() {
            let vetted = self.vetted.values().cloned();
            return Ok(vetted.filter(self.policy()).take(limit).collect());
        }
        let index = self.index(manager.as_ref()).await?;
        let found = index.search(query).cloned();
        Ok(found.filter(self.policy()).take(limit).collect())
    }

    /// Copies the remote servers of an MCP registry into the store, as unvetted entries for every
    /// catalog in every process. After the first time it asks only for changes.
    ///
    /// A store follows one registry: syncing another replaces the entries. It is safe to cancel,
    /// and the next sync makes up for it. If two overlap, the earlier one stops with an error.
    /// `registry` may be any address, so never take it from an untrusted user.
    pub async fn sync(
        manager: &impl AsRef<Db>,
        registry: &str,
        progress: impl FnMut(SyncProgress) + Send,
    ) -> Result<Synced> {
        let (db, registry) = (manager.as_ref(), registry::Registry::at(registry)?);
        let sync = async {
            sync::SyncRun::begin(db, registry)
                .await?
                .complete(progress)
                .await
        };
        let finished = db.env.closing.run_until_cancelled(sync).await;
        finished.ok_or_else(closed)?
    }

    async fn index(&self, db: &Db) -> Result<Arc<CatalogIndex>> {
        self.index.get(db, self.vetted.values()).await
    }

    fn policy(&self) -> impl Fn(&CatalogEntry) -> bool + Send + Sync {
        let blocked = self.vetted.values();
        let blocked = blocked.filter(|entry| entry.matches_any(&self.blocked));
        let blocked_hosts: Vec<String> = blocked.filter_map(CatalogEntry::host).collect();
        move |entry| {
            let on_blocked_host = || entry.host().is_some_and(|h| blocked_hosts.contains(&h));
            (self.allowed.is_empty() || entry.matches_any(&self.allowed))
                && !entry.matches_any(&self.blocked)
                && (entry.vetted || !on_blocked_host())
        }
    }

    /// For a mistyped vetted id, an unvetted entry is never suggested.
    async fn unknown(&self, db: &Db, id: &str) -> Result<Error> {
        let index;
        let candidates: Vec<&CatalogEntry> = if id.starts_with(SYNCED_PREFIX) {
            index = self.index(db).await?;
            index.search(id).collect()
        } else {
            self.vetted.values().collect()
        };
        let admits = self.policy();
        let candidates = candidates.into_iter().filter(|entry| admits(entry));
        let hint = match text::nearest(id, candidates.map(|entry| entry.id.as_str())) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "search the catalog for its id".to_owned(),
        };
        // What was typed may be a URL with a key in it.
        let shown = text::excerpt(id.split('?').next().unwrap_or_default(), 60);
        let message = format!("the catalog has no server `{shown}`");
        Ok(Error::new(Code::UnknownServer, message).with_hint(hint))
    }
}

fn pattern(glob: &str) -> WildMatch {
    WildMatch::new_case_insensitive(glob.trim())
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog")
            .field("vetted", &self.vetted.keys())
            .field("allow_unvetted", &self.allow_unvetted)
            .field("share_grants", &self.share_grants)
            .finish_non_exhaustive()
    }
}
