//! A running `serve`, and each way to call it.

use mcpkeep_testkit::{Browser, Page, STATELESS, TestServer, Tool};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::home::{Finished, Home, Running};

pub type Headers<'a> = &'a [(&'a str, &'a str)];

/// A home whose server `box` has every ready-made tool.
pub async fn home_with_tools() -> (Home, TestServer) {
    let server = TestServer::builder().tools(Tool::builtins()).start().await;
    (Home::with(&server).await, server)
}

pub struct Service {
    pub running: Running,
    pub url: String,
    /// The id of the tenant's key, with which every request is made unless it has another.
    pub key_id: String,
    key: String,
    page_link: String,
}

/// A new key's id, and its `Authorization` header.
pub async fn new_key(home: &Home, options: &str) -> (String, String) {
    let made = home.json(format!("key create {options}")).await;
    let text = |name: &str| made[name].as_str().unwrap().to_owned();
    (text("id"), format!("Bearer {}", text("key")))
}

impl Service {
    pub async fn start(home: &Home, options: &str) -> Self {
        let (key_id, key) = new_key(home, "").await;
        let mut running = home.start(format!("serve --json --listen 0 {options}"));
        let printed: Value = serde_json::from_str(&running.prints().await).unwrap();
        let text = |name: &str| printed[name].as_str().unwrap().to_owned();
        Self {
            running,
            url: text("url"),
            key_id,
            key,
            page_link: text("page_link"),
        }
    }

    pub async fn stop(self) -> Finished {
        self.running.signal(Signal::TERM);
        self.running.finish().await.exits(0)
    }

    /// With no key.
    pub async fn get(&self, path: &str, headers: Headers<'_>) -> Page {
        let url = format!("{}{path}", self.url);
        Browser::default().visit("GET", &url, headers, "").await
    }

    pub async fn post(&self, path: &str, headers: Headers<'_>, body: Value) -> Page {
        let mut headers = headers.to_vec();
        headers.push(("content-type", "application/json"));
        headers.push(("accept", "application/json"));
        let is_login = |(name, _): &(&str, &str)| matches!(*name, "authorization" | "cookie");
        if !headers.iter().any(is_login) {
            headers.push(("authorization", &self.key));
        }
        let (url, body) = (format!("{}{path}", self.url), body.to_string());
        Browser::default()
            .visit("POST", &url, &headers, &body)
            .await
    }

    pub async fn rest(&self, tool: &str, headers: Headers<'_>, arguments: Value) -> Page {
        let path = format!("/v1/agents/default/tools/{tool}/call");
        self.post(&path, headers, json!({"arguments": arguments}))
            .await
    }

    /// As a browser that has opened the link that `serve` printed.
    pub async fn page(&self, tool: &str) -> Page {
        let ticket = self.page_link.split_once("#login=").unwrap().1;
        let login = self
            .post("/page/login", &[], json!({"ticket": ticket}))
            .await;
        let cookie = login.header("set-cookie").unwrap().split(';').next();
        let token = login.json()["token"].as_str().unwrap().to_owned();
        let headers = [("cookie", cookie.unwrap()), ("mcpkeep-page-token", &*token)];
        self.rest(tool, &headers, json!({})).await
    }

    /// The response to a stateless `tools/call`.
    pub async fn mcp(&self, headers: Headers<'_>, mut params: Value) -> Value {
        let name = params["name"].as_str().unwrap().to_owned();
        let meta = &mut params["_meta"];
        meta["io.modelcontextprotocol/protocolVersion"] = json!(STATELESS);
        meta["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {"form": {}}});
        let mut headers = headers.to_vec();
        headers.push(("mcp-protocol-version", STATELESS));
        headers.push(("mcp-method", "tools/call"));
        headers.push(("mcp-name", &name));
        let body = request("tools/call", params);
        self.post("/mcp", &headers, body).await.json()
    }
}

pub fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}
