//! The keys that callers have presented, so that checking one again does not read the store.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use mcpkeep::records::Follower;
use mcpkeep::records::kinds::API_KEY;
use mcpkeep::store::Changes;
use mcpkeep::{Manager, Result, async_trait};
use parking_lot::{Mutex, RwLock};

use super::key::{ApiKey, KeyRow};

/// The caches that are in use, one for each manager.
static CACHES: Mutex<Vec<Weak<KeyCache>>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub(super) struct KeyCache {
    manager: Manager,
    keys: RwLock<HashMap<String, Arc<ApiKey>>>,
    /// Held from reading a key until it is cached, so that a revocation cannot fall in between.
    reading: tokio::sync::Mutex<()>,
}

impl KeyCache {
    /// The manager's one cache, so that a revocation takes effect for all its users at once.
    pub fn of(manager: &Manager) -> Arc<Self> {
        let mut caches = CACHES.lock();
        caches.retain(|cache| cache.strong_count() > 0);
        let is_same = |cache: &Arc<Self>| std::ptr::eq(cache.manager.db(), manager.db());
        if let Some(cache) = caches.iter().filter_map(Weak::upgrade).find(is_same) {
            return cache;
        }
        let cache = Arc::new(Self {
            manager: manager.clone(),
            keys: RwLock::default(),
            reading: tokio::sync::Mutex::default(),
        });
        manager.db().add_follower(Arc::<Self>::downgrade(&cache));
        caches.push(Arc::downgrade(&cache));
        cache
    }

    pub async fn get(&self, id: &str) -> Result<Option<Arc<ApiKey>>> {
        if let Some(key) = self.keys.read().get(id) {
            return Ok(Some(key.clone()));
        }
        // Checked without the lock first, since made-up keys could otherwise keep it busy.
        if !self.is_stored(id).await? {
            return Ok(None);
        }
        let _reading = self.reading.lock().await;
        let (db, key) = (self.manager.db(), KeyRow::key(id));
        let row = db.get_intact::<KeyRow>(&key).await?;
        Ok(row.map(|row| {
            let key = Arc::new(row.into_key(id.to_owned()));
            self.keys
                .write()
                .entry(id.to_owned())
                .or_insert(key)
                .clone()
        }))
    }

    /// Drops the key if the store no longer has it, and ends the streams that were opened with it.
    pub async fn drop_if_revoked(&self, id: &str) -> Result<()> {
        let _reading = self.reading.lock().await;
        let is_cached = self.keys.read().contains_key(id);
        if is_cached
            && !self.is_stored(id).await?
            && let Some(key) = self.keys.write().remove(id)
        {
            key.revoked.cancel();
        }
        Ok(())
    }

    pub async fn is_stored(&self, id: &str) -> Result<bool> {
        let stored = self.manager.db().get::<KeyRow>(&KeyRow::key(id)).await?;
        Ok(stored.is_some())
    }
}

#[async_trait]
impl Follower for KeyCache {
    async fn follow(&self, page: &Changes) -> Result<()> {
        let ids: Vec<String> = match page {
            Changes::Since { changes, .. } => {
                let keys = changes.iter().filter(|change| change.key.kind == API_KEY);
                keys.map(|change| change.key.name.clone()).collect()
            }
            Changes::Missed { .. } => {
                let _reading = self.reading.lock().await;
                self.keys.read().keys().cloned().collect()
            }
        };
        for id in ids {
            self.drop_if_revoked(&id).await?;
        }
        Ok(())
    }
}
