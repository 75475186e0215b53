#![no_main]

use mcpkeep_oracles::CLI;

libfuzzer_sys::fuzz_target!(
    init: CLI.seed(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/cli").as_ref()),
    |bytes: &[u8]| CLI.check(bytes)
);
