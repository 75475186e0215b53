//! An empty PostgreSQL database for one test.

use mcpkeep::{OsRandom, Random};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use url::Url;

pub struct PostgresDatabase {
    pub url: String,
}

impl PostgresDatabase {
    pub async fn new() -> Self {
        let url = std::env::var("MCPKEEP_TEST_POSTGRES");
        let url = url.expect("MCPKEEP_TEST_POSTGRES is unset: run `scripts/test postgres`");
        let (name, mut own) = (format!("test_{}", OsRandom.id()), Url::parse(&url).unwrap());
        Self { url }.run(&format!("CREATE DATABASE {name}")).await;
        own.set_path(&name);
        Self { url: own.into() }
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url).await.unwrap()
    }

    pub async fn run(&self, statements: &str) {
        let mut connection = self.connect().await;
        connection.execute(AssertSqlSafe(statements)).await.unwrap();
    }
}
