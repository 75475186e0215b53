//! `mcpkeep key`

use std::time::Duration;

use mcpkeep::text::excerpt;
use mcpkeep::{Code, DEFAULT_NAME, Result, Timestamp};
use mcpkeep_server::{ApiKey, ApiKeys, KeyOptions, KeyScope};
use serde_json::json;

use crate::args::values::span;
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
  mcpkeep key create --admin --name deploy --expires-in 90d
  mcpkeep key create --tenant alice --for-agent support")]
    Create {
        /// Reach every tenant, named in the header Mcpkeep-Tenant
        #[arg(long)]
        admin: bool,
        /// Reach only this agent
        #[arg(long, value_name = "NAME", conflicts_with = "admin")]
        for_agent: Option<String>,
        /// What you will know it by
        #[arg(long, value_name = "TEXT")]
        name: Option<String>,
        /// Stop working after this long, such as 90d
        #[arg(long, value_name = "TIME", value_parser = span)]
        expires_in: Option<Duration>,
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
        Action::Create {
            admin,
            for_agent,
            name,
            expires_in,
        } => {
            let mut options = KeyOptions::default();
            (options.name, options.expires_in) = (name, expires_in);
            let new = keys
                .create_with(scope(context, admin, for_agent)?, options)
                .await?;
            output.data(&new, || new.key.expose().to_owned());
            output.remark(format!("Created key {}. It is not shown again.", new.id));
        }
        Action::List => {
            let named = Some(context.options.tenant.as_str()).filter(|name| *name != DEFAULT_NAME);
            let keys = keys.list(named).await?;
            let if_empty = "No keys yet. Make one with `mcpkeep key create`.";
            output.list("keys", &keys, if_empty, |all| {
                table(
                    ["ID", "NAME", "CREATED", "LAST USED", "EXPIRES", "REACHES"],
                    all.iter().map(row),
                )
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

fn row(key: &ApiKey) -> [String; 6] {
    let shown = |name: &str| excerpt(name, 200);
    let reach = match &key.scope {
        KeyScope::Admin => "every tenant".to_owned(),
        KeyScope::Tenant { tenant } => format!("tenant {}", shown(tenant)),
        KeyScope::Agent { tenant, agent } => {
            format!("agent {} of tenant {}", shown(agent), shown(tenant))
        }
        _ => "unknown".to_owned(),
    };
    let name = key.name.as_deref().map(shown).unwrap_or_default();
    let name = match key.client {
        Some(_) => format!("{name} (signed in)"),
        None => name,
    };
    let when = |at: Option<Timestamp>| at.map_or("never".to_owned(), |at| format!("{at:.0}"));
    let [created, used, expires] =
        [Some(key.created_at), key.last_used_at, key.expires_at].map(when);
    [key.id.clone(), name, created, used, expires, reach]
}
