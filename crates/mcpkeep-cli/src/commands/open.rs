//! `mcpkeep open`

use mcpkeep::{DEFAULT_NAME, Result};
use mcpkeep_server::{page_link, service_url};
use serde_json::json;
use url::form_urlencoded::byte_serialize;

use crate::args::values::base_url;
use crate::context::Context;
use crate::error::invalid;
use crate::terminal::browser;

/// Open the Connect page of `serve`, with a new one-time link
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpkeep open
  mcpkeep open --no-browser --url http://localhost:8000")]
pub struct Args {
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
    /// Where your browser reaches `serve`, if not at the address that it last printed
    #[arg(long, value_name = "URL", value_parser = base_url)]
    url: Option<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (manager, output) = (context.manager().await?, &context.output);
    let base_url = match args.url {
        Some(url) => url,
        None => service_url(manager).await?.ok_or_else(|| {
            let message = "there is no page to open, since `serve` has never run on this store";
            invalid(message, "run `mcpkeep serve`, which prints a link")
        })?,
    };
    let mut link = page_link(manager, &base_url, &context.options.tenant).await?;
    if context.options.agent != DEFAULT_NAME {
        link.push_str("&agent=");
        link.extend(byte_serialize(context.options.agent.as_bytes()));
    }
    output.data(&json!({"url": link}), || link.clone());
    if !output.is_json() {
        output.note("This link works once, within an hour, while `mcpkeep serve` is running.");
        if !args.no_browser {
            browser::open(&link);
        }
    }
    Ok(())
}
