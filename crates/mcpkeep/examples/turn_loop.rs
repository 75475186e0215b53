//! A turn loop whose servers change while it runs. It needs no account and no network: the servers
//! are on loopback, and a script stands in for the model and the person.
//!
//! `cargo run -p mcpkeep --example turn_loop`

use std::time::Duration;

use mcpkeep::{Manager, ServerSpec};
use mcpkeep_testkit::{TestIssuer, TestServer, Tool};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let issuer = TestIssuer::builder().start().await;
    let echoing = || TestServer::builder().tools([Tool::echo()]);
    let (open, protected) = (
        echoing().start().await,
        echoing().protected_by(&issuer).start().await,
    );
    // Only a trusted spec may reach loopback.
    let notes = ("notes", ServerSpec::remote(open.url()).trusted());
    let docs = ("docs", ServerSpec::remote(protected.url()).trusted());

    // What the user has attached at each turn, and the tool that the model then calls.
    let turns = [
        (vec![notes.clone()], "notes_echo"),
        (vec![notes, docs.clone()], "docs_echo"),
        (vec![docs], "notes_echo"),
    ];

    let home = tempfile::tempdir()?;
    let manager = Manager::builder().home(home.path()).build().await?;
    let agent = manager.tenant("alice")?.agent("support")?;
    let toolset = agent.toolset();
    // Keep this with the conversation, and a crash neither loses nor doubles a notice.
    let mut last_seen = 0;

    for (number, (desired, tool)) in (1..).zip(turns) {
        println!("\nTurn {number}");
        agent.reconcile(desired).await?;
        agent.wait_settled(Duration::from_secs(5)).await?;

        for notice in agent.notices(last_seen).await? {
            println!("notice: {}", notice.text);
            last_seen = notice.id;
            if let Some(link) = notice.auth_url {
                println!("(the user opens the link, and agrees)");
                mcpkeep_testkit::sign_in(&link).await;
            }
        }

        // A real loop sends these to the model, with `toolset.instructions()` and the notices.
        let definitions = toolset.definitions().await?;
        println!("tools: {}", definitions.len());

        let result = toolset.call(tool, json!({"text": "hello"})).await;
        println!("{tool}: {}", result.text());
    }
    manager.shutdown().await;
    Ok(())
}
