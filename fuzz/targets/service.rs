#![no_main]

use mcpkeep_oracles::SERVICE;

libfuzzer_sys::fuzz_target!(
    init: SERVICE.seed(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/service").as_ref()),
    |bytes: &[u8]| SERVICE.check(bytes)
);
