//! The work that each query does in a large store, counted in pages and not in time.

use mcpkeep_core::Timestamp;

use super::super::apply::Columns;
use super::super::connection::Connection;
use super::super::query::Query;
use super::super::select::{get_query, scan_query};
use super::database::Database;
use crate::{Batch, Expect, Key, Scan, Value};

/// 100,000 records of 10,000 tenants. Every event has a due time, and few records are due at 1000.
const FILL: &str = "
    ALTER TABLE records SET (autovacuum_enabled = off);
    ALTER TABLE tagged SET (autovacuum_enabled = off);
    INSERT INTO records
    SELECT (ARRAY['server', 'event'])[n / 10000 % 2 + 1]::bytea, ('t' || n % 10000)::bytea,
           (CASE WHEN n % 10000 = 7777 THEN 'rare' ELSE 'a' END)::bytea, ('n' || n)::bytea, n,
           CASE WHEN n % 10000 = 9999 THEN 0 WHEN n / 10000 % 2 = 1 THEN 2000 + n END, 0,
           ARRAY['shared', 'own' || n]::bytea[], NULL, repeat('x', 200)::bytea
    FROM generate_series(1, 100000) n;
    INSERT INTO tagged SELECT unnest(tags), kind, tenant, agent, name FROM records;
    UPDATE counters SET head = 100000";
/// Walking the index of one kind takes about 400 pages.
const FEW_PAGES: i64 = 120;

async fn pages_read(connection: &mut Connection, query: &Query<'_>) -> (i64, usize) {
    let sql = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid))::bigint FROM pg_class
               WHERE relnamespace = 'mcpkeep'::regnamespace AND relname ~ 'records|tagged|_log'";
    let count = Query::new(sql);
    connection.begin().await.unwrap();
    let before: i64 = connection.query(&count).await.unwrap()[0].get(0);
    let rows = connection.query(query).await.unwrap();
    let after: i64 = connection.query(&count).await.unwrap()[0].get(0);
    connection.execute("ROLLBACK").await.unwrap();
    (after - before, rows.len())
}

/// The pages that each kind of query reads, and the rows that it finds.
async fn measure(connection: &mut Connection) -> Vec<(String, (i64, usize))> {
    let all = || Scan::kind("server");
    let agent = || all().tenant("t9000").agent("a");
    let last = || Key::new("server", "t9000", "a", "n29000");
    let due = Timestamp::constant(1000, 0);
    let scans = [
        all(),
        all().after(last()),
        all().tenant("t9000"),
        all().tenant("t9000").after(last()),
        all().tenant("t9000").name_prefix("n4"),
        all().agent("rare"),
        all().agent("a").after(last()),
        agent(),
        agent().after(last()),
        agent().name_prefix("n4"),
        all().name_prefix("n8900"),
        all().tagged("own89000"),
        all().tagged("shared").after(last()),
        all().tenant("t9000").tagged("shared"),
        all().due_by(due),
        all().due_by(due).after(last()),
        Scan::kind("event").due_by(due),
        all().written_after(0),
        all().written_after(85_000),
        agent().written_after(0),
    ];
    let scans = (scans.iter()).map(|scan| (format!("{scan:?}"), scan_query(scan, 10)));
    let mut batch = Batch::new();
    batch.put(last(), Expect::Version(29_000), Value::new("1"));
    batch.delete_if_untagged(last(), "shared");
    let (keys, group) = ([last()], [batch]);
    let columns = Columns::of(&group);
    let others = [
        ("get".to_owned(), get_query(&keys)),
        ("batch".to_owned(), columns.query("id", false)),
    ];
    let mut measured = Vec::new();
    for (name, query) in scans.chain(others) {
        measured.push((name, pages_read(connection, &query).await));
    }
    measured
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_query_reads_few_pages_of_100_000_records_with_any_statistics() {
    let database = Database::new().await;
    let store = database.open().await;
    let mut connection = store.pool.connect().await.unwrap();
    let generic = "SET plan_cache_mode = force_generic_plan";
    connection.execute(generic).await.unwrap();
    measure(&mut connection).await;
    database.sql(FILL).await;

    let mut wasteful = Vec::new();
    // First with the plans that were made for an empty store.
    for change in [
        generic,
        "ANALYZE mcpkeep.records, mcpkeep.tagged",
        "SET plan_cache_mode = force_custom_plan",
    ] {
        connection.execute(change).await.unwrap();
        for (name, (pages, rows)) in measure(&mut connection).await {
            assert!(pages > 0 && rows > 0, "{name} found nothing");
            if pages > FEW_PAGES {
                wasteful.push(format!("{pages} pages after `{change}`: {name}"));
            }
        }
    }
    assert!(wasteful.is_empty(), "{wasteful:#?}");
}
