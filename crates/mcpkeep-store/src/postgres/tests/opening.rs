use std::sync::Arc;

use mcpkeep_core::{Code, Error};
use tokio::task::JoinSet;

use super::database::{Database, LONG};
use super::{create, creating, key};
use crate::postgres::query::Query;
use crate::{PostgresStore, Scan, Store};

async fn refusal(url: &url::Url) -> Error {
    PostgresStore::open(url.as_str()).await.unwrap_err()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_make_one_store() {
    let database = Arc::new(Database::new().await);
    let replicas = (0..8).map(|name| {
        let database = database.clone();
        async move { create(&database.open().await, &name.to_string()).await }
    });
    let mut versions = replicas.collect::<JoinSet<_>>().join_all().await;
    versions.sort_unstable();
    assert_eq!(versions, [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_store_is_refused_also_by_a_process_that_has_it_open() {
    let database = Database::new().await;
    let store = database.open().await;
    database.sql("UPDATE counters SET format = 99").await;
    for error in [
        refusal(&database.url).await,
        store.commit(creating("a")).await.unwrap_err(),
        store.acquire("job", "me", LONG).await.unwrap_err(),
    ] {
        assert_eq!(error.code(), Code::StoreTooNew);
        assert!(error.message().contains("format 99"), "{error}");
    }
    assert_eq!(database.count("mcpkeep.records").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_store_that_excludes_the_first_version_still_works() {
    let database = Database::new().await;
    let store = database.open().await;
    assert_eq!(database.count("mcpkeep.counters WHERE format = 1").await, 1);

    store.exclude_first_version().await.unwrap();

    assert_eq!(database.count("mcpkeep.counters WHERE format = 2").await, 1);
    assert_eq!(create(&store, "a").await, 1);
    assert_eq!(create(&database.open().await, "b").await, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn other_programs_tables_are_left_alone() {
    let database = Database::new().await;
    let tables = "CREATE TABLE public.records (n int);
                  CREATE SCHEMA mcpkeep; CREATE TABLE mcpkeep.counters (n int)";
    database.sql(tables).await;
    assert_eq!(refusal(&database.url).await.code(), Code::StoreCorrupt);
    let ours = "pg_tables WHERE schemaname = 'mcpkeep'";
    assert_eq!(database.count(ours).await, 1);

    database.sql("DROP TABLE mcpkeep.counters").await;
    create(&database.open().await, "a").await;
    assert_eq!(database.count("public.records").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_user_needs_only_to_own_the_schema_and_its_password_is_never_shown() {
    let database = Database::new().await;
    let user = &database.url.path()[1..];
    let create_user = format!("CREATE ROLE {user} LOGIN PASSWORD 'hunter2'");
    database.sql(&create_user).await;
    let mut url = database.url.clone();
    url.set_username(user).unwrap();
    for password in ["hunter2-wrong", "hunter2"] {
        url.set_password(Some(password)).unwrap();
        let error = refusal(&url).await;
        assert!(error.message().contains("refused us"), "{error}");
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }

    let create_schema = format!("CREATE SCHEMA mcpkeep AUTHORIZATION {user}");
    database.sql(&create_schema).await;
    let store = PostgresStore::open(url.as_str()).await.unwrap();
    create(&store, "a").await;
    assert!(!format!("{store:?}").contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_store_is_called_damaged_only_when_part_of_it_is_gone() {
    let database = Database::new().await;
    let (mut url, user) = (database.url.clone(), &database.url.path()[1..]);
    for options in [
        "-c no_such_setting=1",
        "-c work_mem=much",
        "--no-such",
        "-Z",
    ] {
        url.query_pairs_mut()
            .clear()
            .append_pair("options", options);
        let error = refusal(&url).await;
        assert_eq!(error.code(), Code::StoreUnavailable, "{error}");
        assert!(error.hint().unwrap().contains("`options`"), "{error:?}");
    }

    let setup = format!("CREATE ROLE {user}; CREATE SCHEMA mcpkeep AUTHORIZATION {user}");
    database.sql(&setup).await;
    url.set_query(Some(&format!("options=-c%20role={user}")));
    let store = PostgresStore::open(url.as_str()).await.unwrap();
    let revoke = format!("REVOKE USAGE ON SCHEMA mcpkeep FROM {user}");
    database.sql(&revoke).await;
    let error = store.get(&key("a")).await.unwrap_err();
    assert!(error.message().contains("refused us"), "{error}");

    let damage = format!("GRANT USAGE ON SCHEMA mcpkeep TO {user}; DROP TABLE records");
    database.sql(&damage).await;
    let error = store.get(&key("a")).await.unwrap_err();
    assert_eq!(error.code(), Code::StoreCorrupt);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commits_are_durable_whatever_the_databases_default() {
    let store = Database::new().await.open().await;
    let query = Query::new("SELECT WHERE current_setting('synchronous_commit') = 'on'");
    assert_eq!(store.pool.fetch(&query).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_damaged_row_fails_no_scan_and_shortens_no_page() {
    let database = Database::new().await;
    let store = database.open().await;
    for name in ["a", "b", "c"] {
        create(&store, name).await;
    }
    let damage = r"UPDATE records SET name = '\x61ff' WHERE name = 'a';
                   UPDATE records SET body = '\xff' WHERE name = 'b'";
    database.sql(damage).await;
    let page = store.scan(&Scan::kind("server").limit(2)).await.unwrap();
    let found: Vec<_> = page.iter().map(|r| (&r.key, &*r.value.body)).collect();
    assert_eq!(found, [(&key("b"), ""), (&key("c"), "{}")]);
}

#[tokio::test]
async fn the_place_of_a_store_is_all_that_its_errors_show() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let url = format!("postgres://me:hunter2@{address}/x");
    let (opened, _) = tokio::join!(PostgresStore::open(&url), async {
        drop(listener.accept().await);
    });
    let error = format!("{:?}", opened.unwrap_err());
    assert!(error.contains(&format!("{address}/x")), "{error}");
    assert!(!error.contains("hunter2"), "{error}");
}
