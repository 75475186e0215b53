//! Keeps grants in a vault of your own. mcpkeep still signs in, refreshes and revokes.
//!
//! `cargo run -p mcpkeep --example vault` needs no account: it starts a protected server on
//! loopback, and plays the person who signs in.

use std::collections::HashMap;
use std::sync::Arc;

use mcpkeep::{
    Auth, AuthContext, AuthProvider, Manager, OsRandom, Random, Result, SavedGrant, Secret,
    ServerSpec, async_trait,
};
use mcpkeep_testkit::{TestIssuer, TestServer};
use serde_json::json;
use tokio::sync::Mutex;

/// Stands for a secrets manager with compare-and-set, which all your processes share.
type Vault = Arc<Mutex<HashMap<String, SavedGrant>>>;

/// One grant's place in the vault.
struct Slot {
    vault: Vault,
    key: String,
}

#[async_trait]
impl AuthProvider for Slot {
    async fn load(&self) -> Result<Option<SavedGrant>> {
        Ok(self.vault.lock().await.get(&self.key).cloned())
    }

    async fn save(&self, data: &Secret, replaces: Option<u64>) -> Result<bool> {
        let mut vault = self.vault.lock().await;
        if vault.get(&self.key).map(|saved| saved.version) != replaces {
            return Ok(false);
        }
        // Unlike a count, this does not start over after a delete.
        let version = OsRandom.number();
        vault.insert(self.key.clone(), SavedGrant::new(data.clone(), version));
        Ok(true)
    }

    async fn delete(&self, version: Option<u64>) -> Result<bool> {
        let mut vault = self.vault.lock().await;
        if version.is_some() && vault.get(&self.key).map(|saved| saved.version) != version {
            return Ok(false);
        }
        vault.remove(&self.key);
        Ok(true)
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let issuer = TestIssuer::builder().start().await;
    let server = TestServer::builder().protected_by(&issuer).start().await;

    let (vault, home) = (Vault::default(), tempfile::tempdir()?);
    let shared = vault.clone();
    let manager = Manager::builder()
        .home(home.path())
        .auth_factory(move |context: &AuthContext| {
            let (vault, key) = (shared.clone(), context.grant_key.clone());
            Ok(Auth::Provider(Arc::new(Slot { vault, key })))
        })
        .build()
        .await?;
    let agent = manager.tenant("alice")?.agent("support")?;

    let spec = ServerSpec::remote(server.url()).trusted();
    let status = agent.add("demo", spec).await?;
    let link = status.state.link().ok_or("no sign-in was asked for")?;
    mcpkeep_testkit::sign_in(link.url()).await;
    println!("grants in the vault: {}", vault.lock().await.len());

    issuer.expire_access_tokens();
    let result = agent.call("demo_echo", json!({"text": "hello"})).await?;
    println!("after a refresh, the server says: {}", result.text());

    agent.remove("demo").await?;
    println!("grants after removal: {}", vault.lock().await.len());
    manager.shutdown().await;
    Ok(())
}
