//! `mcpkeep add`

use mcpkeep::{Agent, Code, DEFAULT_NAME, Error, Result, ServerName, ServerSpec, Status};

use super::show::current_spec;
use crate::args::CatalogArgs;
use crate::args::spec::{FORMS, SpecOptions, settings};
use crate::context::Context;
use crate::error::invalid;
use crate::sign_in::{self, SignInOutcome};
use crate::terminal::{Exit, connecting, input, status};

/// Store a server, connect, and sign in if it asks
#[derive(clap::Args)]
#[command(
    override_usage = "mcpkeep add [OPTIONS] <NAME> <URL>\n       mcpkeep add [OPTIONS] <NAME> -- <COMMAND>...\n       mcpkeep add [OPTIONS] <CATALOG-ID>",
    after_help = "\
Examples:
  mcpkeep add linear
  mcpkeep add internal https://mcp.example.com/mcp --header 'X-Api-Key: ${API_KEY}'
  mcpkeep add files --deny-tool 'write_*' -- npx -y @modelcontextprotocol/server-filesystem ~/notes

Repeating it is safe: the options that you give are added to those stored, as in
  mcpkeep add internal --timeout 300
The same program may be given other arguments, and keeps its options."
)]
pub struct Args {
    /// A short name, which becomes the prefix of its tools; alone, an id from `mcpkeep search`
    name: String,
    /// Start afresh, with any URL or program. Lists what that drops, and asks at a terminal
    #[arg(long)]
    replace: bool,
    /// Replace without asking
    #[arg(short, long, requires = "replace")]
    yes: bool,
    /// Print the status instead of going on to sign in
    #[arg(long)]
    no_login: bool,
    /// Print the sign-in link without opening it
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    spec: SpecOptions,
    #[command(flatten)]
    catalog: CatalogArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<Exit> {
    let output = &context.output;
    let name = ServerName::new(&args.name).map_err(|error| match args.name.contains("://") {
        true => error.with_hint("give a name first: `mcpkeep add NAME URL`"),
        false => error,
    })?;
    let name = name.as_str();
    let signs_in = !args.no_login && !output.is_json() && input::is_interactive();
    context
        .open(context.options.builder()?.answer_callbacks(signs_in))
        .await?;
    let agent = context.agent().await?;
    let change = match Change::prepare(context, &agent, name, &args).await {
        Ok(change) => change,
        Err(error) => return Ok(output.refuse(&error)),
    };
    if !change.dropped.is_empty() {
        let list = change.dropped.join("\n  ");
        output.note(format!("Replacing {name} drops:\n  {list}"));
        if !args.yes && input::is_interactive() && !input::confirm("Replace it?").await {
            output.note("Nothing was changed.");
            return Ok(Exit::Failed);
        }
    }
    let mut status = match connecting(&agent, name, change.store(&agent, name, &args)).await {
        Ok(status) => status,
        Err(error) => return Ok(output.refuse(&error)),
    };
    if !change.kept.is_empty() {
        let list = change.kept.join(", ");
        output.note(format!("{name} has new arguments, and keeps {list}."));
    }
    if let Some(link) = status.state.link().filter(|_| signs_in) {
        status = match sign_in::wait(context, name, link.clone(), !args.no_browser).await {
            Ok(SignInOutcome::SignedIn(status)) => *status,
            Ok(SignInOutcome::Stopped(exit)) => return Ok(exit),
            Err(error) => {
                output.warn_of(&error.context(format!("{name} is added, but not signed in")));
                return Ok(Exit::Done);
            }
        };
    }
    status::show(output, status);
    Ok(Exit::Done)
}

/// What is to be stored, and what that does to the server that has the name now.
struct Change {
    spec: ServerSpec,
    names_no_target: bool,
    /// What `--replace` loses.
    dropped: Vec<String>,
    /// What a program that gets new arguments carries over.
    kept: Vec<String>,
}

impl Change {
    async fn prepare(context: &Context, agent: &Agent, name: &str, args: &Args) -> Result<Self> {
        let given = args.spec.target()?;
        let stored = match current_spec(agent, name).await {
            Err(error) if error.code() == Code::UnknownServer => None,
            Err(error) if error.code() == Code::UnreadableRecord && args.replace => None,
            stored => Some(stored?),
        };
        let names_no_target = given.is_none();
        let restricted = stored
            .clone()
            .filter(|_| !args.replace && args.spec.are_only_rules());
        let (target, key_variable) = match given.or(restricted) {
            Some(target) => (target, None),
            // A stored server may have a catalog entry's name. The entry is tried first, so that an
            // API key meant for it never goes to that server.
            None => match (from_catalog(context, name, &args.catalog).await, &stored) {
                (Err(error), Some(stored)) if error.code() == Code::UnknownServer => {
                    (reuse_stored(stored, args.replace)?, None)
                }
                (entry, _) => entry?,
            },
        };
        let base = stored.as_ref().filter(|_| !args.replace);
        let spec = args.spec.spec(target, base)?;
        if let Some(variable) = key_variable {
            require_key(&spec, name, &variable)?;
        }
        let (mut dropped, mut kept) = (Vec::new(), Vec::new());
        match &stored {
            Some(stored) if args.replace => {
                let unseen = agent.preview_replace(name, spec.clone()).await?;
                dropped = settings::dropped(stored, &spec);
                dropped.extend(unseen.into_iter().map(str::to_owned));
            }
            Some(stored) if stored.args != spec.args => kept = settings::kept(stored, &spec),
            _ => {}
        }
        Ok(Self {
            spec,
            names_no_target,
            dropped,
            kept,
        })
    }

    async fn store(&self, agent: &Agent, name: &str, args: &Args) -> Result<Status> {
        let added = match args.replace {
            true => agent.replace(name, self.spec.clone()).await,
            false => agent.add(name, self.spec.clone()).await,
        };
        added.map_err(|error| match error.code() {
            Code::ServerExists if self.names_no_target => error.with_hint(
                "to change the stored server, repeat its URL or command; \
                 --replace puts the catalog's entry of this name in its place",
            ),
            _ => error,
        })
    }
}

/// The stored spec, for an `add` with no URL or command. `--replace` makes a spec trusted, so it
/// needs them written out.
fn reuse_stored(stored: &ServerSpec, replace: bool) -> Result<ServerSpec> {
    if replace {
        let message = "--replace starts afresh, so it needs the URL or command";
        return Err(invalid(message, format!("write {FORMS}")));
    }
    Ok(stored.clone())
}

/// The entry's spec, and the variable that it takes its API key from.
async fn from_catalog(
    context: &Context,
    id: &str,
    args: &CatalogArgs,
) -> Result<(ServerSpec, Option<String>)> {
    let entry = args
        .catalog()?
        .get(context.manager().await?, id)
        .await
        .map_err(|error| match (error.code(), error.hint()) {
            (Code::UnknownServer, Some(hint)) => {
                let hint = format!("{hint}\nfor a server of your own, write {FORMS}");
                error.with_hint(hint)
            }
            _ => error,
        })?;
    // Our environment is the operator's, so its keys are not for other tenants.
    Ok(match context.options.tenant == DEFAULT_NAME {
        true => (entry.spec_with_key_variable(), entry.api_key_variable),
        false => (entry.spec(), None),
    })
}

/// Fails if a header reads `variable` and it is unset. A `--header` may have replaced that header.
fn require_key(spec: &ServerSpec, name: &str, variable: &str) -> Result<()> {
    let is_read = spec
        .headers
        .values()
        .any(|value| value.expose().contains(&format!("{variable}}}")));
    if is_read && std::env::var_os(variable).is_none_or(|key| key.is_empty()) {
        let message =
            format!("{name} takes its API key from the variable {variable}, which is not set");
        return Err(Error::new(Code::VariableUnset, message)
            .with_hint(format!("set {variable} wherever mcpkeep runs")));
    }
    Ok(())
}
