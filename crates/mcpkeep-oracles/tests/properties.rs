//! Each oracle on its samples, and on seeded mutations of them.

use std::cell::Cell;

use mcpkeep_oracles::{CLI, JSON, OAUTH, Oracle, SECRETS, SERVICE, SPECS, STREAMS, Target};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// What means something to one parser or another.
const TOKENS: &[&str] = &[
    "", " ", "\n", "\r\n", "\r", "\t", "\0", "\u{1b}", "\"", "'", "\\", "{", "}", "[", "]", ",",
    ":", "=", "&", "?", "#", "@", "/", "//", "/*", "${", "%", "-", "_", ".", "0", "1e999", "a",
    "A", "é", "😀", "\u{feff}", "\u{202e}", "\\u0061", "\\ud83d", "null", "{}", "[]",
];

fn mutations(samples: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let piece = (select(samples.clone()), any::<Index>(), 1..24usize);
    let inserted = prop_oneof![
        4 => select(TOKENS).prop_map(|token| token.as_bytes().to_vec()),
        2 => piece.prop_map(|(sample, at, length)| {
            sample.iter().skip(at.index(sample.len() + 1)).take(length).copied().collect()
        }),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
    ];
    let removed = prop_oneof![2 => Just(0), 2 => Just(1), 1 => 2..12usize];
    let edit = (any::<Index>(), removed, inserted);
    (select(samples), prop::collection::vec(edit, 1..4)).prop_map(|(mut input, edits)| {
        for (at, removed, inserted) in edits {
            let start = at.index(input.len() + 1);
            input.splice(start..input.len().min(start + removed), inserted);
        }
        input
    })
}

/// Shows the input of an oracle that panics.
struct Checking<'a>(&'a Oracle, &'a [u8]);

impl Drop for Checking<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{} failed on \"{}\"", self.0.name, self.1.escape_ascii());
        }
    }
}

fn hold(target: &Target, cases: u32) {
    for oracle in target.0 {
        let check = |input: &[u8]| {
            let _checking = Checking(oracle, input);
            oracle.check(input)
        };
        let samples = oracle.samples();
        assert!(samples.iter().filter(|sample| check(sample)).count() > 0);

        let mut runner = TestRunner::new(Config {
            cases,
            rng_seed: RngSeed::Fixed(9),
            failure_persistence: None,
            // An input is a few edits away from a sample already.
            max_shrink_iters: 0,
            ..Config::default()
        });
        let complete = Cell::new(0);
        let outcome = runner.run(&mutations(samples), |input| {
            complete.set(complete.get() + u32::from(check(&input)));
            Ok(())
        });
        assert!(outcome.is_ok(), "{} does not hold", oracle.name);
        // An oracle that passes over nearly everything proves nothing.
        let (name, complete) = (oracle.name, complete.get());
        assert!(
            complete >= cases / 50,
            "{name} judged only {complete} in full"
        );
    }
}

#[test]
fn faithful_relay_reads_json_as_serde_does() {
    hold(&JSON, 1500);
}

#[test]
fn streams_read_the_same_wherever_they_are_cut() {
    hold(&STREAMS, 1000);
}

#[test]
fn outages_lose_nothing_and_sign_in_messages_read_as_they_were_sent() {
    hold(&OAUTH, 200);
}

#[test]
fn specs_names_and_templates_follow_their_grammars() {
    hold(&SPECS, 1000);
}

#[test]
fn files_and_arguments_are_read_and_edited_without_loss() {
    hold(&CLI, 250);
}

#[test]
fn a_service_reads_its_options_and_its_callers_headers_as_they_are_meant() {
    hold(&SERVICE, 1000);
}

#[test]
fn secrets_stay_put_whatever_text_surrounds_them() {
    hold(&SECRETS, 300);
}
