//! The one-time tickets of page links, which any replica can redeem. The store has only their hashes.

use std::time::Duration;

use mcpkeep::records::Row;
use mcpkeep::records::kinds::{TICKET, tenant_tag};
use mcpkeep::store::Key;
use mcpkeep::{Manager, Result, Secret, Timestamp};
use mcpkeep_core::{after, digest};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct TicketRow {
    payload: String,
    expires_at: Timestamp,
    #[serde(default)]
    tenant: Option<String>,
}

impl Row for TicketRow {
    const KIND: &'static str = TICKET;

    fn due_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }

    fn tags(&self) -> Vec<String> {
        Vec::from_iter(self.tenant.as_deref().map(tenant_tag))
    }
}

fn key(ticket: &str) -> Key {
    Key::new(TICKET, "", "", digest(["page-link", ticket]))
}

/// Stores `payload`, and returns a ticket that gives it back once, within `ttl`.
pub(crate) async fn issue(
    manager: &Manager,
    tenant: &str,
    payload: String,
    ttl: Duration,
) -> Result<Secret> {
    let (db, expires_at) = (manager.db(), after(manager.now(), ttl));
    let row = TicketRow {
        payload,
        expires_at,
        tenant: Some(tenant.to_owned()),
    };
    let storing = db.transact(async |tx| {
        let ticket = db.random_id() + &db.random_id();
        tx.put(&key(&ticket), &row)?;
        Ok(ticket.into())
    });
    storing.await
}

/// The ticket's payload, unless the ticket is unknown, used or expired.
pub(crate) async fn redeem(manager: &Manager, ticket: &str) -> Result<Option<String>> {
    let key = key(ticket);
    let redeeming = manager.db().transact(async |tx| {
        let row = tx.read_intact::<TicketRow>(&key).await?;
        let row = row.filter(|row| manager.now() < row.expires_at);
        if row.is_some() {
            tx.delete(&key);
        }
        Ok(row.map(|row| row.payload))
    });
    redeeming.await
}
