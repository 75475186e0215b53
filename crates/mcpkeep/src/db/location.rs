//! Where the store and its master key are.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use etcetera::BaseStrategy;
use mcpkeep_core::hint::Part;
use mcpkeep_core::{Clock, Code, Error, Result, hint};
use mcpkeep_store::{KeySource, MasterKey, Store, is_postgres_url};

const DATABASE_FILE: &str = "mcpkeep.db";

/// Where a master key is kept.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum KeyPlace {
    /// A file in the home folder, readable by its owner only.
    File,
    /// The operating system's keychain. It needs the `keychain` feature.
    Keychain,
    /// Nowhere: whoever opens the store brings it.
    Given(MasterKey),
}

/// What [`ManagerBuilder::migrate`](crate::ManagerBuilder::migrate) did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Migration {
    /// The new store's host, port and database.
    pub place: String,
    /// How many records were copied, or `None` if an earlier call had copied them.
    pub records: Option<u64>,
    /// The file that holds the key which the new store must be given, unless it was given here too.
    pub key_file: Option<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Location {
    pub home: Option<PathBuf>,
    pub database_url: Option<String>,
    pub key: Option<KeyPlace>,
}

impl Location {
    fn named_home(&self) -> Option<PathBuf> {
        self.home.clone().or_else(|| {
            std::env::var_os("MCPKEEP_HOME")
                .filter(|home| !home.is_empty())
                .map(PathBuf::from)
        })
    }

    fn home(&self) -> Result<PathBuf> {
        let platform = || {
            Some(
                etcetera::base_strategy::choose_native_strategy()
                    .ok()?
                    .data_dir()
                    .join("mcpkeep"),
            )
        };
        self.named_home().or_else(platform).ok_or_else(|| {
            Error::new(Code::InvalidInput, "this user has no home folder").with_hint(hint![
                "name one with ",
                Part::setting("home"),
                " or MCPKEEP_HOME"
            ])
        })
    }

    /// The store, its key, and its file if it has one. The key is looked for first, so that a store
    /// is never made without one.
    pub async fn open(
        &self,
        clock: Arc<dyn Clock>,
    ) -> Result<(Arc<dyn Store>, KeySource, Option<PathBuf>)> {
        #[cfg(feature = "postgres")]
        if let Some(url) = self.postgres_url() {
            let key = self.key_source(None)?;
            return Ok((
                Arc::new(mcpkeep_store::PostgresStore::open(url).await?),
                key,
                None,
            ));
        }
        #[cfg(feature = "sqlite")]
        if self.postgres_url().is_none() {
            let database = self.database()?;
            let key = self.key_source(Some(&database))?;
            let store = mcpkeep_store::SqliteStore::open(&database, clock).await?;
            return Ok((Arc::new(store), key, Some(database)));
        }
        let feature = self.postgres_url().map_or("sqlite", |_| "postgres");
        let message = format!("this program was built without mcpkeep's `{feature}` feature");
        Err(Error::new(Code::InvalidInput, message).with_hint("turn it on, or name another store"))
    }

    /// Moves the SQLite store to the PostgreSQL database at `url`.
    #[cfg(all(feature = "sqlite", feature = "postgres"))]
    pub async fn migrate(
        &self,
        url: &str,
        clock: Arc<dyn Clock>,
        random: Arc<dyn mcpkeep_core::Random>,
    ) -> Result<Migration> {
        let refuse = |problem, hint: hint::Hint| {
            Err(Error::new(Code::InvalidInput, problem).with_hint(hint))
        };
        if !is_postgres_url(url) {
            let hint = "write the target like postgres://USER:PASSWORD@HOST/DATABASE";
            return refuse("a store can be moved only to PostgreSQL", hint.into());
        }
        if self.postgres_url().is_some() {
            let hint =
                hint!["leave out ", Part::setting("database_url")].or("name the SQLite file");
            return refuse("only a SQLite store can be moved", hint);
        }
        let database = self.database()?;
        let key = self.key_source(Some(&database))?;
        let key_file = match &key {
            KeySource::Given(_) => None,
            KeySource::File { path, .. } => Some(path.clone()),
            _ => {
                let problem = "a PostgreSQL store cannot take its master key from the keychain";
                let hint = hint!["first rekey the store, with a file as the place for its key"];
                let command = Part::for_operator("run `mcpkeep rekey --to file` first");
                return refuse(problem, hint.or(command));
            }
        };
        let moved = mcpkeep_store::migrate(&database, &key, url, clock, random).await?;
        Ok(Migration {
            place: moved.place,
            records: moved.records,
            key_file,
        })
    }

    fn postgres_url(&self) -> Option<&str> {
        (self.database_url.as_deref()).filter(|url| is_postgres_url(url))
    }

    /// The SQLite file. A database URL may hold a password, so errors never repeat it.
    fn database(&self) -> Result<PathBuf> {
        let Some(url) = self.database_url.as_deref() else {
            return Ok(self.home()?.join(DATABASE_FILE));
        };
        let path = url
            .strip_prefix("sqlite://")
            .or_else(|| url.strip_prefix("sqlite:"));
        match path.map(|path| path.split('?').next().unwrap_or_default()) {
            Some(path) if !path.is_empty() && path != ":memory:" => Ok(PathBuf::from(path)),
            _ => Err(Error::new(
                Code::InvalidInput,
                "the database URL names neither a SQLite file nor a PostgreSQL database",
            )
            .with_hint(
                "write it like sqlite:///var/lib/mcpkeep/mcpkeep.db or \
                 postgres://USER:PASSWORD@HOST/DATABASE",
            )),
        }
    }

    /// The key that was chosen, else the environment's, else the one that `database` has had.
    pub fn key_source(&self, database: Option<&Path>) -> Result<KeySource> {
        if let Some(place) = &self.key {
            return self.source_for(place, database);
        }
        if let Some(text) = std::env::var_os("MCPKEEP_MASTER_KEY").filter(|text| !text.is_empty()) {
            let key = MasterKey::parse(&text.to_string_lossy())
                .map_err(|error| error.context("MCPKEEP_MASTER_KEY"))?;
            return Ok(KeySource::Given(key));
        }
        match self.home_of(database) {
            Some(home) => Ok(KeySource::for_home(&home)),
            None => self.source_for(&KeyPlace::File, database),
        }
    }

    pub fn source_for(&self, place: &KeyPlace, database: Option<&Path>) -> Result<KeySource> {
        match (place, self.home_of(database), database) {
            (KeyPlace::Given(key), ..) => Ok(KeySource::Given(key.clone())),
            (KeyPlace::File, Some(home), _) => Ok(KeySource::file_for_home(&home)),
            (KeyPlace::Keychain, Some(home), _) => Ok(KeySource::keychain_for_home(&home)),
            // A file of its own, or changing one store's key would lock another.
            (KeyPlace::File, None, Some(database)) => {
                let mut name = database.file_name().unwrap_or_default().to_owned();
                name.push(".key");
                let path = self
                    .named_home()
                    .map_or_else(|| database.with_file_name(&name), |home| home.join(&name));
                Ok(KeySource::File { path, create: true })
            }
            _ => Err(Error::new(
                Code::MasterKeyMissing,
                "this store must be given its master key",
            )
            .with_hint(
                "set MCPKEEP_MASTER_KEY to its key; a new store takes 64 random hexadecimal digits",
            )),
        }
    }

    /// The folder whose key this store uses: the one that it is the `mcpkeep.db` of.
    fn home_of(&self, database: Option<&Path>) -> Option<PathBuf> {
        let database = database.filter(|database| database.ends_with(DATABASE_FILE))?;
        let folder = database.parent()?;
        let is_named =
            |home: PathBuf| std::path::absolute(home).ok() == std::path::absolute(folder).ok();
        self.named_home()
            .is_none_or(is_named)
            .then(|| folder.to_owned())
    }
}
