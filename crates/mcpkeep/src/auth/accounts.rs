//! The accounts that are open in this process, and what they all need.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpkeep_core::Result;
use mcpkeep_store::Key;
use mcpkeep_wire::http::AddressPolicy;
use parking_lot::Mutex;

use super::limits::Limits;
use super::loopback::{CallbackListener, CallbackPort};
use super::{Account, AccountRow, AuthFactory, CallbackHandler, OperatorClients};
use crate::db::Db;
use crate::events::{EventLog, Observer};

pub(crate) struct AuthSettings {
    pub redirect_uri: Option<String>,
    pub client_metadata_url: Option<String>,
    pub logo_url: Option<String>,
    /// With no final slash.
    pub connect_url: Option<String>,
    pub operator_clients: OperatorClients,
    pub answer_callbacks: bool,
    pub sign_in_ttl: Duration,
    pub lease_ttl: Duration,
    /// The addresses that a spec which is not trusted may use.
    pub untrusted_addresses: AddressPolicy,
    pub factory: Option<Arc<dyn AuthFactory>>,
    pub observer: Option<Arc<dyn Observer>>,
}

impl AuthSettings {
    /// Someone who asks for a link gets a new one rather than one with less than this left.
    pub fn min_link_life(&self) -> Duration {
        self.sign_in_ttl / 20
    }
}

pub(crate) struct Accounts {
    pub settings: AuthSettings,
    pub oauth: mcpkeep_oauth::Context,
    pub port: Arc<CallbackPort>,
    pub listener: Arc<CallbackListener>,
    pub(super) db: Db,
    pub(super) events: Arc<EventLog>,
    pub(super) limits: Limits,
    open: Mutex<HashMap<Key, Weak<Account>>>,
}

impl Accounts {
    pub fn new(
        settings: AuthSettings,
        db: Db,
        events: Arc<EventLog>,
        callbacks: Weak<dyn CallbackHandler>,
    ) -> Self {
        let wire = &db.env.wire;
        let port = Arc::new(CallbackPort::new(db.clone(), settings.redirect_uri.clone()));
        let handler = settings.answer_callbacks.then_some(callbacks);
        Self {
            oauth: mcpkeep_oauth::Context {
                http: wire.http.clone(),
                clock: wire.clock.clone(),
                random: wire.random.clone(),
            },
            listener: Arc::new(CallbackListener::new(db.clone(), port.clone(), handler)),
            port,
            settings,
            db,
            events,
            limits: Limits::default(),
            open: Mutex::default(),
        }
    }

    /// This process's one copy of an account, freshly read.
    pub async fn open(self: &Arc<Self>, key: Key) -> Result<Arc<Account>> {
        let account = self.get_or_insert(key);
        account.reload().await?;
        Ok(account)
    }

    /// As `open`, but the account may not have been read yet.
    pub fn get_or_insert(self: &Arc<Self>, key: Key) -> Arc<Account> {
        let mut open = self.open.lock();
        open.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let account = Arc::new(Account::new(self.clone(), key.clone()));
            open.insert(key, Arc::downgrade(&account));
            account
        })
    }

    /// Takes note that some process has written this account's row.
    pub async fn row_changed(&self, key: &Key) -> Result<()> {
        let account = self.open.lock().get(key).and_then(Weak::upgrade);
        if let Some(account) = account {
            account.reload().await?;
        }
        self.listener.sign_ins_changed();
        Ok(())
    }

    /// Takes note that some process has written this grant.
    pub fn grant_changed(&self, grant: &Key) {
        let key = AccountRow::key(&grant.tenant, &grant.name);
        let account = self.open.lock().get(&key).and_then(Weak::upgrade);
        account.inspect(|account| account.grant_changed.send_replace(()));
    }

    /// Removes a dropped account's entry, unless a new copy has taken its place.
    pub(super) fn forget(&self, key: &Key) {
        let mut open = self.open.lock();
        if open.get(key).is_some_and(|entry| entry.strong_count() == 0) {
            open.remove(key);
        }
    }
}
