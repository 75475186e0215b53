//! `mcpkeep broker`

use mcpkeep::{Code, Error, Result};

/// Own a shared server's child. Other mcpkeep processes start this as they need it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcpkeep broker 0123abcd")]
pub struct Args {
    /// The name of its socket
    socket: String,
}

pub async fn run(args: Args) -> Result<()> {
    let served = mcpkeep::system::run_broker(&args.socket).await;
    served.map_err(|error| Error::new(Code::Internal, format!("cannot listen: {error}")))
}
