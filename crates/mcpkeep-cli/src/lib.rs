//! The `mcpkeep` command: arguments in, text or JSON out. Programs use the `mcpkeep` crate instead.
//!
//! Each command gets its manager and its output from a `Context`, and returns an `Exit`. The layers,
//! top first, each import only from those below:
//!
//! - `usage`: parsing the command line, its help and its errors
//! - `commands`: one file for each command
//! - `sign_in`: an interactive sign-in
//! - `listing`: connecting before tools, prompts or resources are listed
//! - `context`: what every command is given
//! - `hosts`: agent hosts' configuration files
//! - `args`: shared options, and parsing their values
//! - `terminal`: output, hints, prompts, signals and the browser
//! - `schema`: the types of a tool's arguments
//! - `process`: the limits and handles that this process inherits
//! - `error`: the error for bad input

#![cfg_attr(feature = "fuzzing", allow(missing_docs))]

mod args;
mod commands;
mod context;
mod error;
mod hosts;
mod listing;
mod process;
mod schema;
mod sign_in;
mod terminal;
mod usage;

/// The private parsers that the fuzz targets call.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::args::{Arguments, values};
    pub use crate::hosts::{Host, document, edit, names, places, read, references, secrets};
    pub use crate::schema::InputSchema;
}

use std::process::ExitCode;

use mcpkeep::{Code, Error, Result};
use tokio::runtime::{Builder, Runtime};

use crate::commands::{Cli, Command};
use crate::context::Context;
use crate::terminal::{Exit, Output, Signals, logging};

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    let cli = match usage::parse() {
        Ok(cli) => cli,
        Err(exit) => return exit.into(),
    };
    process::prepare();
    let output = Output::new(cli.options.json, cli.options.reader());
    let is_service = matches!(cli.command, Command::Serve(_) | Command::Stdio(_));
    logging::start(cli.options.operator.log_format, is_service, &output);
    let exit = start(cli, &output).unwrap_or_else(|error| output.fail(&error));
    output.finish(exit).into()
}

fn start(cli: Cli, output: &Output) -> Result<Exit> {
    let cannot_start = |error| Error::new(Code::Internal, format!("cannot start: {error}"));
    let runtime = runtime(&cli.command).map_err(cannot_start)?;
    let exit = runtime.block_on(async {
        let takes_hangups = matches!(&cli.command, Command::Serve(args) if args.telemetry.audits());
        let signals = Signals::listen(!takes_hangups).map_err(cannot_start)?;
        let context = Context::new(cli.options, output.clone(), signals);
        Ok(run(cli.command, &context).await)
    });
    // A thread may still be reading standard input, and nothing can interrupt that.
    runtime.shutdown_background();
    exit
}

/// Moving work between threads costs more than relaying a call, so a service uses few threads.
fn runtime(command: &Command) -> std::io::Result<Runtime> {
    let threads = match command {
        Command::Stdio(_) | Command::Broker(_) => 1,
        Command::Serve(args) => args.threads(),
        // These commands may block on a person, and leases must be renewed meanwhile.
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

async fn run(command: Command, context: &Context) -> Exit {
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
