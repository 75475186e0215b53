//! Just enough of a handshake-era host to try the MCP routes with the API's keys.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use crate::client::{Answer, Client};

pub struct Session {
    pub client: Client,
    pub id: String,
    path: String,
}

pub async fn initialize(client: &Client, path: &str) -> Answer {
    let params = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    });
    post(client, path, "initialize", params).await
}

async fn post(client: &Client, path: &str, method: &str, params: Value) -> Answer {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    let body = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    let client = client.with("accept", "application/json");
    client.visit("POST", path, &body.to_string()).await
}

impl Session {
    pub async fn begin(client: &Client, path: &str) -> Self {
        let welcome = initialize(client, path).await;
        welcome.ok();
        Self::resume(client, path, welcome.0.header("mcp-session-id").unwrap())
    }

    pub fn resume(client: &Client, path: &str, id: &str) -> Self {
        Self {
            client: client.with("mcp-session-id", id),
            id: id.to_owned(),
            path: path.to_owned(),
        }
    }

    pub async fn request(&self, method: &str, params: Value) -> Answer {
        post(&self.client, &self.path, method, params).await
    }

    pub async fn call(&self, tool: &str) -> Answer {
        self.request("tools/call", json!({"name": tool})).await
    }
}
