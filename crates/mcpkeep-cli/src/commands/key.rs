//! `mcpkeep key`

use mcpkeep::text::excerpt;
use mcpkeep::{Code, DEFAULT_NAME, Result};
use mcpkeep_server::{ApiKey, ApiKeys, KeyScope};
use serde_json::json;

use crate::context::Context;
use crate::error::invalid;
use crate::terminal::table;

/// Create, list and revoke the API keys that `serve` asks for
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpkeep key create
  mcpkeep key create --for-agent support
  mcpkeep key list")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a key for the tenant. It is shown once, and stored hashed
    #[command(after_help = "Examples:
  mcpkeep key create --admin
  mcpkeep key create --tenant alice --for-agent support")]
    Create {
        /// Reach every tenant, named in the header Mcpkeep-Tenant
        #[arg(long)]
        admin: bool,
        /// Reach only this agent
        #[arg(long, value_name = "NAME", conflicts_with = "admin")]
        for_agent: Option<String>,
    },
    /// Show all keys, or those of the tenant in --tenant, without their secrets
    #[command(alias = "ls", after_help = "Example:\n  mcpkeep key list --json")]
    List,
    /// End a key, and the streams that were opened with it
    #[command(after_help = "Example:\n  mcpkeep key revoke ID")]
    Revoke {
        /// Its id, as `key list` shows it
        id: String,
    },
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (keys, output) = (ApiKeys::new(context.manager().await?), &context.output);
    match args.action {
        Action::Create { admin, for_agent } => {
            let new = keys.create(scope(context, admin, for_agent)?).await?;
            output.data(&new, || new.key.expose().to_owned());
            output.remark(format!("Created key {}. It is not shown again.", new.id));
        }
        Action::List => {
            let named = Some(context.options.tenant.as_str()).filter(|name| *name != DEFAULT_NAME);
            let keys = keys.list(named).await?;
            let if_empty = "No keys yet. Make one with `mcpkeep key create`.";
            output.list("keys", &keys, if_empty, |all| {
                table(["ID", "CREATED", "REACHES"], all.iter().map(row))
            });
        }
        Action::Revoke { id } => {
            // Not echoed, since it may be the whole key.
            keys.revoke(&id).await.map_err(|error| match error.code() {
                Code::InvalidInput => error.with_hint("`mcpkeep key list` shows their ids"),
                _ => error,
            })?;
            output.confirm(&json!({"revoked": true}), "Revoked.");
        }
    }
    Ok(())
}

fn scope(context: &Context, admin: bool, agent: Option<String>) -> Result<KeyScope> {
    let tenant = context.options.tenant.clone();
    match agent {
        Some(agent) => Ok(KeyScope::Agent { tenant, agent }),
        None if admin => Ok(KeyScope::Admin),
        None if context.options.agent == DEFAULT_NAME => Ok(KeyScope::Tenant { tenant }),
        None => {
            let message = "--agent does not narrow a key, which would reach the whole tenant";
            Err(invalid(
                message,
                "use --for-agent NAME, or leave out --agent and MCPKEEP_AGENT",
            ))
        }
    }
}

fn row(key: &ApiKey) -> [String; 3] {
    let shown = |name| excerpt(name, 200);
    let reach = match &key.scope {
        KeyScope::Admin => "every tenant".to_owned(),
        KeyScope::Tenant { tenant } => format!("tenant {}", shown(tenant)),
        KeyScope::Agent { tenant, agent } => {
            format!("agent {} of tenant {}", shown(agent), shown(tenant))
        }
        _ => "unknown".to_owned(),
    };
    [key.id.clone(), key.created_at.to_string(), reach]
}
