//! Our own binary, set up as a person or a platform would: by its commands and its REST API.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::client::Target;
use crate::http::Socket;
use crate::payload::{Era, TOKEN};
use crate::process::{Process, free_address, program};
use crate::upstream::{Kind, Transport, Upstream, https};

/// A store, which outlives the processes on it.
pub struct Home {
    pub folder: TempDir,
    database_url: Option<String>,
}

impl Home {
    pub fn new(database_url: Option<String>) -> Result<Self> {
        Ok(Self {
            folder: TempDir::new()?,
            database_url,
        })
    }

    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = program("MCPKEEP_BIN")?;
        command
            .env("MCPKEEP_HOME", self.folder.path())
            .args(arguments);
        if let Some(url) = &self.database_url {
            command
                .env("MCPKEEP_DATABASE_URL", url)
                .env("MCPKEEP_MASTER_KEY", "5a".repeat(32));
        }
        Ok(command)
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command(arguments)?.output().await?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    /// The path of a file with the certificate of the benchmark's own servers.
    pub fn ca_file(&self) -> Result<String> {
        let path = self.folder.path().join("roots.pem");
        std::fs::write(&path, https::certificate()?)?;
        Ok(path.to_str().context("a path that is not UTF-8")?.into())
    }

    fn audit_log(&self) -> PathBuf {
        self.folder.path().join("audit.jsonl")
    }

    pub fn audited_calls(&self) -> Result<usize> {
        Ok(memchr::memchr_iter(b'\n', &std::fs::read(self.audit_log())?).count())
    }

    /// With the audit log on, and limits that are raised but still checked. Metrics are always on.
    pub async fn serve(&self, key: &str, more: &[&str]) -> Result<Service> {
        let address = free_address()?;
        let mut command = self.command(&["serve", "--listen", &address.to_string()])?;
        command.args([
            "--max-request-rate",
            "10000000",
            "--max-concurrent-calls",
            "1000",
        ]);
        command.args(["--threads", "1", "--allow-private", "127.0.0.1/32"]);
        command.args(more).arg("--audit-log").arg(self.audit_log());
        let process = Process::start(&mut command)?.listening_on(address).await?;
        Ok(Service {
            process,
            address,
            key: key.to_owned(),
        })
    }
}

pub struct Service {
    pub process: Process,
    pub address: SocketAddr,
    pub key: String,
}

/// A service whose default agent has `servers` of this kind, all ready.
pub async fn connected(upstream: &Upstream, kind: Kind, servers: usize) -> Result<(Home, Service)> {
    let home = Home::new(None)?;
    let key = home.run(&["key", "create"]).await?;
    let service = match kind.transport {
        Transport::Plain => home.serve(&key, &[]).await?,
        _ => home.serve(&key, &["--ca-file", &home.ca_file()?]).await?,
    };
    let set = server_set(upstream, kind, servers);
    let mut api = service.api().await?;
    if kind.needs_token {
        api.reconcile("default", &set).await?;
        for server in 0..servers {
            let path = format!("/v1/agents/default/servers/s{server}/token");
            api.send("POST", &path, "default", &json!({"token": TOKEN}))
                .await?;
        }
    }
    ensure!(
        api.reconcile("default", &set).await? == servers,
        "not every server is ready"
    );
    Ok((home, service))
}

pub fn server_set(upstream: &Upstream, kind: Kind, servers: usize) -> Value {
    let names = (0..servers).map(|server| format!("s{server}"));
    names
        .map(|name| (name.clone(), json!({"url": upstream.url(kind, &name)})))
        .collect()
}

impl Service {
    pub fn target(&self, era: Era, servers: usize) -> Target {
        Target {
            address: self.address,
            path: "/mcp".to_owned(),
            bearer: Some(self.key.clone()),
            era,
            prefixes: (0..servers).map(|server| format!("s{server}_")).collect(),
        }
    }

    pub async fn api(&self) -> Result<Api<'_>> {
        Ok(Api(
            self,
            Socket::new(TcpStream::connect(self.address).await?)?,
        ))
    }
}

pub struct Api<'a>(&'a Service, Socket);

impl Api<'_> {
    pub async fn send(
        &mut self,
        method: &str,
        path: &str,
        tenant: &str,
        body: &Value,
    ) -> Result<Value> {
        let (Service { address, key, .. }, body) = (self.0, body.to_string());
        let request = format!(
            "{method} {path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {key}\r\n\
             mcpkeep-tenant: {tenant}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        self.1.write(request.as_bytes()).await?;
        let response = self.1.read().await?;
        let text = String::from_utf8_lossy(response.body);
        ensure!(
            response.first_words().1 == "200",
            "{method} {path}: {text:.500}"
        );
        Ok(serde_json::from_str(&text)?)
    }

    /// Gives the tenant's default agent this set. Returns how many are ready once they have settled.
    pub async fn reconcile(&mut self, tenant: &str, set: &Value) -> Result<usize> {
        let path = "/v1/agents/default/servers?wait=300";
        let reply = self
            .send("PUT", path, tenant, &json!({"servers": set}))
            .await?;
        let statuses = reply["servers"].as_array().context("no statuses")?;
        Ok(statuses
            .iter()
            .filter(|status| status["state"] == "ready")
            .count())
    }
}
