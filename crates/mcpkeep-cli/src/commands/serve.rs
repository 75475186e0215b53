//! `mcpkeep serve`

use std::net::SocketAddr;
use std::thread::available_parallelism;

use mcpkeep::Result;
use mcpkeep_server::{HttpOptions, HttpServer, page_link, set_service_url};
use serde_json::json;

use super::stdio::endpoint;
use crate::args::values::{address, boolean};
use crate::args::{TelemetryArgs, TenancyArgs, ToolsetArgs};
use crate::context::Context;
use crate::process;

/// Serve the Connect page, the REST API and every agent's MCP endpoint
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpkeep serve
  mcpkeep serve --listen 0.0.0.0:7420 --public-url https://mcp.example.com")]
pub struct Args {
    /// The address and port to listen on
    #[arg(long, value_name = "ADDR", env = "MCPKEEP_LISTEN", value_parser = address)]
    #[arg(default_value_t = HttpOptions::default().listen)]
    listen: SocketAddr,
    /// Your platform's page that sends a browser with no login back through a page link
    #[arg(long, value_name = "URL", env = "MCPKEEP_LOGIN_URL")]
    login_url: Option<String>,
    /// With --public-url and no --login-url, let the API make page links for every tenant
    #[arg(long, env = "MCPKEEP_TENANTS_TRUST_EACH_OTHER", value_parser = boolean)]
    tenants_trust_each_other: bool,
    /// A URL at or below which a browser may be sent after a sign-in (repeatable)
    #[arg(long, value_name = "URL")]
    #[arg(env = "MCPKEEP_ALLOW_RETURN_TO", value_delimiter = ',')]
    allow_return_to: Vec<String>,
    /// Another name that callers may know it by (repeatable)
    #[arg(long, value_name = "NAME")]
    #[arg(env = "MCPKEEP_ALLOW_HOST", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// A URI at which API callers may receive a sign-in's redirect themselves (repeatable)
    #[arg(long, value_name = "URI")]
    #[arg(env = "MCPKEEP_ALLOW_REDIRECT_URI", value_delimiter = ',')]
    allow_redirect_uri: Vec<String>,
    /// Let any program on this machine use the tenant's MCP routes with no key
    #[arg(long, env = "MCPKEEP_NO_AUTH", value_parser = boolean)]
    no_auth: bool,
    /// How many threads answer requests [default: half of the cores]
    #[arg(long, value_name = "N", env = "MCPKEEP_THREADS")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    #[command(flatten)]
    toolset: ToolsetArgs,
    #[command(flatten)]
    tenancy: TenancyArgs,
    #[command(flatten)]
    pub telemetry: TelemetryArgs,
}

impl Args {
    /// By default, the other cores are left to local servers and the store.
    pub fn threads(&self) -> usize {
        let half = || available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        self.threads.map_or_else(half, usize::from)
    }
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let output = &context.output;
    let toolset = args.toolset.toolset()?;
    let mut options = HttpOptions::default();
    options.listen = args.listen;
    options.public_url = context.options.operator.public_url().map(str::to_owned);
    options.login_url = args.login_url.filter(|url| !url.is_empty());
    options.tenants_trust_each_other = args.tenants_trust_each_other;
    let non_empty = |list: Vec<String>| list.into_iter().filter(|it| !it.is_empty()).collect();
    options.allowed_returns = non_empty(args.allow_return_to);
    options.allowed_hosts = non_empty(args.allow_host);
    options.allowed_redirect_uris = non_empty(args.allow_redirect_uri);
    options.keyless_tenant = args.no_auth.then(|| context.options.tenant.clone());
    options.catalog = args.toolset.catalog()?;
    options.brand = context.options.operator.brand()?;
    options.limits = args.tenancy.limits();
    let telemetry = args.telemetry.start(&mut options).await?;
    let server = HttpServer::bind(options).await?;
    let builder = context
        .options
        .builder()?
        .redirect_uri(server.redirect_uri());
    let max_message_bytes = context.options.operator.max_message_bytes;
    let builder = args.tenancy.configure(builder, max_message_bytes);
    let builder = builder
        .max_open_files(files_for_tenants())
        .observer(telemetry.clone());
    let manager = context.open(builder).await?;
    let endpoint = endpoint(context, manager).toolset(toolset);
    let endpoint = endpoint.telemetry(telemetry.clone());

    let (url, address) = (server.url(), server.address());
    // `mcpkeep open` reads it.
    set_service_url(manager, &url).await?;
    let link = page_link(manager, &url, &context.options.tenant).await?;
    let stopped = context.signals.claim();
    output.data(&json!({"url": url, "page_link": link}), || {
        format!(
            "Listening on {address}. The MCP endpoint is {url}/mcp\n\n\
             Open the Connect page with this link:\n\n  {link}\n\n\
             It works once, within an hour. {} makes another.",
            output.suggest("open")
        )
    });
    if args.no_auth {
        let warning = "any program on this machine can call your servers, since no key is needed";
        output.warn(warning);
    }
    server.run(&endpoint, async { _ = stopped.await }).await;
    // Calls that outlasted the drain end here, before the audit log closes.
    manager.shutdown().await;
    telemetry.shutdown().await;
    Ok(())
}

/// An eighth is kept for the store, for signing in, and for callers who are not yet known.
fn files_for_tenants() -> usize {
    let files = process::max_open_files();
    files.saturating_sub((files / 8).max(64))
}
