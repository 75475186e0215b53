//! Page links: one-time tickets that a browser exchanges for a login.

use std::time::Duration;

use mcpkeep::{Manager, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Access;
use crate::access::tickets;

pub(crate) const LINK_TTL: Duration = Duration::from_secs(3600);

/// A link that logs one browser in to the Connect page at `base_url` as `tenant`, within an hour.
///
/// Its ticket is in the fragment, which reaches no log, and fetching the link does not spend it.
pub async fn page_link(manager: &Manager, base_url: &str, tenant: &str) -> Result<String> {
    let ticket = Ticket {
        tenant: manager.tenant(tenant)?.name().to_owned(),
        access: Some(Access::Console),
        nonce: None,
        next: None,
    };
    ticket.link(manager, base_url).await
}

/// What the store keeps for a link.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub tenant: String,
    /// What its login may do. See [`Page::resolve`](super::Page::resolve) for `None`.
    pub access: Option<Access>,
    /// Only the browser with this in its cookie may use it.
    pub nonce: Option<String>,
    /// Where the browser goes once it is logged in, in place of the page.
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Issued {
    ticket: Ticket,
    /// Keeps the link from working for a later tenant of the same name.
    tenant_id: Option<String>,
}

impl Ticket {
    pub(super) async fn redeem(manager: &Manager, presented: &str) -> Result<Option<Self>> {
        let payload = tickets::redeem(manager, presented).await?;
        let issued = payload.and_then(|payload| serde_json::from_str(&payload).ok());
        let Some(Issued { ticket, tenant_id }) = issued else {
            return Ok(None);
        };
        let current = manager.find_tenant(&ticket.tenant).await?.map(|it| it.id);
        Ok((tenant_id.is_none() || tenant_id == current).then_some(ticket))
    }

    pub async fn link(self, manager: &Manager, base_url: &str) -> Result<String> {
        let tenant_id = manager.find_tenant(&self.tenant).await?.map(|it| it.id);
        let (tenant, ticket) = (self.tenant.clone(), self);
        let payload = json!(Issued { ticket, tenant_id }).to_string();
        let ticket = tickets::issue(manager, &tenant, payload, LINK_TTL);
        let (base_url, ticket) = (base_url.trim_end_matches('/'), ticket.await?);
        Ok(format!("{base_url}/#login={}", ticket.expose()))
    }
}
