//! `mcpkeep add`

use std::path::Path;

use mcpkeep::{Agent, Code, Result, ServerName, ServerSpec, Status};

use crate::context::Context;
use crate::exit::Exit;
use crate::input;
use crate::output::spinner::spin;
use crate::output::status;
use crate::sign_in::{self, Waited};
use crate::spec::SpecOptions;

/// Store a server, connect, and sign in if it asks
#[derive(clap::Args)]
#[command(
    override_usage = "mcpkeep add [OPTIONS] <NAME> <URL>\n       mcpkeep add [OPTIONS] <NAME> -- <COMMAND>...",
    after_help = "\
Examples:
  mcpkeep add linear https://mcp.linear.app/mcp
  mcpkeep add internal https://mcp.example.com/mcp --header 'X-Api-Key: ${API_KEY}'
  mcpkeep add files --deny-tool 'write_*' -- npx -y @modelcontextprotocol/server-filesystem ~/notes

Repeating it is safe: the options that you give are added to those stored."
)]
pub struct Args {
    /// A short name, which becomes the prefix of its tools
    name: String,
    /// Start afresh: drop the stored options, and allow another URL or command
    #[arg(long)]
    replace: bool,
    /// Print the status instead of going on to sign in
    #[arg(long)]
    no_login: bool,
    /// Print the sign-in link without opening it
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    spec: SpecOptions,
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    let name = ServerName::new(&args.name)?;
    let name = name.as_str();
    let signs_in = !args.no_login && !context.output.is_json() && input::is_attended();
    context
        .open(context.builder()?.answer_callbacks(signs_in))
        .await?;
    let agent = context.agent().await?;
    let mut status = match spin(
        &agent,
        &format!("Connecting to {name}"),
        store(&agent, name, &args),
    )
    .await
    {
        Ok(status) => status,
        // Nothing was stored, so there is no server to be unavailable.
        Err(error) if Exit::from(error.code()) == Exit::Unavailable => {
            context.output.fail(&error);
            return Ok(Exit::BadInput);
        }
        Err(error) => return Err(error),
    };
    if let Ok(spec) = agent.spec(name).await {
        warn_of_relative_paths(context, &spec);
    }
    if let Some(link) = status.state.link().filter(|_| signs_in) {
        status = match sign_in::wait(context, name, link.clone(), !args.no_browser).await {
            Ok(Waited::SignedIn(status)) => *status,
            Ok(Waited::Stopped(exit)) => return Ok(exit),
            Err(error) => {
                context
                    .output
                    .warn_of(&error.context(format!("{name} is added, but not signed in")));
                return Ok(Exit::Done);
            }
        };
    }
    status::show(context, status);
    Ok(Exit::Done)
}

async fn store(agent: &Agent, name: &str, args: &Args) -> Result<Status> {
    if args.replace {
        return agent.replace(name, args.spec.over(None)?).await;
    }
    let stored = match agent.spec(name).await {
        Err(error) if error.code() == Code::UnknownServer => None,
        stored => Some(stored?),
    };
    agent.add(name, args.spec.over(stored)?).await
}

fn warn_of_relative_paths(context: &Context, spec: &ServerSpec) {
    let is_file_here = |arg: &&String| Path::new(arg).is_relative() && Path::new(arg).is_file();
    if let (None, Some(arg)) = (&spec.cwd, spec.args.iter().find(is_file_here)) {
        context.output.warn(format!(
            "`{arg}` will not be found from another folder; repeat this command with `--cwd .` before the `--`"
        ));
    }
}
