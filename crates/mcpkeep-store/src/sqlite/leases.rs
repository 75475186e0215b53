//! Leases, inside a transaction. The clock is read only once the write lock is held.

use std::time::Duration;

use mcpkeep_core::Clock;
use sqlx::SqliteConnection;

use super::error::DbResult;
use super::row::SqliteQuery;
use crate::Lease;
use crate::sql::writes::{LeaseAction, LeaseRequest};
use crate::sql::{lease_length, number};

pub(super) async fn apply(
    connection: &mut SqliteConnection,
    LeaseRequest { action, lease, ttl }: &LeaseRequest,
    clock: &dyn Clock,
) -> DbResult<Option<u64>> {
    let now = clock.now().as_microsecond();
    let query = match action {
        LeaseAction::Acquire => return acquire(connection, lease, *ttl, now).await,
        LeaseAction::Renew => {
            let (ttl, expires_at) = term(now, *ttl);
            let sql = "UPDATE leases SET ttl = ?4, expires_at = ?5
                       WHERE name = ?1 AND owner = ?2 AND fence = ?3 AND expires_at > ?6";
            about(sql, lease).bind(ttl).bind(expires_at).bind(now)
        }
        LeaseAction::Release => about(
            "DELETE FROM leases WHERE name = ? AND owner = ? AND fence = ?",
            lease,
        ),
    };
    let was_held = query.execute(connection).await?.rows_affected() > 0;
    Ok(was_held.then_some(lease.fence))
}

async fn acquire(
    connection: &mut SqliteConnection,
    Lease { name, owner, .. }: &Lease,
    ttl: Duration,
    now: i64,
) -> DbResult<Option<u64>> {
    // If the clock was set back, a dead holder's lease would last too long. The update restarts it.
    sqlx::query(
        "DELETE FROM leases WHERE expires_at <= ?1;
         UPDATE leases SET expires_at = ?1 + ttl WHERE name = ?2 AND expires_at - ttl > ?1",
    )
    .bind(now)
    .bind(name)
    .execute(&mut *connection)
    .await?;

    let (ttl, expires_at) = term(now, ttl);
    let granted: Vec<u64> = sqlx::query_scalar(
        "INSERT OR IGNORE INTO leases (name, owner, fence, ttl, expires_at)
         SELECT ?, ?, fence + 1, ?, ? FROM counters RETURNING fence",
    )
    .bind(name)
    .bind(owner)
    .bind(ttl)
    .bind(expires_at)
    .fetch_all(&mut *connection)
    .await?;
    let Some(&fence) = granted.first() else {
        return Ok(None);
    };
    let count = sqlx::query("UPDATE counters SET fence = ?").bind(number(fence));
    count.execute(connection).await?;
    Ok(Some(fence))
}

/// A statement whose first three parameters identify the lease.
fn about(sql: &'static str, lease: &Lease) -> SqliteQuery {
    let query = sqlx::query(sql).bind(&lease.name);
    query.bind(&lease.owner).bind(number(lease.fence))
}

/// The length and the end of a lease that starts now.
fn term(now: i64, ttl: Duration) -> (i64, i64) {
    let ttl = lease_length(ttl);
    (ttl, now + ttl)
}
