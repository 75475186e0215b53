//! This process's copy of an account's row, and the way to change it.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use mcpkeep_core::lifecycle::SignInProgress;
use mcpkeep_core::{Code, Error, Result};
use mcpkeep_store::{Key, Version};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::grant::{GrantCache, GrantStore};
use super::renewal::Renewal;
use super::{
    AccountRow, Accounts, Auth, AuthContext, AuthSettings, DefaultAuthProvider, SignIn, Stage,
    write_account_events,
};
use crate::db::{LeaseGuard, Stored};
use crate::env::Env;

/// A server that uses an account, and must hear when its row changes.
#[async_trait]
pub(crate) trait AccountWatcher: Send + Sync {
    fn account_changed(self: Arc<Self>);

    /// Reads the server's own row again.
    async fn reload_server(&self) -> Result<()>;
}

pub(crate) struct Account {
    pub key: Key,
    pub(super) accounts: Arc<Accounts>,
    pub(super) cache: GrantCache,
    pub(super) renewal: Renewal,
    /// Signals that some process has written its grant to the store.
    pub(super) grant_changed: watch::Sender<()>,
    row: watch::Sender<Result<Arc<AccountRow>>>,
    /// The epoch of `row`, if that is readable. Every call needs it, and the row is two cache misses away.
    epoch: Mutex<Option<u64>>,
    /// Locked while reading, so that an older row never replaces a newer one.
    last_read: tokio::sync::Mutex<LastRead>,
    watchers: Mutex<Vec<Weak<dyn AccountWatcher>>>,
    auth: Mutex<Option<Auth>>,
}

/// `None` before the first read, and `Some(None)` if there was no row.
type LastRead = Option<Option<Version>>;

impl Account {
    /// Whether the credential that this process last used was pasted, and no provider issued it.
    pub fn has_pasted_token(&self) -> bool {
        self.cache.has_pasted_token()
    }

    pub(super) fn new(accounts: Arc<Accounts>, key: Key) -> Self {
        Self {
            key,
            accounts,
            cache: GrantCache::default(),
            renewal: Renewal::default(),
            grant_changed: watch::Sender::new(()),
            row: watch::Sender::new(Err(removed())),
            epoch: Mutex::default(),
            last_read: tokio::sync::Mutex::default(),
            watchers: Mutex::default(),
            auth: Mutex::default(),
        }
    }

    pub(super) fn env(&self) -> &Env {
        &self.accounts.db.env
    }

    pub(super) fn settings(&self) -> &AuthSettings {
        &self.accounts.settings
    }

    /// The row as last read, or why it cannot be read.
    pub fn row(&self) -> Result<Arc<AccountRow>> {
        self.row.borrow().clone()
    }

    pub(super) fn epoch(&self) -> Result<u64> {
        let epoch = *self.epoch.lock();
        epoch.map_or_else(|| Ok(self.row()?.epoch), Ok)
    }

    pub fn changes(&self) -> watch::Receiver<Result<Arc<AccountRow>>> {
        self.row.subscribe()
    }

    pub fn add_watcher(&self, watcher: Weak<dyn AccountWatcher>) {
        let mut watchers = self.watchers.lock();
        watchers.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&watcher));
        watchers.push(watcher);
    }

    /// Reads the row again. This can reload the servers that use the account, so calling it while
    /// an agent reloads would deadlock: use [`Account::reload_for`] there.
    pub async fn reload(&self) -> Result<()> {
        let mut servers_reloaded_for = None;
        loop {
            let mut last_read = self.last_read.lock().await;
            let stored = self.accounts.db.get::<AccountRow>(&self.key).await?;
            let change = (*last_read, Some(version_of(stored.as_ref())));
            let is_new = change.0 != change.1 && servers_reloaded_for != Some(change);
            let watchers = self.watchers();
            if !is_new || !is_removed(stored.as_ref()) || watchers.is_empty() {
                self.publish(&mut last_read, stored);
                return Ok(());
            }
            // The account went with its last server. That server must learn of its own removal
            // first, or it would report its account as damaged.
            drop(last_read);
            for watcher in watchers {
                watcher.reload_server().await?;
            }
            servers_reloaded_for = Some(change);
        }
    }

    /// Reads the row again for a server whose own row was read at `version`. False if the account
    /// is gone because the server's row has changed since.
    pub async fn reload_for(&self, server: &Key, version: Version) -> Result<bool> {
        let db = &self.accounts.db;
        let mut last_read = self.last_read.lock().await;
        let stored = db.get::<AccountRow>(&self.key).await?;
        if is_removed(stored.as_ref()) {
            let current = db.store.get(server).await?;
            if current.is_none_or(|current| current.version != version) {
                return Ok(false);
            }
        }
        self.publish(&mut last_read, stored);
        Ok(true)
    }

    fn publish(&self, last_read: &mut LastRead, stored: Option<Stored<AccountRow>>) {
        let version = version_of(stored.as_ref());
        if last_read.replace(version) == Some(version) {
            return;
        }
        let row = stored.map_or_else(|| Err(removed()), |stored| stored.row.map(Arc::new));
        self.row.send_modify(|current| {
            *self.epoch.lock() = row.as_ref().ok().map(|row| row.epoch);
            *current = row;
        });
        self.watchers()
            .into_iter()
            .for_each(AccountWatcher::account_changed);
    }

    fn watchers(&self) -> Vec<Arc<dyn AccountWatcher>> {
        let watchers = self.watchers.lock();
        watchers.iter().filter_map(Weak::upgrade).collect()
    }

    /// Edits the stored row in a transaction, and logs what the change amounts to. If `edit` fails,
    /// nothing is written. A removed account is never brought back.
    pub async fn update<T: Send>(
        &self,
        edit: impl Fn(&mut AccountRow) -> Result<T> + Sync,
    ) -> Result<T> {
        let updating = self.accounts.db.transact(async |tx| {
            let stored = tx.read::<AccountRow>(&self.key).await?;
            let mut row = stored.ok_or_else(removed)?.row?;
            let before = row.clone();
            let outcome = edit(&mut row)?;
            if row.removed && row.cleanup.is_none() {
                tx.delete(&self.key);
            } else if serde_json::to_vec(&row).ok() != serde_json::to_vec(&before).ok() {
                write_account_events(self, tx, &before, &row).await?;
                tx.put(&self.key, &row)?;
            }
            Ok(outcome)
        });
        let outcome = updating.await?;
        self.reload().await?;
        Ok(outcome)
    }

    /// Takes the lease that covers the grant, and reads the row again under it.
    pub(super) async fn lease_grant(&self) -> Result<LeaseGuard> {
        self.lease("grant").await
    }

    /// As `lease_grant`, for registering a client and making a link.
    pub(super) async fn lease_link(&self) -> Result<LeaseGuard> {
        self.lease("link").await
    }

    /// As `lease_grant`, without waiting for another holder.
    pub(super) async fn try_lease(&self, purpose: &str) -> Result<Option<LeaseGuard>> {
        let (name, ttl) = (self.lease_name(purpose), self.settings().lease_ttl);
        let guard = LeaseGuard::try_acquire(&self.accounts.db, name, ttl).await?;
        if guard.is_some() {
            self.reload().await?;
        }
        Ok(guard)
    }

    fn lease_name(&self, purpose: &str) -> String {
        format!("{purpose}/{}/{}", self.key.name, self.key.tenant)
    }

    async fn lease(&self, purpose: &str) -> Result<LeaseGuard> {
        let (name, ttl) = (self.lease_name(purpose), self.settings().lease_ttl);
        let guard = LeaseGuard::acquire(&self.accounts.db, &name, ttl).await?;
        self.reload().await?;
        Ok(guard)
    }

    /// Asks the auth factory where this account's tokens come from. Each connection attempt does.
    pub async fn build_auth(&self, server: &str, redirect_uri: Option<&str>) -> Result<Auth> {
        let default_provider = DefaultAuthProvider::new(self.accounts.db.clone(), &self.key);
        let auth = match &self.settings().factory {
            None => Auth::Provider(Arc::new(default_provider)),
            Some(factory) => factory.create(&AuthContext {
                tenant: self.key.tenant.clone(),
                server: server.to_owned(),
                account: self.row()?.label.clone(),
                redirect_uri: match redirect_uri {
                    Some(fixed) => fixed.to_owned(),
                    None => self.accounts.port.redirect_uri().await?,
                },
                grant_key: format!("{}/{}", self.key.tenant, self.key.name),
                default_provider,
            })?,
        };
        *self.auth.lock() = Some(auth.clone());
        Ok(auth)
    }

    /// The factory's last answer. It is asked now if this process has not asked it yet.
    pub(super) async fn auth(&self) -> Result<Auth> {
        if let Some(auth) = self.auth.lock().clone() {
            return Ok(auth);
        }
        let row = self.row()?;
        let fixed = row
            .sign_ins
            .iter()
            .find(|sign_in| sign_in.redirect_is_fixed);
        let redirect_uri = fixed.map(|sign_in| sign_in.redirect_uri.as_str());
        self.build_auth(&row.server, redirect_uri).await
    }

    pub(super) async fn grant_store(&self) -> Result<GrantStore> {
        match self.auth().await? {
            Auth::Provider(provider) => Ok(GrantStore(provider)),
            Auth::Supplier(_) => Err(Error::new(
                Code::SignInUnsupported,
                "the program supplies this server's tokens itself",
            )),
        }
    }

    /// Whether this process may show a sign-in's link, which must return to this kind of process.
    pub fn may_show(&self, sign_in: &SignIn) -> bool {
        let is_of_our_kind = match self.settings().connect_url {
            Some(_) => sign_in.is_invitation(),
            None => !sign_in.is_invitation() && sign_in.invitation.is_none(),
        };
        is_of_our_kind
            && !sign_in.superseded
            && (sign_in.redirect_is_fixed || self.accounts.port.is_own(&sign_in.redirect_uri))
    }

    /// How far the newest sign-in has come.
    pub fn progress(&self) -> SignInProgress {
        let (Ok(row), now) = (self.row(), self.env().now()) else {
            return SignInProgress::None;
        };
        let progress = |sign_in: &SignIn| match &sign_in.stage {
            _ if sign_in.expires_at <= now => None,
            Stage::CodeReceived { delay, due_at, .. } => Some(match delay {
                Some(error) => SignInProgress::Delayed(error.0.clone(), *due_at),
                None => SignInProgress::Exchanging,
            }),
            _ if self.may_show(sign_in) => sign_in.link(now).map(SignInProgress::Waiting),
            _ => None,
        };
        let newest = row.sign_ins.iter().rev().find_map(progress);
        newest.unwrap_or(SignInProgress::None)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.accounts.forget(&self.key);
    }
}

fn version_of(stored: Option<&Stored<AccountRow>>) -> Option<Version> {
    stored.map(|stored| stored.version)
}

fn is_removed(stored: Option<&Stored<AccountRow>>) -> bool {
    stored.is_none_or(|stored| stored.row.as_ref().is_ok_and(|row| row.removed))
}

pub(super) fn removed() -> Error {
    Error::new(Code::UnknownServer, "the server has been removed")
}
