//! The options of `serve` that say how much each tenant may have, and for how long.

use std::time::Duration;

use mcpkeep::ManagerBuilder;
use mcpkeep_server::TenantLimits;

use super::values::span;

/// With the copies that are made on the way, this fits a container of 2 GiB.
const BUFFERED_BYTES: usize = 1 << 30;

#[derive(clap::Args)]
#[command(next_help_heading = "Tenants (0 switches one off)")]
pub struct TenancyArgs {
    /// The most servers that a tenant may have, over all its agents
    #[arg(long, value_name = "N", env = "MCPKEEP_MAX_SERVERS")]
    #[arg(default_value_t = 1000)]
    max_servers: usize,
    /// The most calls that a tenant may have under way on this replica
    #[arg(long, value_name = "N", env = "MCPKEEP_MAX_CONCURRENT_CALLS")]
    #[arg(default_value_t = TenantLimits::default().concurrent_calls.unwrap_or(0))]
    max_concurrent_calls: usize,
    /// The most streams of events or notifications that a tenant may have open on this replica
    #[arg(long, value_name = "N", env = "MCPKEEP_MAX_OPEN_STREAMS")]
    #[arg(default_value_t = TenantLimits::default().open_streams.unwrap_or(0))]
    max_open_streams: usize,
    /// The most requests a second that a tenant may make of this replica
    #[arg(long, value_name = "N", env = "MCPKEEP_MAX_REQUEST_RATE")]
    #[arg(default_value_t = TenantLimits::default().requests_per_second.unwrap_or(0))]
    max_request_rate: u32,
    /// The most bytes of messages and lists in memory; one tenant gets up to half [default: 32 times
    /// the largest message, and at least 1073741824]
    #[arg(long, value_name = "BYTES", env = "MCPKEEP_MAX_BUFFERED_BYTES")]
    max_buffered_bytes: Option<usize>,
    /// Close an agent's connections after this long without use
    #[arg(long, value_name = "TIME", env = "MCPKEEP_IDLE_AFTER")]
    #[arg(value_parser = span, default_value = "15m")]
    idle_after: Duration,
    /// Delete an agent that nobody has used for this long, such as 90d
    #[arg(long, value_name = "TIME", env = "MCPKEEP_DELETE_AGENTS_AFTER")]
    #[arg(value_parser = span, default_value = "0")]
    delete_agents_after: Duration,
}

impl TenancyArgs {
    pub fn limits(&self) -> TenantLimits {
        let mut limits = TenantLimits::default();
        limits.concurrent_calls = unless_zero(self.max_concurrent_calls);
        limits.open_streams = unless_zero(self.max_open_streams);
        limits.requests_per_second = unless_zero(self.max_request_rate);
        limits
    }

    pub fn configure(
        &self,
        mut builder: ManagerBuilder,
        max_message_bytes: Option<usize>,
    ) -> ManagerBuilder {
        let for_messages = max_message_bytes.unwrap_or(0).saturating_mul(32);
        if let Some(bytes) = unless_zero(
            self.max_buffered_bytes
                .unwrap_or(for_messages.max(BUFFERED_BYTES)),
        ) {
            builder = builder.max_buffered_bytes(bytes);
        }
        if let Some(servers) = unless_zero(self.max_servers) {
            builder = builder.max_tenant_servers(servers);
        }
        if let Some(idle) = unless_zero(self.idle_after) {
            builder = builder.idle_after(idle);
        }
        match unless_zero(self.delete_agents_after) {
            Some(unused_for) => builder.delete_agents_after(unused_for),
            None => builder,
        }
    }
}

fn unless_zero<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
