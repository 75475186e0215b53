//! The row of a tenant's settings, and the copies that this process keeps of them.

use std::sync::Arc;

use foldhash::HashMap;
use mcpkeep_core::{Result, TenantSettings};
use mcpkeep_store::Key;
use parking_lot::RwLock;
use tokio::sync::OnceCell;

use super::{Db, Row};

impl Row for TenantSettings {
    const KIND: &'static str = "tenant-settings";
}

pub(crate) fn key(tenant: &str) -> Key {
    Key::new(TenantSettings::KIND, tenant, "", "")
}

/// A damaged row is an error, since the default would lift every restriction.
pub(crate) async fn read(db: &Db, tenant: &str) -> Result<TenantSettings> {
    let stored = db.get(&key(tenant)).await?;
    stored.map_or_else(|| Ok(TenantSettings::default()), |stored| stored.row)
}

/// By tenant. A change removes the cell, so a read that was under way fills one that nobody finds.
#[derive(Default)]
pub(crate) struct SettingsCache(RwLock<HashMap<String, Arc<OnceCell<Arc<TenantSettings>>>>>);

impl SettingsCache {
    pub async fn get(&self, db: &Db, tenant: &str) -> Result<Arc<TenantSettings>> {
        if let Some(settings) = self.0.read().get(tenant).and_then(|cell| cell.get()) {
            return Ok(settings.clone());
        }
        let cell = self.0.write().entry(tenant.to_owned()).or_default().clone();
        let reading = cell.get_or_try_init(async || read(db, tenant).await.map(Arc::new));
        // Boxed, since every call's future would otherwise have room for reading the store.
        Box::pin(reading).await.cloned()
    }

    pub fn forget(&self, tenant: &str) {
        self.0.write().remove(tenant);
    }

    pub fn retain(&self, keep: impl Fn(&str) -> bool) {
        self.0.write().retain(|tenant, _| keep(tenant));
    }
}
