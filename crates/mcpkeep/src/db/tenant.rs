//! A tenant's row. It is made with the tenant's first server or key.

use mcpkeep_core::{Code, Error, Limits, Result, TenantPolicy, Timestamp, text};
use mcpkeep_store::Key;
use serde::{Deserialize, Serialize};

use super::{Db, Row, Transaction, tenant_settings};
use crate::env::Env;

/// A tenant that the store knows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Tenant))]
#[non_exhaustive]
pub struct TenantInfo {
    /// Its name.
    pub name: String,
    /// Differs from that of any earlier tenant of this name, so a login that is bound to it ends
    /// when the tenant is removed.
    // Left out of JSON, where callers would mistake it for the way to address the tenant.
    #[serde(skip)]
    pub id: String,
    /// When it was added.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
    /// Which servers and tools it may use.
    pub policy: TenantPolicy,
    /// How much it may use.
    pub limits: Limits,
    /// Whether an admin has suspended it.
    pub suspended: bool,
}

/// How much of each call the call log keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallDetail {
    /// Nothing.
    Off,
    /// All but its arguments and its result.
    Summary,
    /// Those too, each cut to 16 KiB.
    Full,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TenantRow {
    pub id: String,
    pub created_at: Timestamp,
    /// Set once its removal has begun. From this time on, any process finishes the removal.
    pub erase_at: Option<Timestamp>,
    /// The most that any process may keep of its calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_detail: Option<CallDetail>,
    /// It has no more servers than this. Each addition raises the number, and a removal leaves it,
    /// so the servers are counted only when it reaches a limit. `None` until they first are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub servers_at_most: Option<usize>,
}

impl Row for TenantRow {
    const KIND: &'static str = "tenant";

    fn due_at(&self) -> Option<Timestamp> {
        self.erase_at
    }
}

impl TenantRow {
    pub fn key(tenant: &str) -> Key {
        Key::new(Self::KIND, tenant, "", "")
    }

    pub fn new(env: &Env) -> Self {
        Self {
            id: env.random_id(),
            created_at: Timestamp::from_second(env.now().as_second()).unwrap_or_default(),
            erase_at: None,
            call_detail: None,
            servers_at_most: None,
        }
    }

    pub async fn info(self, db: &Db, name: String) -> Result<TenantInfo> {
        let settings = tenant_settings::read(db, &name).await?;
        Ok(TenantInfo {
            name,
            id: self.id,
            created_at: self.created_at,
            policy: settings.policy,
            limits: settings.limits,
            suspended: settings.suspended,
        })
    }

    /// Adds the tenant if it is new. The transaction conflicts if a removal begins meanwhile, so
    /// the removal cannot overlook what the transaction adds.
    pub async fn ensure(tx: &mut Transaction, tenant: &str) -> Result<Self> {
        let key = Self::key(tenant);
        match tx.read_intact::<Self>(&key).await? {
            Some(row) if row.erase_at.is_some() => {
                let shown = text::excerpt(tenant, 200);
                let message = format!("the tenant `{shown}` is being removed");
                Err(Error::new(Code::NotReady, message).with_hint("try again in a moment"))
            }
            Some(row) => Ok(row),
            None => {
                let row = Self::new(&tx.db.env);
                tx.put(&key, &row)?;
                Ok(row)
            }
        }
    }

    /// Whether its removal has begun or is over. The transaction conflicts if that changes.
    pub async fn is_gone(tx: &mut Transaction, tenant: &str) -> Result<bool> {
        let stored = tx.read::<Self>(&Self::key(tenant)).await?;
        Ok(stored.is_none_or(|stored| stored.row.is_ok_and(|row| row.erase_at.is_some())))
    }
}
