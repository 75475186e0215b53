#![no_main]

use mcpkeep_oracles::STREAMS;

libfuzzer_sys::fuzz_target!(
    init: STREAMS.seed(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/streams").as_ref()),
    |bytes: &[u8]| STREAMS.check(bytes)
);
