//! Three real managers on one store, on virtual time, with every choice drawn from one seed.
//!
//! Each replica has a runtime of its own, which runs only when the simulation says so, and each of
//! its store calls waits for the simulation too. So it can die or stand still between any two calls.
//! Read `simulation.rs` first, then `users.rs`, `faults.rs` and `checks/`.
//!
//! `MCPKEEP_SEED=7` replays one seed and prints its trace. `MCPKEEP_MINUTES=20` runs seeds for that
//! long, from `MCPKEEP_SEED` if it is set.

#![allow(
    clippy::expect_used,
    clippy::unwrap_used,
    clippy::panic,
    reason = "a panic is how a broken guarantee is reported"
)]

mod campaign;
mod cast;
mod checks;
mod clock;
mod convergence;
mod dice;
mod entropy;
mod errand;
mod faults;
mod journal;
mod machine;
mod outside;
mod replica;
mod simulation;
mod storage;
mod stored;
mod storm;
mod trace;
mod users;

use std::time::{Duration, Instant};

const USUAL_SEEDS: u64 = 6;
/// Any change to the library changes what a seed exercises, so a few more may be needed.
const MAX_SEEDS: u64 = 40;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(
        text.parse()
            .unwrap_or_else(|_| panic!("{name} is a number")),
    )
}

#[test]
fn the_guarantees_hold_under_faults() {
    match (setting("MCPKEEP_SEED"), setting("MCPKEEP_MINUTES")) {
        (None, None) => campaign::run(0..MAX_SEEDS, USUAL_SEEDS),
        (Some(seed), None) => println!("{}", campaign::trace_of(seed)),
        (first, Some(minutes)) => {
            let end = Instant::now() + Duration::from_secs(minutes * 60);
            let seeds = (first.unwrap_or(0)..).take_while(|_| Instant::now() < end);
            campaign::run(seeds, u64::MAX);
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "see entropy.rs")]
fn one_seed_gives_the_same_trace_twice() {
    // Only a crowd shows the order in which a map is walked.
    for seed in [1, simulation::FIRST_CROWD] {
        let [first, again] = [seed, seed].map(campaign::trace_of);
        for (first, again) in first.lines().zip(again.lines()) {
            assert_eq!(first, again);
        }
        assert_eq!(first.len(), again.len());
    }
}

#[test]
#[ignore = "the other tests run this, in a process for each seed"]
fn one_run() {
    if let Some(seed) = setting(campaign::RUN_VARIABLE) {
        campaign::run_here(seed);
    }
}
