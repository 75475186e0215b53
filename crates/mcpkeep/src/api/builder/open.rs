//! Checking a builder's options, opening the store and starting the manager.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, parse_http_url};
use mcpkeep_store::{Cipher, KeyCheckedStore, KeySource, Store};
use mcpkeep_wire::http::{AddressPolicy, HttpClient};
use mcpkeep_wire::{Budget, Wire};

use super::ManagerBuilder;
use crate::agents::{Agents, Running};
use crate::api::Manager;
use crate::auth::OperatorClients;
use crate::background;
use crate::db::{Db, Feed, KeyPlace, kinds};
use crate::env::Env;
use crate::events::EventKind;

/// Room for the longest server name and a hash.
const MIN_NAME_LIMIT: usize = 43;

impl ManagerBuilder {
    /// Opens the store, creating a SQLite one if need be. It connects to no server.
    pub async fn build(mut self) -> Result<Manager> {
        self.check()?;
        self.auth.operator_clients = OperatorClients::new(
            &self.operator_clients,
            &self.servers.variables,
            &*self.spawner,
        )
        .await?;
        self.auth.untrusted_addresses = AddressPolicy::public_and(&self.private_ranges);
        let (store, key, file) = self.open_store().await?;
        let cipher = Cipher::open(&*store, &key, self.random.clone()).await?;
        // A store that the program gave us may be in use elsewhere, so it is left open at shutdown.
        let store = Arc::new(KeyCheckedStore::new(
            store,
            cipher.clone(),
            self.store.is_none(),
        ));
        let registration =
            (self.registers_for_rekeys(&key)).then(|| store.clone().register(self.clock.clone()));
        // Read before any record is, so that no later change is missed.
        let feed = Arc::new(Feed::starting_after(store.head().await?));
        // Idle connections belong to no tenant, so they must fit in the files that are left over.
        let max_idle = self.max_open_files.unwrap_or(usize::MAX) / 32;
        let env = Arc::new(Env::new(Wire {
            http: HttpClient::with_max_idle(self.network, self.http, max_idle)?,
            spawner: self.spawner,
            clock: self.clock,
            random: self.random,
            client_name: self.client_name.as_str().into(),
            max_message_bytes: self.max_message_bytes,
            budget: Budget::new(self.max_buffered_bytes, self.max_open_files),
            pacer: None,
            closing: Default::default(),
        }));
        let db = Db {
            store,
            cipher,
            env: env.clone(),
            feed,
            last_failure: Arc::default(),
            is_local: file.is_some(),
        };
        let agents = Agents::new(db, self.auth, self.servers, self.calls);
        agents.services.accounts.port.reload().await?;
        if let Some(registration) = registration {
            let owner = env.clone();
            let registering = async move { drop(owner.spawn_until_closed(registration.await)) };
            match self.registers_in_background {
                true => drop(env.spawn(registering)),
                false => registering.await,
            }
        }
        background::start(&agents, self.idle);
        Ok(Manager {
            actor: agents.services.settings.actor.clone(),
            running: Arc::new(Running(agents)),
        })
    }

    /// Gives the store a new master key and a new data key, and encrypts its records again. The
    /// master key is kept in `place`; `None` leaves it where it is.
    ///
    /// Managers that are already open go on working. If it is interrupted, the store opens with the
    /// old master key or the new one, and repeating the call finishes the work.
    pub async fn rekey(self, place: Option<KeyPlace>) -> Result<()> {
        let (store, from, database) = self.open_store().await?;
        let to = match (&place, &from) {
            (Some(place), _) => self.location.source_for(place, database.as_deref())?,
            (None, KeySource::Given(_)) => {
                return Err(Error::new(
                    Code::InvalidInput,
                    "the master key was given, so there is nowhere to put a new one",
                )
                .with_hint("give the new key too, or name a file or the keychain as its place"));
            }
            (None, _) => self.location.key_source(database.as_deref())?,
        };
        let rekeyed =
            mcpkeep_store::rekey(&*store, &from, &to, kinds::REKEYED, self.random.clone()).await;
        if self.store.is_none() {
            store.close().await;
        }
        rekeyed?;
        let with_new_key = place.into_iter().fold(self, Self::master_key);
        if let Err(error) = with_new_key.announce_rekey().await {
            tracing::warn!(%error, "the keys were changed, but no event says so");
        }
        Ok(())
    }

    async fn announce_rekey(self) -> Result<()> {
        let manager = Box::pin(self.answer_callbacks(false).build()).await?;
        let (kind, message) = ((EventKind::Rekeyed, None), "the store's keys were changed");
        let writing = (manager.db()).transact(async |tx| manager.write_event(tx, kind, message));
        let written = writing.await;
        manager.shutdown().await;
        written
    }

    /// Moves the SQLite store to the empty PostgreSQL database at `url`, with its sign-ins, keys and
    /// logs. Cursors stay valid, and the master key stays the same.
    ///
    /// It is safe to interrupt and to repeat. Once it is done, no process can use the SQLite file.
    #[cfg(all(feature = "sqlite", feature = "postgres"))]
    pub async fn migrate(self, url: &str) -> Result<crate::db::Migration> {
        if self.store.is_some() {
            let message = "only a SQLite store can be moved";
            return Err(Error::new(Code::InvalidInput, message)
                .with_hint("name it with `home` or `database_url`, and not with `store`"));
        }
        self.location.migrate(url, self.clock, self.random).await
    }

    /// Whether to store a public key by which a rekey can hand this process the new data key. That
    /// costs two writes, so it is skipped in a program that exits at once (it takes no callbacks) and
    /// that can read the new master key from its file or keychain.
    fn registers_for_rekeys(&self, key: &KeySource) -> bool {
        let settings = &self.auth;
        settings.answer_callbacks
            || settings.redirect_uri.is_some()
            || matches!(key, KeySource::Given(_))
    }

    async fn open_store(&self) -> Result<(Arc<dyn Store>, KeySource, Option<PathBuf>)> {
        if let Some(store) = &self.store {
            return Ok((store.clone(), self.location.key_source(None)?, None));
        }
        self.location.open(self.clock.clone()).await
    }

    fn check(&self) -> Result<()> {
        let settings = &self.auth;
        for (what, url) in [
            ("the redirect URI", &settings.redirect_uri),
            ("the client metadata URL", &settings.client_metadata_url),
            ("the logo's URL", &settings.logo_url),
            ("the connect URL", &settings.connect_url),
        ] {
            url.as_deref()
                .map(parse_http_url)
                .transpose()
                .map_err(|error| error.context(what))?;
        }
        if settings.connect_url.is_some() && settings.redirect_uri.is_none() {
            let error = Error::new(Code::InvalidInput, "a connect URL needs a redirect URI");
            return Err(error.with_hint("give the callback route of the same service"));
        }
        let sensible = |ttl: Duration| {
            (Duration::from_millis(100)..=Duration::from_secs(86_400)).contains(&ttl)
        };
        let is_brief = |time: Option<Duration>| time.is_some_and(|time| time.as_secs() == 0);
        let (what, range) = match () {
            _ if is_brief(self.idle.idle_after) => {
                ("the time before an agent is idle", "at least a second")
            }
            _ if is_brief(self.idle.delete_after) => {
                ("the time before an agent is deleted", "at least a second")
            }
            _ if !sensible(settings.sign_in_ttl) => ("a sign-in's life", "0.1 seconds to a day"),
            _ if is_brief(Some(self.servers.approval_ttl)) => {
                ("an approval's life", "at least a second")
            }
            _ if is_brief(Some(self.calls.max_age)) => {
                ("the age of the call log", "at least a second")
            }
            _ if self.calls.max_bytes < 1 << 20 => {
                ("the size of the call log", "at least 1048576 bytes")
            }
            _ if !sensible(settings.lease_ttl) => ("a lease's life", "0.1 seconds to a day"),
            _ if self.servers.max_name_chars < MIN_NAME_LIMIT => {
                ("the limit on names", "at least 43 characters")
            }
            _ if self.max_message_bytes < 1024 => ("the limit on messages", "at least 1024 bytes"),
            _ if (self.max_buffered_bytes)
                .is_some_and(|bytes| bytes / Budget::MIN_MESSAGES < self.max_message_bytes) =>
            {
                (
                    "the limit on buffered bytes",
                    "at least twelve times the limit on messages",
                )
            }
            _ => return Ok(()),
        };
        Err(
            Error::new(Code::InvalidInput, format!("{what} is out of range"))
                .with_hint(format!("give {range}")),
        )
    }
}
