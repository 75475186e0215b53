#![no_main]

use mcpkeep_oracles::OAUTH;

libfuzzer_sys::fuzz_target!(
    init: OAUTH.seed(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/oauth").as_ref()),
    |bytes: &[u8]| OAUTH.check(bytes)
);
