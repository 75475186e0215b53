//! Adds a server, signs in if it asks, lists its tools and calls one.
//!
//! Start the demo server with `cargo run -p mcpkeep-testkit`, and give its URL to this:
//!
//! ```text
//! cargo run -p mcpkeep --example quickstart -- URL echo '{"text": "hello"}'
//! ```
//!
//! Run it again, and it needs no sign-in. It uses the command line's store (`MCPKEEP_HOME`), under
//! an agent of its own.

use std::process::ExitCode;

use mcpkeep::text::excerpt;
use mcpkeep::{DEFAULT_NAME, Json, Manager, Result, ServerSpec};

const SERVER: &str = "demo";

#[tokio::main]
async fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [url, tool, arguments] = words.as_slice() else {
        eprintln!(r#"Usage: quickstart URL TOOL JSON, such as: URL echo '{{"text": "hello"}}'"#);
        return ExitCode::from(2);
    };
    let Err(error) = run(url, tool, arguments).await else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    if let Some(hint) = error.hint() {
        eprintln!("hint: {hint}");
    }
    ExitCode::FAILURE
}

async fn run(url: &str, tool: &str, arguments: &str) -> Result<()> {
    let arguments: Json = arguments.parse()?;
    let manager = Manager::builder().build().await?;
    let outcome = connect_and_call(&manager, url, tool, arguments).await;
    // Lets a token refresh under way be stored.
    manager.shutdown().await;
    outcome
}

async fn connect_and_call(manager: &Manager, url: &str, tool: &str, arguments: Json) -> Result<()> {
    let agent = manager.tenant(DEFAULT_NAME)?.agent("quickstart")?;

    // Trusted, since the person at this terminal typed it: it may be a loopback address.
    let spec = ServerSpec::remote(url).trusted();
    let mut status = agent.replace(SERVER, spec).await?;
    while let Some(link) = status.state.link() {
        println!("Open this link to sign in:\n\n{}\n", link.url());
        status = agent.wait_for_sign_in(SERVER, link).await?.status;
    }
    println!("{SERVER} is {}", status.state);

    // A server's text is escaped before it reaches the terminal.
    for tool in agent.tools().await? {
        let description = tool.description().unwrap_or_default();
        println!("  {}: {}", tool.name(), excerpt(&description, 80));
    }

    let result = agent.call_tool(SERVER, tool, arguments).await?;
    println!("{tool} answered: {}", excerpt(&result.text(), 2000));
    Ok(())
}
