//! `mcpkeep calls`

use std::collections::BTreeSet;
use std::time::Duration;

use mcpkeep::calls::{CallDetail, CallFilter, CallPage, CallRecord, Calls, Outcome};
use mcpkeep::{Class, DEFAULT_NAME, Result, ServerName};
use serde_json::json;

use crate::args::values::{call_detail, outcome};
use crate::context::Context;
use crate::terminal::{Output, calls, counted};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Each process writes on its own schedule, so a call can appear after ones that ended later.
const MAX_LATENESS: Duration = Duration::from_secs(5);

/// Show the tools that your agents have called, newest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpkeep calls
  mcpkeep calls --server linear --tool 'create_*' --outcome ok
  mcpkeep calls 0006553f10a2c4d81be2")]
pub struct Args {
    /// Show this call, with its arguments and result if they were kept
    #[arg(conflicts_with_all = ["server", "tool", "outcome", "request_id", "limit", "follow"])]
    id: Option<String>,
    /// Only calls to this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only tools that match
    #[arg(long, value_name = "GLOB")]
    tool: Option<String>,
    /// Only calls that ended so, such as ok, tool_error or denied
    #[arg(long, value_parser = outcome)]
    outcome: Option<Outcome>,
    /// Only calls that their caller gave this id
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// How many to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Go on printing calls as they end, oldest first; with --json, one to a line
    #[arg(short, long)]
    follow: bool,
    /// From now on, keep at most this of each call, in every process
    #[arg(long, value_name = "DETAIL", value_parser = call_detail())]
    #[arg(conflicts_with_all = ["id", "server", "tool", "outcome", "request_id", "follow"])]
    keep: Option<CallDetail>,
}

pub async fn run(args: Args, context: &Context) -> Result<()> {
    let (tenant, output) = (context.tenant().await?, &context.output);
    if let Some(detail) = args.keep {
        tenant.limit_call_log(detail).await?;
        let words = match detail {
            CallDetail::Off => "No more calls are logged.",
            CallDetail::Summary => "Arguments and results are no longer kept.",
            _ => "Calls are logged, with arguments and results where the store keeps those.",
        };
        output.confirm(&json!({"keep": detail}), words);
        return Ok(());
    }
    if let Some(id) = &args.id {
        let call = tenant.calls().get(id).await?;
        output.data(&call, || calls::describe(&call));
        return Ok(());
    }
    let mut filter = CallFilter::default();
    let server = args.server.as_deref().map(ServerName::new).transpose()?;
    filter.server = server.map(|name| name.to_string());
    // A project's servers have an agent of their own, so the default is every agent.
    filter.agent = Some(context.options.agent.clone()).filter(|agent| agent != DEFAULT_NAME);
    (filter.tool, filter.outcome, filter.request_id) = (args.tool, args.outcome, args.request_id);
    let (log, limit) = (tenant.calls(), args.limit as usize);
    if args.follow {
        return tokio::select! {
            _ = context.signals.claim() => Ok(()),
            outcome = follow(&log, filter, limit, context) => outcome,
        };
    }
    let page = read(&log, filter, |page| page.calls.len() >= limit).await?;
    let found = &page.calls[..limit.min(page.calls.len())];
    output.list("calls", found, "No calls.", calls::as_table);
    warn_of_dropped(output, page.dropped);
    Ok(())
}

/// Joins pages until there is enough.
async fn read(
    log: &Calls,
    mut filter: CallFilter,
    is_enough: impl Fn(&CallPage) -> bool,
) -> Result<CallPage> {
    let mut all = CallPage::default();
    loop {
        let page = log.list(&filter).await?;
        all.calls.extend(page.calls);
        all.dropped += page.dropped;
        if page.next.is_none() || is_enough(&all) {
            return Ok(all);
        }
        filter.after = page.next;
        filter.limit = Some(all.calls.len().clamp(50, 1000));
    }
}

async fn follow(log: &Calls, filter: CallFilter, limit: usize, context: &Context) -> Result<()> {
    let (manager, output) = (context.manager().await?, &context.output);
    let mut polled = manager.now();
    let first = read(log, filter.clone(), |page| page.calls.len() >= limit).await?;
    let print = |call: &CallRecord| output.data(call, || calls::line(call));
    first.calls.iter().take(limit).rev().for_each(print);
    let shown = first.calls.iter().take(limit);
    let mut printed = BTreeSet::from_iter(shown.map(|call| (call.at, call.id.clone())));
    // What did not fit in the first page is not printed later.
    let oldest = first.calls.get(limit).map(|call| call.id.clone());
    while !output.is_closed() {
        tokio::time::sleep(POLL_INTERVAL).await;
        let (now, since) = (manager.now(), polled - MAX_LATENESS);
        let mut recent = filter.clone();
        recent.since = Some(since);
        match read(log, recent, |_| false).await {
            Ok(page) => {
                let is_new = |call: &&CallRecord| {
                    Some(&call.id) > oldest.as_ref() && printed.insert((call.at, call.id.clone()))
                };
                page.calls.iter().rev().filter(is_new).for_each(print);
                printed.retain(|(at, _)| *at >= since);
                polled = now;
            }
            Err(error) if error.class() == Class::Transient => output.warn_of(&error),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn warn_of_dropped(output: &Output, dropped: u64) {
    if dropped > 0 {
        let missing = counted(dropped as usize, "call");
        output.warn(format!(
            "the store was too slow for {missing} of this period"
        ));
    }
}
