#![no_main]

use mcpkeep_oracles::JSON;

libfuzzer_sys::fuzz_target!(
    init: JSON.seed(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/json").as_ref()),
    |bytes: &[u8]| JSON.check(bytes)
);
