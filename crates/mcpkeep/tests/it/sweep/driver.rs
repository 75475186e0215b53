//! Choosing the cases: every write, until a fault finds no write left to strike.

use std::any::type_name;
use std::iter::{empty, once};

use super::case::{self, Operation, Outcome};
use super::disk::Disk;
use super::fault::{CRASHES, ERRORS, Fault, Kind};

#[derive(Debug, Default)]
struct Tally {
    cases: usize,
    faults: usize,
    deaths_in_window: usize,
}

/// Says which case it was, if that case panics.
struct Naming(String);

impl Drop for Naming {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in the case of {}", self.0);
        }
    }
}

impl Tally {
    fn run<O: Operation>(
        &mut self,
        disk: &Disk,
        first: Fault,
        (later, described): (impl Iterator<Item = Fault>, &str),
    ) -> Outcome {
        let _naming = Naming(format!("{}: {first:?}{described}", name_of::<O>()));
        let outcome = case::run::<O>(disk, first, later);
        self.cases += usize::from(outcome.struck > 0);
        self.faults += outcome.struck;
        self.deaths_in_window += usize::from(outcome.died_in_window);
        outcome
    }

    /// One fault in each case. Gives the outcome of each that struck.
    fn singly<O: Operation>(&mut self, disk: &Disk, kinds: &[Kind]) -> Vec<(Fault, Outcome)> {
        let run = |fault| (fault, self.run::<O>(disk, fault, (empty(), "")));
        let has_struck = |(_, outcome): &(_, Outcome)| outcome.struck > 0;
        let struck = Vec::from_iter(Fault::each(kinds).map(run).take_while(has_struck));
        assert!(!struck.is_empty(), "the operation wrote nothing");
        struck
    }
}

pub fn sweep<O: Operation>(disk: Disk) {
    let mut tally = Tally::default();
    tally.singly::<O>(&disk, &ERRORS);
    let crashes = tally.singly::<O>(&disk, &CRASHES);
    assert_eq!(tally.deaths_in_window > 0, O::HAS_WINDOW);

    let in_pairs = std::env::var("MCPKEEP_SWEEP").is_ok_and(|depth| depth == "pairs");
    // A crash after one write leaves the same store as a crash before the next.
    let firsts = crashes.iter().map(|&(fault, _)| fault);
    for first in firsts.filter(|fault| in_pairs || fault.kind == Kind::CrashBefore) {
        // Each process gets further than the last before it dies.
        let chain = (0..).map(|at| Fault {
            kind: CRASHES[(at + first.at) % CRASHES.len()],
            at,
        });
        let chain = (chain, ", then a chain of crashes");
        tally.run::<O>(&disk, first, chain);
        for second in Fault::each(&CRASHES).take_while(|_| in_pairs) {
            let described = format!(", then {second:?}");
            if tally
                .run::<O>(&disk, first, (once(second), &described))
                .struck
                < 2
            {
                break;
            }
        }
    }
    let writes = crashes.len() / CRASHES.len();
    println!("{}: {writes} writes, {tally:?}", name_of::<O>());
}

pub fn sweep_full_disk<O: Operation>(disk: &Disk) {
    let mut tally = Tally::default();
    let cases = tally.singly::<O>(disk, &[Kind::DiskFills]);
    let failures: usize = cases.iter().map(|(_, case)| case.store_failures).sum();
    assert!(failures > 0, "the disk was never too full for a write");
    println!("{}: {failures} failed calls, {tally:?}", name_of::<O>());
}

fn name_of<O>() -> &'static str {
    type_name::<O>().rsplit("::").next().unwrap_or_default()
}
