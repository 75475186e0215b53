//! A throwaway PostgreSQL server that flushes its commits, as slowly as a measure asks.

use std::path::PathBuf;
use std::process::Command as BlockingCommand;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::process::Command;

use crate::subjects::mcpkeep::Home;

pub struct Database {
    /// `scripts/postgres`.
    script: PathBuf,
    programs: PathBuf,
    folder: TempDir,
    url: String,
}

async fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?}: {complaint}");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

impl Database {
    /// It flushes nothing until [`Database::delay_commits`], so that filling it is quick.
    pub async fn new() -> Result<Self> {
        let script = std::env::var_os("POSTGRES_SCRIPT");
        let script =
            PathBuf::from(script.context("POSTGRES_SCRIPT is not set: run scripts/bench")?);
        let folder = TempDir::new()?;
        Ok(Self {
            programs: output_of(Command::new(&script).arg("programs"))
                .await?
                .into(),
            url: output_of(Command::new(&script).arg("new").arg(folder.path())).await?,
            script,
            folder,
        })
    }

    pub fn home(&self) -> Result<Home> {
        Home::new(Some(self.url.clone()))
    }

    /// Makes each flush wait this long first, as on a managed database.
    pub async fn delay_commits(&self, milliseconds: u32) -> Result<()> {
        let delay = format!("commit_delay = {}", milliseconds * 1000);
        self.configure(&["fsync = on", "commit_siblings = 0", &delay])
            .await
    }

    pub async fn configure(&self, settings: &[&str]) -> Result<()> {
        for setting in settings {
            self.sql(&format!("ALTER SYSTEM SET {setting}")).await?;
        }
        self.sql("SELECT pg_reload_conf()").await.map(drop)
    }

    pub async fn sql(&self, statement: &str) -> Result<String> {
        let mut psql = Command::new(self.programs.join("psql"));
        output_of(psql.args(["-XAtc", statement, &self.url])).await
    }

    pub async fn number(&self, query: &str) -> Result<f64> {
        Ok(self.sql(query).await?.parse()?)
    }

    pub fn log(&self) -> Result<String> {
        Ok(std::fs::read_to_string(self.folder.path().join("log"))?)
    }

    /// `crash` or `start`.
    pub async fn control(&self, verb: &str) -> Result<()> {
        let mut script = Command::new(&self.script);
        output_of(script.arg(verb).arg(self.folder.path()))
            .await
            .map(drop)
    }

    /// The transactions a second of `pgbench`, with each client updating a row of its own.
    pub async fn pgbench(&self, clients: usize, seconds: u64) -> Result<f64> {
        self.sql(&format!(
            "CREATE TABLE IF NOT EXISTS own_rows (id int PRIMARY KEY, n int);
             INSERT INTO own_rows SELECT generate_series(0, {clients}), 0 ON CONFLICT DO NOTHING"
        ))
        .await?;
        let script = self.folder.path().join("own_rows.sql");
        std::fs::write(
            &script,
            "UPDATE own_rows SET n = n + 1 WHERE id = :client_id;\n",
        )?;
        let mut pgbench = Command::new(self.programs.join("pgbench"));
        pgbench.args([
            "-n",
            "-c",
            &clients.to_string(),
            "-T",
            &seconds.to_string(),
            "-f",
        ]);
        let report = output_of(pgbench.arg(script).arg(&self.url)).await?;
        let rate = report
            .lines()
            .find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
        Ok(rate.context("pgbench gave no rate")?.parse()?)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let mut script = BlockingCommand::new(&self.script);
        let _ = script.arg("crash").arg(self.folder.path()).status();
    }
}
