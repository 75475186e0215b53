//! Leases, on the database's clock. The requests of a group share one transaction.

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::error::DbResult;
use super::pool::Pool;
use super::query::Query;
use super::schema::FORMAT;
use crate::sql::writes::{LeaseAction, LeaseRequest};
use crate::sql::{lease_length, number};

/// Two groups could lock the same leases in opposite orders, so they take turns. The number is
/// "mcpkeepL".
const LOCK: &str = "SELECT pg_advisory_xact_lock(7882267379393458252)";
/// The requests of one action as a table. `place` is a request's index in its group.
const REQUESTS: &str = "unnest($1, $2, $3, $4, $5) q(place, name, owner, fence, ttl)";
const IS_MEANT: &str = "l.name = q.name AND l.owner = q.owner AND l.fence = q.fence";

/// If the reply is lost, the repeat finds a lease that it acquired taken. That then expires unused.
pub(super) async fn apply(pool: &Pool, group: &[LeaseRequest]) -> DbResult<Vec<Option<u64>>> {
    let mut queries = vec![Query::new(LOCK)];
    let actions = [
        LeaseAction::Release,
        LeaseAction::Renew,
        LeaseAction::Acquire,
    ];
    queries.extend(
        actions
            .into_iter()
            .filter_map(|action| query(action, group)),
    );
    let mut fences = vec![None; group.len()];
    for row in pool.fetch_all(&queries).await?.iter().skip(1).flatten() {
        let (place, fence) = place_and_fence(row)?;
        if let Some(answer) = fences.get_mut(place) {
            *answer = fence;
        }
    }
    Ok(fences)
}

fn place_and_fence(row: &Row) -> DbResult<(usize, Option<u64>)> {
    let (place, fence): (i64, Option<i64>) = (row.try_get(0)?, row.try_get(1)?);
    Ok((place as usize, fence.map(i64::unsigned_abs)))
}

/// `None` if the group has no request with this action.
fn query(action: LeaseAction, group: &[LeaseRequest]) -> Option<Query<'_>> {
    let numbered = (0_i64..).zip(group).filter(|(_, it)| it.action == action);
    let columns = numbered.map(|(place, LeaseRequest { lease, ttl, .. })| {
        let (name, owner) = (lease.name.as_bytes(), lease.owner.as_bytes());
        (place, name, owner, number(lease.fence), lease_length(*ttl))
    });
    let (places, names, owners, fences, ttls): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        columns.collect();
    if places.is_empty() {
        return None;
    }
    let sql = match action {
        LeaseAction::Release => format!("DELETE FROM leases l USING {REQUESTS} WHERE {IS_MEANT}"),
        // A lease may be renewed twice in one group, and the update returns its row only once.
        LeaseAction::Renew => format!(
            "WITH renewed AS (
                 UPDATE leases l SET ttl = q.ttl, expires_at = microseconds_now() + q.ttl
                 FROM {REQUESTS} WHERE {IS_MEANT} AND expires_at > microseconds_now()
                 RETURNING l.name, l.owner, l.fence)
             SELECT place, l.fence FROM renewed l, {REQUESTS} WHERE {IS_MEANT}"
        ),
        LeaseAction::Acquire => {
            format!("SELECT place, acquire_lease({FORMAT}, name, owner, ttl) FROM {REQUESTS}")
        }
    };
    let query = Query::new(sql)
        .bind(places, Type::INT8_ARRAY)
        .bind(names, Type::BYTEA_ARRAY)
        .bind(owners, Type::BYTEA_ARRAY)
        .bind(fences, Type::INT8_ARRAY)
        .bind(ttls, Type::INT8_ARRAY);
    Some(query)
}
