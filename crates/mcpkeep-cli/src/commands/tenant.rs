//! `mcpkeep tenant`

use mcpkeep::text::excerpt;
use mcpkeep::{Code, Manager, Result, TenantInfo};

use crate::context::Context;
use crate::error::invalid;
use crate::terminal::{counted, input, table};

const MAX_NAME_CHARS: usize = 200;
const PAGE: usize = 1000;

/// Add, list and remove tenants
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpkeep tenant add alice
  mcpkeep tenant list")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a tenant. Its first server or key does that too
    #[command(after_help = "Example:\n  mcpkeep tenant add alice")]
    Add {
        /// Any text of up to 200 bytes
        name: String,
    },
    /// Show the tenants
    #[command(alias = "ls", after_help = "Example:\n  mcpkeep tenant list --json")]
    List,
    /// Revoke a tenant's keys and sign-ins, and erase all that it has
    #[command(alias = "rm", after_help = "Example:\n  mcpkeep tenant remove alice")]
    Remove {
        /// The tenant's name
        name: String,
        /// Do not ask first at a terminal
        #[arg(long, short)]
        yes: bool,
    },
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (manager, output) = (context.manager().await?, &context.output);
    match args.action {
        Action::Add { name } => {
            let tenant = manager.add_tenant(&name).await?;
            output.confirm(&tenant, format!("Added {}.", shown(&name)));
        }
        Action::List => {
            let if_empty = "No tenants yet. One is added with its first server or key.";
            let row = |tenant: &TenantInfo| [tenant.created_at.to_string(), shown(&tenant.name)];
            output.list("tenants", &all(manager).await?, if_empty, |tenants| {
                table(["CREATED", "NAME"], tenants.iter().map(row))
            });
        }
        Action::Remove { name, yes } => remove(context, manager, &name, yes).await?,
    }
    Ok(())
}

async fn all(manager: &Manager) -> Result<Vec<TenantInfo>> {
    let mut tenants: Vec<TenantInfo> = Vec::new();
    loop {
        let after = tenants.last().map(|tenant| tenant.name.as_str());
        let page = manager.tenants(after, PAGE).await?;
        if page.is_empty() {
            return Ok(tenants);
        }
        tenants.extend(page);
    }
}

async fn remove(context: &Context, manager: &Manager, name: &str, yes: bool) -> Result<()> {
    let output = &context.output;
    let asks = !yes && !output.is_json() && input::is_interactive();
    if asks
        && manager.find_tenant(name).await?.is_some()
        && !input::confirm(&format!("Erase {} and all its sign-ins?", shown(name))).await
    {
        return Err(invalid("nothing was removed", "answer yes, or pass --yes"));
    }
    let removed = manager.remove_tenant(name).await;
    let removed = removed.map_err(|error| match error.code() {
        Code::UnknownTenant => {
            error.with_hint("`mcpkeep tenant list` shows the tenants that there are")
        }
        _ => error,
    })?;
    output.confirm(&removed, format!("Removed {}.", shown(name)));
    if removed.revocations_pending > 0 {
        output.warn(format!(
            "{} could not be revoked yet; any running mcpkeep tries again",
            counted(removed.revocations_pending, "sign-in")
        ));
    }
    Ok(())
}

fn shown(name: &str) -> String {
    excerpt(name, MAX_NAME_CHARS)
}
