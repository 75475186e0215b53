//! The servers of all tenants, listed without loading their agents.

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpkeep_core::hint::{Reader, Worded};
use mcpkeep_core::{Result, ServerName, Status};
use mcpkeep_store::{Key, Scan};
use serde::Serialize;

use super::Agents;
use crate::db::{Row, ServerRow, Stored};
use crate::supervisor::{Intent, status_at_rest};

const READ_AT_ONCE: usize = 8;

/// A server's status, and whose it is.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TenantServer {
    /// Its tenant.
    pub tenant: String,
    /// Its agent.
    pub agent: String,
    /// How it is doing.
    #[serde(flatten)]
    pub status: Status,
}

impl Worded for TenantServer {
    fn worded(mut self, reader: &dyn Reader) -> Self {
        self.status = self.status.worded(reader);
        self
    }
}

/// Which servers [`Manager::servers`](crate::Manager::servers) looks at.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ServerQuery {
    /// Only this tenant's.
    pub tenant: Option<String>,
    /// Only those of this name.
    pub name: Option<ServerName>,
    /// Only those after this tenant, agent and name.
    pub after: Option<[String; 3]>,
}

/// Looks at up to `limit` servers. Returns those that are wanted, and the query for the rest.
pub(crate) async fn page(
    agents: &Agents,
    mut query: ServerQuery,
    limit: usize,
) -> Result<(Vec<TenantServer>, Option<ServerQuery>)> {
    let mut scan = Scan::kind(ServerRow::KIND).limit(limit);
    scan.tenant = query.tenant.clone();
    scan.name_prefix = query.name.as_ref().map(ServerName::to_string);
    scan.after =
        (query.after).map(|[tenant, agent, name]| Key::new(ServerRow::KIND, tenant, agent, name));
    let mut rows = agents.services.db.page::<ServerRow>(&scan).await?;
    let last = rows.get(limit.saturating_sub(1)).map(|it| it.key.clone());
    query.after = last.map(|key| [key.tenant, key.agent, key.name]);
    rows.retain(|it| (scan.name_prefix.as_ref()).is_none_or(|name| it.key.name == *name));
    let servers = stream::iter(rows).map(|stored| describe(agents, stored));
    let servers: Vec<_> = servers.buffered(READ_AT_ONCE).try_collect().await?;
    let rest = query.after.is_some().then_some(query);
    Ok((servers.into_iter().flatten().collect(), rest))
}

/// `None` if it has been removed meanwhile.
async fn describe(agents: &Agents, mut stored: Stored<ServerRow>) -> Result<Option<TenantServer>> {
    let (services, key) = (&agents.services, stored.key.clone());
    let name = ServerName::new(&key.name)?;
    let running = agents.in_memory(&key).map(|agent| agent.in_memory());
    let status = match running.into_iter().flatten().find(|it| it.name == name) {
        Some(server) => server.status(),
        None => loop {
            if let Some(intent) = Intent::load(services, stored).await? {
                break status_at_rest(services, &name, &key, intent);
            }
            let Some(newer) = services.db.get(&key).await? else {
                return Ok(None);
            };
            stored = newer;
        },
    };
    let Key { tenant, agent, .. } = key;
    Ok(Some(TenantServer {
        tenant,
        agent,
        status,
    }))
}
