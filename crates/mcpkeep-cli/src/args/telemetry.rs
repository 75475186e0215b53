//! The options of `serve` for those who operate it: the audit log, and how it stops.

use std::path::PathBuf;
use std::time::Duration;

use mcpkeep::Result;
use mcpkeep_server::{HttpOptions, Telemetry, TelemetryOptions};

use super::values::seconds;

#[derive(clap::Args)]
#[command(next_help_heading = "Operations")]
pub struct TelemetryArgs {
    /// Add a line of JSON to this file for each tool call; SIGHUP opens it again
    #[arg(long, value_name = "FILE", env = "MCPKEEP_AUDIT_LOG")]
    audit_log: Option<PathBuf>,
    /// Once told to stop, go on serving this long while /readyz fails [default: 0]
    #[arg(long, value_name = "SECONDS", env = "MCPKEEP_DRAIN_NOTICE", value_parser = seconds)]
    drain_notice: Option<Duration>,
    /// After that, how long calls under way may take [default: 25]
    #[arg(long, value_name = "SECONDS", env = "MCPKEEP_DRAIN_TIMEOUT", value_parser = seconds)]
    drain_timeout: Option<Duration>,
}

impl TelemetryArgs {
    pub fn audits(&self) -> bool {
        self.audit_log.is_some()
    }

    pub async fn start(self, http: &mut HttpOptions) -> Result<Telemetry> {
        http.drain_notice = self.drain_notice.unwrap_or(http.drain_notice);
        http.drain = self.drain_timeout.unwrap_or(http.drain);
        let audits = self.audits();
        let mut options = TelemetryOptions::default();
        options.audit_log = self.audit_log;
        options.traces_from_environment = true;
        let telemetry = Telemetry::start(options).await?;
        // Otherwise SIGHUP keeps its meaning, and ends a `serve` whose terminal has closed.
        if audits {
            reopen_on_hangup(telemetry.clone())?;
        }
        Ok(telemetry)
    }
}

#[cfg(unix)]
fn reopen_on_hangup(telemetry: Telemetry) -> Result<()> {
    use mcpkeep::{Code, Error};
    use tokio::signal::unix::{SignalKind, signal};

    let mut hangups = signal(SignalKind::hangup())
        .map_err(|error| Error::new(Code::Internal, format!("cannot take SIGHUP: {error}")))?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            telemetry.reopen_audit_log();
        }
    });
    Ok(())
}

#[cfg(not(unix))]
fn reopen_on_hangup(_: Telemetry) -> Result<()> {
    Ok(())
}
