//! `mcpkeep logout`

use mcpkeep::hint::Worded;
use mcpkeep::{Code, Error, Result, Status};

use crate::context::Context;
use crate::terminal::spin;

/// Revoke and forget a server's sign-in
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep logout linear")]
pub struct Args {
    /// The server's name
    name: String,
}

pub async fn run(Args { name }: Args, context: &Context) -> Result<()> {
    let agent = context.agent().await?;
    let had_nothing = |status: Status| {
        let failure = status.state.error().map(Error::code);
        !status.signed_in && !matches!(failure, Some(Code::TokenRejected | Code::NewTokenRejected))
    };
    let was_signed_in = !agent.status(&name).await.is_ok_and(had_nothing);
    let doing = format!("Signing out of {name}");
    let status = spin(&agent, &doing, agent.logout(&name)).await?;
    let status = status.worded(&context.output.reader);
    let words = match was_signed_in {
        true => format!("Signed out of {}.", status.name),
        false => format!("{} was not signed in.", status.name),
    };
    context.output.confirm(&status, words);
    Ok(())
}
