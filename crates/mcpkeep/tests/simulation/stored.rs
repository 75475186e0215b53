//! What the store holds, decrypted, as far as the checks need it.

use std::collections::BTreeMap;

use mcpkeep::store::{Key, Value};
use mcpkeep::{Source, Timestamp};
use mcpkeep_store::Cipher;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::cast::Slot;
use crate::storage::VAULT;

/// A tenant, and the name of one of its accounts.
pub type AccountId = (String, String);

#[derive(Clone, Debug, Deserialize)]
pub struct Server {
    pub source: Source,
    pub switch: Option<bool>,
    pub account: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Account {
    pub removed: bool,
    pub generation: u64,
    pub signed_in: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Grant {
    pub id: String,
    pub generation: u64,
    pub access: String,
    pub refresh: String,
    pub obtained_at: Timestamp,
}

/// One record, before and after a write.
pub enum Change {
    Server(Slot, Option<Server>, Option<Server>),
    Account(AccountId, Option<Account>, Option<Account>),
    Grant(AccountId, Option<Grant>, Option<Grant>),
}

pub struct Stored {
    cipher: Cipher,
    pub servers: BTreeMap<Slot, Server>,
    pub accounts: BTreeMap<AccountId, Account>,
    pub grants: BTreeMap<AccountId, Grant>,
}

impl Stored {
    pub fn new(cipher: Cipher) -> Self {
        Self {
            cipher,
            servers: BTreeMap::new(),
            accounts: BTreeMap::new(),
            grants: BTreeMap::new(),
        }
    }

    pub fn apply(&mut self, key: &Key, value: Option<&Value>) -> Option<Change> {
        let id = (key.tenant.clone(), key.name.clone());
        Some(match key.kind.as_str() {
            "server" => {
                let slot = Slot::named(&key.tenant, &key.agent, &key.name);
                let new = value.map(|value| self.unseal(key, value));
                Change::Server(slot, set(&mut self.servers, &slot, &new), new)
            }
            "account" => {
                let new = value.map(|value| self.unseal(key, value));
                let old = set(&mut self.accounts, &id, &new);
                Change::Account(id, old, new)
            }
            "grant" | VAULT => {
                let text = value.map(|value| match key.kind.as_str() {
                    VAULT => value.body.clone(),
                    _ => self.unseal(key, value),
                });
                let new = text.map(|text| serde_json::from_str(&text).unwrap());
                let old = set(&mut self.grants, &id, &new);
                Change::Grant(id, old, new)
            }
            _ => return None,
        })
    }

    fn unseal<T: DeserializeOwned>(&self, key: &Key, value: &Value) -> T {
        let sealed = value.secret.as_deref().expect("a sealed row");
        serde_json::from_slice(&self.cipher.unseal(key, &value.body, sealed).unwrap()).unwrap()
    }

    /// Whether it is there and switched on.
    pub fn wants(&self, slot: Slot) -> bool {
        let server = self.servers.get(&slot);
        server.is_some_and(|server| server.switch != Some(false))
    }

    fn account_of(&self, slot: Slot) -> Option<AccountId> {
        let name = self.servers[&slot].account.clone()?;
        Some((slot.owner.tenant.to_owned(), name))
    }

    pub fn is_signed_in(&self, slot: Slot) -> bool {
        (self.account_of(slot)).is_some_and(|id| self.accounts[&id].signed_in)
    }

    /// Whether it is between a sign-in's two writes: the grant works, and its account has not heard.
    pub fn is_half_signed_in(&self, slot: Slot) -> bool {
        self.account_of(slot).is_some_and(|id| {
            let (account, grant) = (&self.accounts[&id], self.grants.get(&id));
            !account.signed_in && grant.is_some_and(|it| it.generation == account.generation)
        })
    }

    /// Whether this is a grant that its account counts on.
    pub fn is_in_force(&self, id: &AccountId, grant: &Grant) -> bool {
        let account = self.accounts.get(id);
        account.is_some_and(|account| account.signed_in && account.generation == grant.generation)
    }
}

fn set<K: Ord + Clone, V: Clone>(map: &mut BTreeMap<K, V>, key: &K, new: &Option<V>) -> Option<V> {
    match new {
        Some(new) => map.insert(key.clone(), new.clone()),
        None => map.remove(key),
    }
}
