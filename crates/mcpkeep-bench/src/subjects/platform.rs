//! What a platform does for its tenants, through the REST API with an admin key.

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::mcpkeep::{Api, Home, Service};
use crate::origin::Origin;

/// The server that [`signed_in`] gives each tenant.
pub const SERVER: &str = "/v1/agents/default/servers/s";
const CONNECTIONS: usize = 16;

/// A service on this store that is used with a new admin key.
pub async fn serve_tenants(home: &Home, options: &[&str]) -> Result<Service> {
    home.serve(&home.run(&["key", "create", "--admin"]).await?, options)
        .await
}

/// Does `work` for the tenants `t0`, `t1` and so on, several at a time.
pub async fn for_tenants(
    service: &Service,
    tenants: usize,
    work: impl AsyncFn(&mut Api<'_>, &str) -> Result<()>,
) -> Result<()> {
    let connections = (0..CONNECTIONS).map(async |first| {
        let mut api = service.api().await?;
        for tenant in (first..tenants).step_by(CONNECTIONS) {
            work(&mut api, &format!("t{tenant}")).await?;
        }
        anyhow::Ok(())
    });
    try_join_all(connections).await.map(drop)
}

/// A service whose tenants have each signed in to one server of the origin.
pub async fn signed_in(home: &Home, origin: &Origin, tenants: usize) -> Result<Service> {
    let service = serve_tenants(home, &[]).await?;
    for_tenants(&service, tenants, async |api, tenant| {
        api.sign_in(tenant, origin).await
    })
    .await?;
    Ok(service)
}

impl Api<'_> {
    pub async fn sign_in(&mut self, tenant: &str, origin: &Origin) -> Result<()> {
        let status = self
            .send("PUT", SERVER, tenant, &origin.protected(0))
            .await?;
        let mut parameters = status["auth_url"]
            .as_str()
            .unwrap_or_default()
            .split(['?', '&']);
        let state = parameters.find(|parameter| parameter.starts_with("state="));
        let state = state.with_context(|| format!("no link in {status}"))?;
        let callback = json!({"callback_url": format!("http://127.0.0.1/?code=any&{state}")});
        self.send("POST", "/v1/oauth/complete", tenant, &callback)
            .await
            .map(drop)
    }

    pub async fn echo(&mut self, tenant: &str, server: &str) -> Result<()> {
        let path = format!("/v1/agents/default/tools/{server}_echo/call");
        let call = json!({"arguments": {"text": tenant}});
        let result = self.send("POST", &path, tenant, &call).await?;
        ensure!(result["content"][0]["text"] == tenant, "{result}");
        Ok(())
    }

    /// Adds a server, which has to become ready.
    pub async fn add(&mut self, tenant: &str, path: &str, spec: &Value) -> Result<()> {
        let status = self.send("PUT", path, tenant, spec).await?;
        ensure!(status["state"] == "ready", "{status}");
        Ok(())
    }

    /// Changes the spec of a server that is switched off. That is one commit, with an event.
    pub async fn write(&mut self, tenant: &str, serial: usize) -> Result<()> {
        let spec =
            json!({"url": "http://127.0.0.1/mcp", "disabled": true, "timeout": 1 + serial % 1000});
        self.send("PUT", SERVER, tenant, &spec).await.map(drop)
    }
}
