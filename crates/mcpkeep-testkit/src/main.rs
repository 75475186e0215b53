//! A protected MCP server on loopback, for trying a sign-in with no account.

use std::process::ExitCode;
use std::time::Duration;

use mcpkeep_testkit::{Outcome, TestIssuer, TestServer, Tool, stdio_main};
use serde_json::json;

const USAGE: &str = "\
Usage: mcpkeep-testkit [stdio]

Starts an MCP server that needs a sign-in, and its issuer, on loopback.
With `stdio`, serves MCP on standard input and output instead, with no sign-in.";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match arguments.as_slice() {
        [] => demo(),
        [only] if only == "stdio" => stdio_main(),
        [only] if only == "--help" || only == "-h" => println!("{USAGE}"),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

#[tokio::main(flavor = "current_thread")]
async fn demo() {
    let issuer = TestIssuer::builder()
        .token_lifetime(Duration::from_secs(60))
        .start()
        .await;
    let server = TestServer::builder()
        .name("demo")
        .tools([Tool::echo(), add(), Tool::count()])
        .prompt("greet", "Say hello.")
        .resource("demo://about", "A demonstration server.")
        .protected_by(&issuer)
        .resource_metadata("scopes_supported", json!(["tools"]))
        .start()
        .await;
    let url = server.url();
    println!(
        "\
A demo MCP server is listening at

  {url}

It asks for a sign-in but needs no account: press Allow. In another terminal, try

  mcpkeep add demo {url}
  mcpkeep tools demo
  mcpkeep call demo echo text=hello
  mcpkeep call demo add a=2 b=3

Its tokens last a minute, so a later call shows a refresh. Press Ctrl-C to stop."
    );
    narrate(&issuer).await;
}

fn add() -> Tool {
    Tool::new("add", |call| async move {
        let number = |name| call.arguments()[name].as_f64();
        match number("a").zip(number("b")) {
            Some((a, b)) => Outcome::text((a + b).to_string()),
            None => Outcome::failure("`a` and `b` must be numbers"),
        }
    })
    .description("Adds two numbers")
    .properties(json!({"a": {"type": "number"}, "b": {"type": "number"}}))
}

/// Prints what the issuer does, until the process ends.
async fn narrate(issuer: &TestIssuer) {
    let mut told = issuer.counters();
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let now = issuer.counters();
        let news = [
            (
                now.registrations - told.registrations,
                "registered a client",
            ),
            (now.exchanges - told.exchanges, "signed you in"),
            (now.refreshes - told.refreshes, "refreshed a token"),
            (now.revocations - told.revocations, "revoked a token"),
            (
                now.reuses - told.reuses,
                "ended a sign-in whose token was spent twice",
            ),
        ];
        for (times, what) in news {
            (0..times).for_each(|_| eprintln!("The issuer {what}."));
        }
        told = now;
    }
}
