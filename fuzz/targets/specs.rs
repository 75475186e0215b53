#![no_main]

use mcpkeep_oracles::SPECS;

libfuzzer_sys::fuzz_target!(
    init: SPECS.seed(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/specs").as_ref()),
    |bytes: &[u8]| SPECS.check(bytes)
);
