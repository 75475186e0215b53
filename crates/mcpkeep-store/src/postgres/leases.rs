//! Leases, on the database's clock.

use std::time::Duration;

use tokio_postgres::types::Type;

use super::error::DbResult;
use super::pool::Pool;
use super::query::Query;
use super::row;
use super::schema::FORMAT;
use crate::Lease;
use crate::sql::lease_length;

/// If the reply is lost, the repeat finds the lease taken. It then expires unused.
pub(super) async fn acquire(
    pool: &Pool,
    name: &str,
    owner: &str,
    ttl: Duration,
) -> DbResult<Option<Lease>> {
    let query = Query::new("SELECT acquire_lease($1, $2, $3, $4)").bind(FORMAT, Type::INT4);
    let query = query.bytes(name).bytes(owner).number(lease_length(ttl));
    let fence = row::only_number(&pool.fetch(&query).await?)?;
    Ok(fence.map(|fence| Lease {
        name: name.to_owned(),
        owner: owner.to_owned(),
        fence,
    }))
}

pub(super) async fn renew(pool: &Pool, lease: &Lease, ttl: Duration) -> DbResult<bool> {
    let sql = "UPDATE leases SET ttl = $4, expires_at = microseconds_now() + $4
               WHERE name = $1 AND owner = $2 AND fence = $3 AND expires_at > microseconds_now()
               RETURNING fence";
    let query = about(sql, lease).number(lease_length(ttl));
    Ok(!pool.fetch(&query).await?.is_empty())
}

pub(super) async fn release(pool: &Pool, lease: &Lease) -> DbResult<()> {
    let sql = "DELETE FROM leases WHERE name = $1 AND owner = $2 AND fence = $3";
    pool.fetch(&about(sql, lease)).await.map(drop)
}

fn about<'a>(sql: &'static str, lease: &'a Lease) -> Query<'a> {
    let query = Query::new(sql).bytes(&lease.name);
    query.bytes(&lease.owner).number(lease.fence)
}
