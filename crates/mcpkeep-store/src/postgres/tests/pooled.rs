//! The store behind PgBouncer.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Clock, Code, OsRandom, SystemClock, Timestamp};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::database::{Database, LONG};
use super::pgbouncer::PgBouncer;
use super::{create, key};
use crate::postgres::listener::keep_listening;
use crate::{Changes, Cipher, KeySource, MasterKey, PostgresStore, Scan, SqliteStore, Store};

const SESSION_MODE: &str = "";
/// Transactions take turns among the server's sessions, each of which is wiped after its turn.
const TRANSACTION_MODE: &str =
    "pool_mode = transaction\nserver_round_robin = 1\nserver_reset_query_always = 1";
/// Every client gets the same session of the server, as the one before left it.
const ONE_SHARED_SESSION: &str = "pool_mode = transaction\ndefault_pool_size = 1";
/// All that a client can find left in a session.
const SESSION_STATE: &str = "
    SELECT name || '=' || setting FROM pg_settings WHERE source = 'session'
    UNION ALL SELECT 'listening to ' || pg_listening_channels()
    UNION ALL SELECT 'prepared ' || statement FROM pg_prepared_statements
    UNION ALL SELECT 'locked' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    UNION ALL SELECT 'session ' || pg_backend_pid() ORDER BY 1";

/// It would never poll if it took the pooler for the server.
async fn open_behind(pooler: &PgBouncer) -> PostgresStore {
    let opening = PostgresStore::open_with(pooler.url.as_str(), LONG, Duration::MAX);
    opening.await.unwrap()
}

/// It has a name, since PgBouncer shows a client without one under that of the client before it.
async fn other_client(pooler: &PgBouncer) -> Client {
    let url = format!("{}?application_name=other", pooler.url);
    let connecting = tokio_postgres::connect(&url, NoTls);
    let (client, connection) = connecting.await.unwrap();
    tokio::spawn(connection);
    client
}

async fn session_state(client: &Client) -> Vec<String> {
    let messages = client.simple_query(SESSION_STATE).await.unwrap();
    let text = |message: SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    };
    messages.into_iter().filter_map(text).collect()
}

mod contract_in_transaction_mode {
    use super::*;

    async fn open(_: Arc<dyn Clock>) -> (Arc<PostgresStore>, (Database, PgBouncer)) {
        let database = Database::new().await;
        let pooler = PgBouncer::to(&database, TRANSACTION_MODE).await;
        (Arc::new(open_behind(&pooler).await), (database, pooler))
    }

    async fn set_time((database, _): &(Database, PgBouncer), now: Timestamp) {
        database.stop_clock_at(now).await;
    }

    crate::contract_tests!(
        #[ignore = "needs PostgreSQL"]
        open,
        set_time
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_start_together_and_hear_of_each_others_commits_in_either_mode() {
    for mode in [SESSION_MODE, TRANSACTION_MODE, ONE_SHARED_SESSION] {
        let pooler = Arc::new(PgBouncer::to(&Database::new().await, mode).await);
        let starts = (0..4).map(|_| {
            let pooler = pooler.clone();
            async move { open_behind(&pooler).await }
        });
        let replicas = starts.collect::<JoinSet<_>>().join_all().await;
        for (version, writer) in (1..).zip(&replicas[1..]) {
            let waiting = timeout(LONG, replicas[0].changes(version - 1, Duration::MAX));
            let name = version.to_string();
            let (heard, _) = tokio::join!(biased; waiting, create(writer, &name));
            let heard = heard.unwrap().unwrap();
            assert!(matches!(heard, Changes::Since { cursor, .. } if cursor == version));
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nothing_is_left_in_a_session_for_the_poolers_other_clients() {
    let pooler = PgBouncer::to(&Database::new().await, ONE_SHARED_SESSION).await;
    let other = other_client(&pooler).await;
    let before = session_state(&other).await;

    let store = open_behind(&pooler).await;
    create(&store, "a").await;
    store.scan(&Scan::kind("server")).await.unwrap();
    store.acquire("job", "me", LONG).await.unwrap().unwrap();
    let listening = keep_listening(store.pool.clone(), store.notifier.clone());
    timeout(LONG, listening).await.expect("it should give up");
    assert_eq!(session_state(&other).await, before);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_other_clients_left_in_a_session_does_no_harm() {
    let pooler = PgBouncer::to(&Database::new().await, ONE_SHARED_SESSION).await;
    let store = open_behind(&pooler).await;
    let leftovers = "SET search_path = public; CREATE TEMPORARY TABLE records (n int);
                     SET default_transaction_isolation = 'repeatable read'";
    let other = other_client(&pooler).await;
    other.batch_execute(leftovers).await.unwrap();
    create(&store, "a").await;
    assert!(store.get(&key("a")).await.unwrap().is_some());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_store_is_moved_through_a_pooler() {
    let pooler = PgBouncer::to(&Database::new().await, TRANSACTION_MODE).await;
    let folder = tempfile::TempDir::new().unwrap();
    let (path, clock) = (folder.path().join("store.db"), Arc::new(SystemClock));
    let (master, random) = (MasterKey::generate(&OsRandom), Arc::new(OsRandom));
    let master = KeySource::Given(master);
    let file = SqliteStore::open(&path, clock.clone()).await.unwrap();
    Cipher::open(&file, &master, random.clone()).await.unwrap();
    create(&file, "a").await;

    let moving = crate::migrate(&path, &master, pooler.url.as_str(), clock, random);
    assert_eq!(moving.await.unwrap().records, Some(2));
    let moved = open_behind(&pooler).await.get(&key("a")).await.unwrap();
    assert_eq!(moved, file.get(&key("a")).await.unwrap());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_a_pooler_refuses_is_named_and_is_not_called_damage() {
    for (mode, query, words) in [
        (SESSION_MODE, "options=-c%20work_mem=8MB", "options"),
        (SESSION_MODE, "password=wrong", "authentication failed"),
        ("pool_mode = statement", "", "statement pooling"),
    ] {
        let pooler = PgBouncer::to(&Database::new().await, mode).await;
        let url = format!("{}?{query}", pooler.url);
        let error = PostgresStore::open(&url).await.unwrap_err();
        assert_eq!(error.code(), Code::StoreUnavailable);
        assert!(error.message().contains(words), "{error}");
    }
}
