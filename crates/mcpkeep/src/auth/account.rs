//! This process's copy of an account's row, and the way to change it.

use std::sync::{Arc, Weak};

use mcpkeep_core::lifecycle::SignInProgress;
use mcpkeep_core::{Code, Error, Result, Secret};
use mcpkeep_store::{Key, Version};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::grant::Vault;
use super::renewal::Renewal;
use super::tokens::Cached;
use super::{Auth, AuthContext, DefaultAuthProvider};
use crate::lease::Held;
use crate::log::account_changed;
use crate::records::{AccountRow, SignIn, Stage, Stored};
use crate::shared::Shared;
use crate::supervisor::Supervisor;

pub(crate) struct Account {
    pub(super) shared: Arc<Shared>,
    pub key: Key,
    row: watch::Sender<Result<Arc<AccountRow>>>,
    /// The version last read. Locked while reading, so that an older row never replaces a newer.
    reading: tokio::sync::Mutex<Option<Option<Version>>>,
    watchers: Mutex<Vec<Weak<Supervisor>>>,
    auth: Mutex<Option<Auth>>,
    pub(super) cached: Mutex<Option<Cached>>,
    /// An access token that this process obtained, and that no server has accepted yet.
    pub(super) untried: Mutex<Option<Arc<Secret>>>,
    pub(super) renewal: Mutex<Renewal>,
    /// Held while this process does the account's overdue work.
    pub(super) tending: tokio::sync::Mutex<()>,
}

impl Account {
    /// The one copy in this process, freshly read.
    pub async fn open(shared: &Arc<Shared>, key: Key) -> Result<Arc<Self>> {
        let account = Self::only_copy(shared, key);
        account.reload().await?;
        Ok(account)
    }

    /// As `open`, for a server whose row was read at this version. `None` if the account has ended
    /// because that row has changed since.
    pub async fn open_for(
        shared: &Arc<Shared>,
        key: Key,
        (server, version): (&Key, Version),
    ) -> Result<Option<Arc<Self>>> {
        let account = Self::only_copy(shared, key);
        let mut last_read = account.reading.lock().await;
        let stored = shared.records.get::<AccountRow>(&account.key).await?;
        if has_ended(stored.as_ref()) {
            let current = shared.records.store.get(server).await?;
            if current.is_none_or(|current| current.version != version) {
                return Ok(None);
            }
        }
        account.publish(&mut last_read, stored);
        drop(last_read);
        Ok(Some(account))
    }

    fn only_copy(shared: &Arc<Shared>, key: Key) -> Arc<Self> {
        let mut accounts = shared.accounts.lock();
        accounts
            .get(&key)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let account = Arc::new(Self::unread(shared.clone(), key.clone()));
                accounts.insert(key, Arc::downgrade(&account));
                account
            })
    }

    fn unread(shared: Arc<Shared>, key: Key) -> Self {
        Self {
            shared,
            key,
            row: watch::Sender::new(Err(removed())),
            reading: tokio::sync::Mutex::default(),
            watchers: Mutex::default(),
            auth: Mutex::default(),
            cached: Mutex::default(),
            untried: Mutex::default(),
            renewal: Mutex::default(),
            tending: tokio::sync::Mutex::default(),
        }
    }

    /// The row as last read, or why it cannot be.
    pub fn row(&self) -> Result<Arc<AccountRow>> {
        self.row.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Result<Arc<AccountRow>>> {
        self.row.subscribe()
    }

    /// Has this supervisor look again whenever the row changes.
    pub fn add_watcher(&self, supervisor: &Arc<Supervisor>) {
        let mut watchers = self.watchers.lock();
        watchers.retain(|watcher| {
            watcher.strong_count() > 0 && watcher.as_ptr() != Arc::as_ptr(supervisor)
        });
        watchers.push(Arc::downgrade(supervisor));
    }

    /// Not for a roster that is reading: it may have rosters read.
    pub async fn reload(&self) -> Result<()> {
        let mut followed_at = None;
        loop {
            let mut last_read = self.reading.lock().await;
            let stored = self.shared.records.get::<AccountRow>(&self.key).await?;
            let change = (*last_read, Some(version_of(stored.as_ref())));
            let is_news = change.0 != change.1 && followed_at != Some(change);
            let watchers = self.watchers();
            if !is_news || !has_ended(stored.as_ref()) || watchers.is_empty() {
                self.publish(&mut last_read, stored);
                return Ok(());
            }
            // A server that has not heard of its own removal would take this for damage.
            drop(last_read);
            for supervisor in watchers {
                Box::pin(supervisor.roster.follow(&supervisor.name, None)).await?;
            }
            followed_at = Some(change);
        }
    }

    fn publish(&self, last_read: &mut Option<Option<Version>>, stored: Option<Stored<AccountRow>>) {
        let version = version_of(stored.as_ref());
        if last_read.replace(version) == Some(version) {
            return;
        }
        let row = stored.map_or_else(|| Err(removed()), |stored| stored.row.map(Arc::new));
        self.row.send_modify(|current| *current = row);
        self.watchers().iter().for_each(Supervisor::observe);
    }

    fn watchers(&self) -> Vec<Arc<Supervisor>> {
        let watchers = self.watchers.lock();
        watchers.iter().filter_map(Weak::upgrade).collect()
    }

    /// Reads, edits and writes the row, again from the start if another process came first. An
    /// error from `edit` writes nothing, and a removed account is never brought back.
    pub async fn update<T>(&self, mut edit: impl FnMut(&mut AccountRow) -> Result<T>) -> Result<T> {
        let mut transaction = self.shared.records.transaction();
        loop {
            let stored = transaction.read::<AccountRow>(&self.key).await?;
            let mut row = stored.ok_or_else(removed)?.row?;
            let before = row.clone();
            let outcome = edit(&mut row)?;
            if row.removed && row.cleanup.is_none() {
                transaction.delete(&self.key);
            } else if serde_json::to_vec(&row).ok() != serde_json::to_vec(&before).ok() {
                account_changed(&self.shared, &mut transaction, &self.key, &before, &row).await?;
                transaction.put(&self.key, &row)?;
            }
            if transaction.commit().await? {
                self.reload().await?;
                return Ok(outcome);
            }
        }
    }

    /// Records that the auth provider holds new credentials.
    pub(super) fn note_saved(&self, row: &mut AccountRow) {
        row.credentials_saved(self.shared.now());
        // An account that is removed and made again counts from zero. A random stride keeps it
        // from reaching an epoch under which a sleeping process has the old grant cached.
        row.epoch += self.shared.jitter() >> 32;
    }

    /// Takes the lease that covers the grant, and reads the row again under it.
    pub(super) async fn lease_grant(&self) -> Result<Held> {
        self.lease("grant").await
    }

    pub(super) async fn lease(&self, purpose: &str) -> Result<Held> {
        let name = format!("{purpose}/{}/{}", self.key.name, self.key.tenant);
        let held = Held::acquire(&self.shared, &name).await?;
        self.reload().await?;
        Ok(held)
    }

    /// Asks the factory anew. Every connection attempt begins with this.
    pub async fn build_auth(&self, server: &str, redirect_uri: Option<&str>) -> Result<Auth> {
        let default_provider = DefaultAuthProvider::new(self.shared.records.clone(), &self.key);
        let auth = match &self.shared.settings.auth_factory {
            None => Auth::Provider(Arc::new(default_provider)),
            Some(factory) => factory.create(&AuthContext {
                tenant: self.key.tenant.clone(),
                server: server.to_owned(),
                account: self.row()?.label.clone(),
                redirect_uri: match redirect_uri {
                    Some(fixed) => fixed.to_owned(),
                    None => self.shared.redirect_uri().await?,
                },
                grant_key: format!("{}/{}", self.key.tenant, self.key.name),
                default_provider,
            })?,
        };
        *self.auth.lock() = Some(auth.clone());
        Ok(auth)
    }

    pub(super) async fn auth(&self) -> Result<Auth> {
        if let Some(auth) = self.auth.lock().clone() {
            return Ok(auth);
        }
        let row = self.row()?;
        let fixed = row
            .sign_ins
            .iter()
            .find(|sign_in| sign_in.redirect_is_fixed);
        self.build_auth(
            &row.server,
            fixed.map(|sign_in| sign_in.redirect_uri.as_str()),
        )
        .await
    }

    pub(super) async fn vault(&self) -> Result<Vault> {
        match self.auth().await? {
            Auth::Provider(provider) => Ok(Vault(provider)),
            Auth::Supplier(_) => Err(Error::new(
                Code::SignInUnsupported,
                "the program supplies this server's tokens itself",
            )),
        }
    }

    /// Whether this process may show the sign-in's link.
    pub fn may_show(&self, sign_in: &SignIn) -> bool {
        let is_of_our_kind = match self.shared.settings.connect_url {
            Some(_) => sign_in.is_invitation(),
            None => !sign_in.is_invitation() && sign_in.invitation.is_none(),
        };
        is_of_our_kind
            && !sign_in.superseded
            && (sign_in.redirect_is_fixed || self.shared.is_own_redirect(&sign_in.redirect_uri))
    }

    pub fn progress(&self) -> SignInProgress {
        let (Ok(row), now) = (self.row(), self.shared.now()) else {
            return SignInProgress::None;
        };
        let progress = |sign_in: &SignIn| match &sign_in.stage {
            _ if sign_in.expires_at <= now => None,
            Stage::Agreed { delay: None, .. } => Some(SignInProgress::Exchanging),
            Stage::Agreed {
                delay: Some(error),
                due_at,
                ..
            } => Some(SignInProgress::Delayed(error.clone(), *due_at)),
            _ => sign_in
                .link(now)
                .filter(|_| self.may_show(sign_in))
                .map(SignInProgress::Waiting),
        };
        row.sign_ins
            .iter()
            .rev()
            .find_map(progress)
            .unwrap_or(SignInProgress::None)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let mut accounts = self.shared.accounts.lock();
        if accounts
            .get(&self.key)
            .is_some_and(|entry| entry.strong_count() == 0)
        {
            accounts.remove(&self.key);
        }
    }
}

fn version_of(stored: Option<&Stored<AccountRow>>) -> Option<Version> {
    stored.map(|stored| stored.version)
}

fn has_ended(stored: Option<&Stored<AccountRow>>) -> bool {
    stored.is_none_or(|stored| stored.row.as_ref().is_ok_and(|row| row.removed))
}

pub(super) fn removed() -> Error {
    Error::new(Code::UnknownServer, "the server has been removed")
}
