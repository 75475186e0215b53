//! Running seeds, each in a process of its own, and adding up what they exercised.

use std::process::{self, Command};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, panic, thread};

use crate::simulation::Simulation;
use crate::trace::{self, Tally};
use crate::{entropy, faults, users};

pub const RUN_VARIABLE: &str = "MCPKEEP_ONE_RUN";
/// Real time, for a task that never yields or a lock that is never released.
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_FAILURES: usize = 5;
const LINES_SHOWN: usize = 12;

/// Beside every kind of fault and deed, seeds prove little unless all of these came about.
const ESSENTIALS: [&str; 13] = [
    "approved writes run",
    "calls answered",
    "calls of unknown outcome",
    "callbacks refused",
    "dead ends tried",
    "grants ended by the issuer",
    "outages in a storm",
    "refreshes",
    "revocations",
    "runs with a crowd",
    "sign-ins finished",
    "store calls failed",
    "views compared with the store",
];

/// Stops early once `enough` seeds have run, if they have exercised everything.
pub fn run(seeds: impl Iterator<Item = u64>, enough: u64) {
    let (mut total, mut failures) = (Tally::default(), Vec::new());
    for (count, seed) in (1..).zip(seeds) {
        match run_apart(seed) {
            Ok(trace) => total.absorb(Tally::read(&trace)),
            Err(trace) => failures.push(complaint(seed, &trace, LINES_SHOWN)),
        }
        if failures.len() == MAX_FAILURES || count >= enough && untried(&total).is_empty() {
            break;
        }
    }
    println!("{total}");
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    let untried = untried(&total);
    assert!(untried.is_empty(), "no seed exercised {untried:?}");
}

fn untried(total: &Tally) -> Vec<String> {
    let kinds = faults::names().chain(users::names());
    let all = kinds.chain(ESSENTIALS.map(str::to_owned));
    all.filter(|what| !total.has(what)).collect()
}

pub fn trace_of(seed: u64) -> String {
    run_apart(seed).unwrap_or_else(|trace| panic!("{}", complaint(seed, &trace, usize::MAX)))
}

fn complaint(seed: u64, trace: &str, most_lines: usize) -> String {
    let lines: Vec<_> = trace.lines().collect();
    let last = lines[lines.len().saturating_sub(most_lines)..].join("\n");
    format!(
        "{last}\nreplay: MCPKEEP_SEED={seed} cargo test -p mcpkeep --test simulation guarantees"
    )
}

/// tokio seeds each runtime from a counter that the whole process shares, so only a new process
/// repeats a run.
fn run_apart(seed: u64) -> Result<String, String> {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "one_run", "--ignored", "--nocapture"]);
    let output = command.env(RUN_VARIABLE, seed.to_string()).output();
    let output = output.unwrap();
    let trace = String::from_utf8_lossy(&output.stderr).into_owned();
    match output.status.success() {
        true => Ok(trace),
        false => Err(trace),
    }
}

pub fn run_here(seed: u64) {
    // tokio would swallow a task's panic.
    panic::set_hook(Box::new(|panic| {
        eprintln!("{}{panic}", trace::so_far());
        process::exit(1);
    }));
    entropy::fix(seed);
    let (done, tally) = mpsc::channel();
    // A new thread draws its hash keys anew.
    let thread = thread::Builder::new().stack_size(16 << 20);
    (thread.spawn(move || done.send(Simulation::new(seed).run()))).unwrap();
    let tally = tally.recv_timeout(TIMEOUT).expect("the run hangs");
    eprintln!("{}{}", trace::so_far(), tally.line());
}
