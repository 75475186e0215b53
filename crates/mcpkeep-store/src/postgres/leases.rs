//! Leases, on the database's clock.

use std::time::Duration;

use super::fault::Outcome;
use super::pool::Pool;
use super::row::{self, PgQuery};
use super::schema::FORMAT;
use crate::Lease;
use crate::sql::{lease_length, number};

/// A lease whose reply was lost counts as another's, and expires.
pub(super) async fn acquire(
    pool: &Pool,
    name: &str,
    owner: &str,
    ttl: Duration,
) -> Outcome<Option<Lease>> {
    let query = || {
        let query = sqlx::query("SELECT acquire_lease($1, $2, $3, $4)").bind(FORMAT);
        let query = query.bind(name.as_bytes()).bind(owner.as_bytes());
        query.bind(lease_length(ttl))
    };
    let fence = row::only_number(&pool.fetch(query).await?)?;
    Ok(fence.map(|fence| Lease {
        name: name.to_owned(),
        owner: owner.to_owned(),
        fence,
    }))
}

pub(super) async fn renew(pool: &Pool, lease: &Lease, ttl: Duration) -> Outcome<bool> {
    let sql = "UPDATE leases SET ttl = $4, expires_at = microseconds_now() + $4
               WHERE name = $1 AND owner = $2 AND fence = $3 AND expires_at > microseconds_now()
               RETURNING fence";
    let renewed = pool.fetch(|| about(sql, lease).bind(lease_length(ttl)));
    Ok(!renewed.await?.is_empty())
}

pub(super) async fn release(pool: &Pool, lease: &Lease) -> Outcome<()> {
    let sql = "DELETE FROM leases WHERE name = $1 AND owner = $2 AND fence = $3";
    pool.fetch(|| about(sql, lease)).await.map(drop)
}

fn about(sql: &'static str, lease: &Lease) -> PgQuery {
    let query = sqlx::query(sql).bind(lease.name.as_bytes());
    query.bind(lease.owner.as_bytes()).bind(number(lease.fence))
}
