//! Connects the command line's servers (`MCPKEEP_HOME`), and prints where each stands, as JSON.
//!
//! ```text
//! cargo run -p mcpkeep --example statuses
//! ```

use std::time::Duration;

use mcpkeep::{DEFAULT_NAME, Manager, Result, Status};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<()> {
    let manager = Manager::builder().build().await?;
    let servers = settled_statuses(&manager).await;
    // Lets a token refresh under way be stored.
    manager.shutdown().await;
    println!("{:#}", json!({"servers": servers?}));
    Ok(())
}

async fn settled_statuses(manager: &Manager) -> Result<Vec<Status>> {
    let agent = manager.tenant(DEFAULT_NAME)?.agent(DEFAULT_NAME)?;
    agent.wait_settled(Duration::from_secs(15)).await?;
    agent.statuses().await
}
