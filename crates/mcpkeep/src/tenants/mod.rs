//! The register of tenants. One is entered when it first gets a server or a key.

mod removal;

use mcpkeep_core::{Code, Error, Result, Timestamp, check_label, text};
use mcpkeep_store::{Key, Scan};
use serde::{Deserialize, Serialize};

pub use self::removal::RemovedTenant;
pub(crate) use self::removal::finish_removals;
use crate::Manager;
use crate::records::{Row, ServerRow, Stored, Transaction};
use crate::shared::Shared;

/// A tenant that the store knows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TenantInfo {
    /// Its name.
    pub name: String,
    /// Differs from that of any earlier tenant of this name, so a login bound to it ends with it.
    // In JSON it would be taken for what addresses the tenant, which is its name.
    #[serde(skip)]
    pub id: String,
    /// When it was entered.
    pub created_at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TenantRow {
    id: String,
    created_at: Timestamp,
    /// It is being removed. From this time on, any process finishes that.
    erase_at: Option<Timestamp>,
}

impl Row for TenantRow {
    const KIND: &'static str = "tenant";

    fn due_at(&self) -> Option<Timestamp> {
        self.erase_at
    }
}

impl TenantRow {
    fn key(tenant: &str) -> Key {
        Key::new(Self::KIND, tenant, "", "")
    }

    fn new(shared: &Shared) -> Self {
        Self {
            id: shared.wire.random.id(),
            created_at: Timestamp::from_second(shared.now().as_second()).unwrap_or_default(),
            erase_at: None,
        }
    }

    fn info(self, name: String) -> Option<TenantInfo> {
        self.erase_at.is_none().then_some(TenantInfo {
            name,
            id: self.id,
            created_at: self.created_at,
        })
    }

    /// Enters the tenant if it is new. The transaction fails if its removal begins meanwhile, so
    /// nothing is added behind the removal's back.
    pub async fn enter(
        shared: &Shared,
        transaction: &mut Transaction<'_>,
        tenant: &str,
    ) -> Result<Self> {
        let key = Self::key(tenant);
        match transaction.read_whole::<Self>(&key).await? {
            Some(row) if row.erase_at.is_some() => Err(being_removed(tenant)),
            Some(row) => Ok(row),
            None => {
                let row = Self::new(shared);
                transaction.put(&key, &row)?;
                Ok(row)
            }
        }
    }

    /// As [`TenantRow::enter`], for a transaction that leaves the tenant with `gained` more servers.
    pub async fn make_room(
        shared: &Shared,
        transaction: &mut Transaction<'_>,
        tenant: &str,
        gained: usize,
    ) -> Result<()> {
        let row = Self::enter(shared, transaction, tenant).await?;
        let Some(most) = shared.settings.max_tenant_servers.filter(|_| gained > 0) else {
            return Ok(());
        };
        let servers = Scan::kind(ServerRow::KIND).tenant(tenant).limit(most);
        if shared.records.store.scan(&servers).await?.len() + gained > most {
            let message = format!("a tenant may have at most {most} servers over all its agents");
            return Err(Error::new(Code::LimitReached, message)
                .with_hint("remove a server or an agent, or ask the operator for a higher limit"));
        }
        // Written, so that two additions at one moment cannot both take the last place.
        transaction.put(&Self::key(tenant), &row)
    }

    /// Whether its removal has begun or is over. The transaction fails if that changes.
    pub async fn is_gone(transaction: &mut Transaction<'_>, tenant: &str) -> Result<bool> {
        let stored = transaction.read::<Self>(&Self::key(tenant)).await?;
        Ok(stored.is_none_or(|stored| stored.row.is_ok_and(|row| row.erase_at.is_some())))
    }
}

fn being_removed(tenant: &str) -> Error {
    let message = format!(
        "the tenant `{}` is being removed",
        text::excerpt(tenant, 200)
    );
    Error::new(Code::NotReady, message).with_hint("try again in a moment")
}

fn info_of(stored: Stored<TenantRow>) -> Option<TenantInfo> {
    stored.row.ok()?.info(stored.key.tenant)
}

/// Administration of tenants.
impl Manager {
    /// Enters a tenant, unless it is there already. Its first server or key does that too.
    pub async fn add_tenant(&self, name: &str) -> Result<TenantInfo> {
        check_label("tenant", name)?;
        let shared = self.shared();
        let mut transaction = shared.records.transaction();
        loop {
            let row = TenantRow::enter(shared, &mut transaction, name).await?;
            if transaction.commit().await? {
                return row.info(name.to_owned()).ok_or_else(|| being_removed(name));
            }
        }
    }

    /// The tenant of this name, if the store knows one.
    pub async fn find_tenant(&self, name: &str) -> Result<Option<TenantInfo>> {
        check_label("tenant", name)?;
        let stored = self.shared().records.get(&TenantRow::key(name)).await?;
        Ok(stored.and_then(info_of))
    }

    /// Up to `limit` tenants in the order of their names, from after `after`.
    pub async fn tenants(&self, after: Option<&str>, limit: usize) -> Result<Vec<TenantInfo>> {
        let (mut found, mut past) = (Vec::new(), TenantRow::key(after.unwrap_or_default()));
        while found.len() < limit {
            let scan = Scan::kind(TenantRow::KIND).after(past);
            let scan = scan.limit(limit - found.len());
            let page = self.shared().records.page(&scan).await?;
            let Some(last) = page.last() else { break };
            past = last.key.clone();
            found.extend(page.into_iter().filter_map(info_of));
        }
        Ok(found)
    }
}
