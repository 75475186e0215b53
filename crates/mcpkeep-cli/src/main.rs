//! The `mcpkeep` command: arguments in, text or JSON out.
//!
//! It knows only the library and the server. Each file in [`commands`] is one command, which gets its
//! manager and its output from a [`Context`] and returns an [`Exit`].

mod arguments;
mod browser;
mod catalog_args;
mod commands;
mod completion;
mod context;
mod exit;
mod host_streams;
mod hosts;
mod input;
mod logging;
mod options;
mod output;
mod schema;
mod service_options;
mod sign_in;
mod signals;
mod spec;
mod telemetry_args;
mod tenancy_args;
mod usage;
mod values;

use std::process::ExitCode;

use mcpkeep::{Code, Error, Result};
use tokio::runtime::{Builder, Runtime};

use crate::context::Context;
use crate::exit::Exit;
use crate::output::Output;
use crate::signals::Signals;
use crate::usage::Cli;

fn main() -> ExitCode {
    let cli = match usage::parse() {
        Ok(cli) => cli,
        Err(exit) => return exit.into(),
    };
    let output = Output::new(cli.options.json);
    let is_service = matches!(
        cli.command,
        commands::Command::Serve(_) | commands::Command::Stdio(_)
    );
    logging::start(cli.options.log_format, is_service, &output);
    let exit = start(cli, &output).unwrap_or_else(|error| output.fail(&error));
    output.finish(exit).into()
}

fn start(cli: Cli, output: &Output) -> Result<Exit> {
    let cannot_start = |error| Error::new(Code::Internal, format!("cannot start: {error}"));
    let runtime = runtime(&cli.command).map_err(cannot_start)?;
    let exit = runtime.block_on(async {
        let signals = Signals::listen().map_err(cannot_start)?;
        let context = Context::new(cli.options, output.clone(), signals);
        Ok(run(cli.command, &context).await)
    });
    // A thread may still be reading standard input, and nothing can interrupt that.
    runtime.shutdown_background();
    exit
}

/// Passing work between threads costs more than relaying a call, so a service has few.
fn runtime(command: &commands::Command) -> std::io::Result<Runtime> {
    let threads = match command {
        commands::Command::Stdio(_) => 1,
        commands::Command::Serve(args) => args.threads(),
        // These may wait for a person, and meanwhile leases have to be renewed.
        _ => return Runtime::new(),
    };
    match threads {
        1 => Builder::new_current_thread().enable_all().build(),
        _ => Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build(),
    }
}

async fn run(command: commands::Command, context: &Context) -> Exit {
    let output = &context.output;
    let exit = tokio::select! {
        biased;
        outcome = Box::pin(command.run(context)) => outcome.unwrap_or_else(|error| output.fail(&error)),
        signal = context.signals.unclaimed() => {
            output.stopped(signal, &Error::new(Code::Closed, "interrupted"))
        }
    };
    tokio::select! {
        () = context.shutdown() => {}
        _ = context.signals.second() => {}
    }
    exit
}
