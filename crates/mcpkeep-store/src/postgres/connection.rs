//! One connection to the database, or to a pooler in front of it.
//!
//! A pooler in transaction mode gives each transaction whichever server connection is free, and
//! other programs use the same ones. So every statement runs in a transaction that makes its own
//! settings with `SET LOCAL`, and nothing outlives that transaction.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Row, SimpleQueryMessage, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::config::Config;
use super::error::{DbError, DbResult};
use super::query::Query;

/// Overrides the server's defaults. Batches need each statement to see the latest commit. Every
/// query has an index, which a plan made for an empty table would ignore. `pg_temp` goes last,
/// since it may hold the temporary tables of a pooler's other clients.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL search_path = mcpkeep, pg_temp;
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL jit = off;";
/// Read by [`require_usable`]. The last column makes the commit durable.
const CHECKS: &str = "
    SELECT pg_is_in_recovery(), has_schema_privilege(to_regnamespace('mcpkeep')::oid, 'USAGE'),
           CASE WHEN current_setting('synchronous_commit') = 'off'
                THEN set_config('synchronous_commit', 'on', true) END";

type TlsStream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
type Driver = Box<tokio_postgres::Connection<Socket, TlsStream>>;

pub(super) struct Connection {
    client: Client,
    /// Does the client's I/O, and is gone once the connection has ended. It is polled by whoever
    /// waits for a reply, so requests that are made together leave in one write.
    driver: Option<Driver>,
    begin: String,
}

impl Connection {
    /// The server cancels a statement, or ends a transaction that stands still, after `timeout`.
    pub(super) async fn open(config: &Config, timeout: Duration) -> DbResult<Self> {
        let connecting = Box::pin(config.driver.connect(config.tls.clone()));
        let (client, driver) = connecting.await.map_err(DbError::from_connecting)?;
        let limit = timeout.as_millis();
        let begin = format!(
            "{BEGIN} SET LOCAL statement_timeout = {limit};
             SET LOCAL idle_in_transaction_session_timeout = {limit}; {CHECKS}"
        );
        Ok(Self {
            client,
            driver: Some(Box::new(driver)),
            begin,
        })
    }

    /// Runs a few statements in a transaction of their own, in one round trip. The server has the
    /// `COMMIT` as soon as the statements, so a process that is paused holds no lock.
    pub(super) async fn transact(&mut self, queries: &[Query<'_>]) -> DbResult<Vec<Vec<Row>>> {
        let client = &self.client;
        let parameters: Vec<_> = queries.iter().map(Query::parameters).collect();
        let requests: Vec<_> = (queries.iter().zip(&parameters))
            .map(|(query, parameters)| client.query_typed(&query.text, parameters))
            .collect();
        let pipeline = async {
            let (begun, rows, committed) = tokio::join!(
                biased;
                client.simple_query(&self.begin),
                join_all(requests),
                client.batch_execute("COMMIT"),
            );
            require_usable(&begun?)?;
            let rows = rows.into_iter().collect::<Result<_, _>>()?;
            committed?;
            Ok(rows)
        };
        drive(&mut self.driver, pipeline).await
    }

    /// Starts a transaction of several statements, which the caller has to commit.
    pub(super) async fn begin(&mut self) -> DbResult<()> {
        let beginning = async { require_usable(&self.client.simple_query(&self.begin).await?) };
        drive(&mut self.driver, beginning).await
    }

    /// Runs a statement of the transaction that is open.
    pub(super) async fn query(&mut self, query: &Query<'_>) -> DbResult<Vec<Row>> {
        let parameters = query.parameters();
        let running = async { Ok(self.client.query_typed(&query.text, &parameters).await?) };
        drive(&mut self.driver, running).await
    }

    /// Runs statements that have no parameters.
    pub(super) async fn execute(&mut self, statements: &str) -> DbResult<()> {
        let running = async { Ok(self.client.batch_execute(statements).await?) };
        drive(&mut self.driver, running).await
    }

    pub(super) async fn ping(&mut self) -> DbResult<()> {
        self.execute("SELECT").await
    }

    /// Whether the server's session is this connection's alone, with no pooler between them.
    ///
    /// A pooler starts its sessions itself. It then passes a client's `application_name` on with
    /// `SET`, or not at all, so the server never sees ours come from the start-up message.
    pub(super) async fn is_direct(&mut self, config: &Config) -> DbResult<bool> {
        let query = Query::new(
            "SELECT FROM pg_settings
             WHERE name = 'application_name' AND source = 'client' AND setting = $1",
        );
        let query = query.bind(config.driver.get_application_name(), Type::TEXT);
        let found = self.transact(&[query]).await?;
        Ok(found.iter().any(|rows| !rows.is_empty()))
    }

    /// Waits until the server sends something unasked, such as a notification.
    pub(super) async fn next_message(&mut self) -> DbResult<()> {
        let driver = self.driver.as_mut().ok_or_else(DbError::ended)?;
        let message = poll_fn(|cx| driver.poll_message(cx)).await;
        message.ok_or_else(DbError::ended)??;
        Ok(())
    }

    /// Sends the terminate message, so that the server logs no error.
    pub(super) async fn close(self) {
        drop(self.client);
        if let Some(driver) = self.driver {
            let _ = driver.await;
        }
    }
}

async fn drive<T>(
    driver: &mut Option<Driver>,
    requests: impl Future<Output = DbResult<T>>,
) -> DbResult<T> {
    let mut requests = pin!(requests);
    let running = driver.as_mut().ok_or_else(DbError::ended)?;
    tokio::select! {
        biased;
        outcome = &mut requests => return outcome,
        _ = running => {}
    }
    // The connection ended. The requests still get what arrived first, which may say why.
    *driver = None;
    requests.await
}

fn require_usable(begun: &[SimpleQueryMessage]) -> DbResult<()> {
    let Some(SimpleQueryMessage::Row(checks)) = begun.iter().rev().nth(1) else {
        return Err(DbError::Other("it gave an unexpected reply".to_owned()));
    };
    match (checks.try_get(0)?, checks.try_get(1)?) {
        // A standby lags, so it could hand out a refresh token that is spent or a revoked key.
        (Some("t"), _) => Err(DbError::ReadOnly),
        // The search path silently skips a schema that we may not use, so its tables would seem
        // lost.
        (_, Some("f")) => Err(DbError::Denied(
            "permission denied for schema mcpkeep".to_owned(),
        )),
        _ => Ok(()),
    }
}
