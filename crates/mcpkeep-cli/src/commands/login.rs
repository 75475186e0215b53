//! `mcpkeep login`

use std::time::Duration;

use mcpkeep::{Agent, LoginOptions, Result, Secret, Status};

use crate::context::Context;
use crate::error::invalid;
use crate::sign_in::{self, SignInOutcome};
use crate::terminal::status::{self, require_ready};
use crate::terminal::{Exit, connecting, input, spin};

/// How long `--callback` stays for a provider that is down.
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(15);

/// Sign in to a server
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpkeep login linear
  mcpkeep login linear --callback 'http://127.0.0.1:49152/oauth/callback?code=…&state=…'
  gh auth token | mcpkeep login github --token-stdin")]
pub struct Args {
    /// The server's name
    name: String,
    /// Print the link without opening it
    #[arg(long)]
    no_browser: bool,
    /// Print the status with its link, and exit
    #[arg(long)]
    no_wait: bool,
    /// Make a new link, even if signed in
    #[arg(long)]
    force: bool,
    /// Finish from the address that a browser on another machine ended at
    #[arg(long, value_name = "URL", conflicts_with_all = ["no_wait", "force", "token_stdin"])]
    callback: Option<String>,
    /// Store a bearer token, read from stdin, instead of signing in
    #[arg(long, conflicts_with_all = ["no_wait", "force"])]
    token_stdin: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    let waits = !args.no_wait && !args.token_stdin && args.callback.is_none();
    context
        .open(context.options.builder()?.answer_callbacks(waits))
        .await?;
    let (agent, output) = (context.agent().await?, &context.output);
    let before = agent.status(&args.name).await?;
    let name = before.name.as_str();

    if let Some(url) = &args.callback {
        return confirm(context, &finish(context, &agent, &before, url).await?);
    }
    if args.token_stdin {
        let token = read_token(name).await?;
        let status = connecting(&agent, name, agent.set_token(name, token)).await?;
        return confirm(context, &status);
    }
    let mut options = LoginOptions::default();
    options.force = args.force;
    let login = connecting(&agent, name, agent.login_with(name, options)).await?;
    if args.no_wait {
        status::show(output, login);
        return Ok(Exit::Done);
    }
    let Some(link) = login.link else {
        require_ready(output, &login.status)?;
        let words = format!("Already signed in to {name}; --force signs in again.");
        output.confirm(&login.status, words);
        return Ok(Exit::Done);
    };
    match sign_in::wait(context, name, link, !args.no_browser).await? {
        SignInOutcome::SignedIn(status) => confirm(context, &status),
        SignInOutcome::Stopped(exit) => Ok(exit),
    }
}

fn confirm(context: &Context, status: &Status) -> Result<Exit> {
    let output = &context.output;
    require_ready(output, status).map_err(|error| match Exit::from(error.code()) {
        Exit::Unavailable if status.signed_in => error.context("signed in, but not connected"),
        _ => error,
    })?;
    output.confirm(status, format!("Signed in to {}.", status.name));
    Ok(Exit::Done)
}

async fn read_token(name: &str) -> Result<Secret> {
    let text = input::secret(&format!("Token for {name}: ")).await?;
    match text.trim() {
        "" => Err(invalid("the token is empty", "pipe it to standard input")),
        token => Ok(token.into()),
    }
}

async fn finish(context: &Context, agent: &Agent, before: &Status, url: &str) -> Result<Status> {
    let (tenant, name) = (context.tenant().await?, before.name.as_str());
    let error = match spin(agent, "Signing in", tenant.complete_sign_in(url.trim())).await {
        Ok(done) => {
            // The redirect decides which server is signed in, and the confirmation names that one.
            return match done.status {
                Some(status) => Ok(status),
                None => agent.check(name, PROVIDER_TIMEOUT).await,
            };
        }
        Err(error) if sign_in::will_finish(&error) => sign_in::delayed(error),
        Err(error) => return Err(error),
    };
    let Some(link) = before.state.link() else {
        return Err(error);
    };
    context.output.warn_of(&error);
    let waiting = tokio::time::timeout(PROVIDER_TIMEOUT, agent.wait_for_sign_in(name, link));
    match spin(agent, "Waiting for the provider", waiting).await {
        Ok(login) => Ok(login?.status),
        Err(_) => Err(error),
    }
}
