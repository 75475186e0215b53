//! What the version that wrote a store knew of it. A later version's facts may only add fields.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use mcpkeep::Manager;
use mcpkeep::calls::CallFilter;
use mcpkeep_server::ApiKeys;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::platform::Platform;

#[derive(Serialize, Deserialize)]
pub struct Facts {
    /// Of the server `signed-in`.
    pub grant: Grant,
    /// Of the server `pending`.
    pub sign_in: SignIn,
    /// Each API key, with its scope.
    pub keys: BTreeMap<String, Value>,
    pub revoked_key: String,
    /// A value that was sealed for a caller to bring back.
    pub sealed: String,
    pub platform: Option<Platform>,
    /// See [`contents`].
    pub contents: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Grant {
    pub client_id: String,
    pub client_secret: String,
    pub access_token: String,
    pub refresh_token: String,
}

#[derive(Serialize, Deserialize)]
pub struct SignIn {
    pub link: String,
    pub callback: String,
    pub client_secret: String,
}

impl Facts {
    pub fn read(file: &Path) -> Self {
        serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
    }

    pub fn write(&self, file: &Path) {
        fs::write(file, serde_json::to_string_pretty(self).unwrap() + "\n").unwrap();
    }
}

/// All that a new process shows of a store before it connects to anything.
pub async fn contents(manager: &Manager) -> Value {
    let [mut agents, mut settings, mut calls] = [json!({}), json!({}), json!({})];
    for tenant in manager.tenants(None, 100).await.unwrap() {
        let tenant = manager.tenant(&tenant.name).unwrap();
        settings[tenant.name()] = json!(*tenant.settings().await.unwrap());
        let log = tenant.calls();
        for call in log.list(&CallFilter::default()).await.unwrap().calls {
            calls[&call.id] = json!(log.get(&call.id).await.unwrap());
        }
        for name in tenant.agents(None, 100).await.unwrap() {
            let (agent, mut servers) = (tenant.agent(&name).unwrap(), json!({}));
            for status in agent.statuses().await.unwrap() {
                let name = status.name.as_str();
                let (spec, shown) = (agent.spec(name).await.unwrap(), json!(status));
                servers[name] = json!({
                    "state": shown["state"],
                    "source": shown["source"],
                    "auth_url": shown["auth_url"],
                    "is_trusted": spec.trusted,
                    "spec": spec,
                    "tools": agent.tool_states(name).await.unwrap(),
                });
            }
            // A notice's text is made when it is read, and may be reworded.
            let notices = agent.notices(0).await.unwrap().into_iter();
            let notices = Vec::from_iter(notices.map(|n| json!([n.id, n.kind, n.server])));
            agents[tenant.name()][name] = json!({"servers": servers, "notices": notices});
        }
    }
    json!({
        "tenants": manager.tenants(None, 100).await.unwrap(),
        "agents": agents,
        "settings": settings,
        "calls": calls,
        "keys": ApiKeys::new(manager).list(None).await.unwrap(),
        "events": manager.events(0).await.unwrap(),
    })
}

/// Asserts that `now` is `then`, but for fields that were added since.
pub fn assert_keeps(then: &Value, now: &Value, path: &str) {
    match (then, now) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, then) in fields {
                assert_keeps(then, &now[name], &format!("{path}.{name}"));
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (place, (then, now)) in then.iter().zip(now).enumerate() {
                assert_keeps(then, now, &format!("{path}[{place}]"));
            }
        }
        _ => assert_eq!(then, now, "at {path}"),
    }
}
