#![no_main]

use mcpkeep_oracles::SECRETS;

libfuzzer_sys::fuzz_target!(
    init: SECRETS.seed(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/secrets").as_ref()),
    |bytes: &[u8]| SECRETS.check(bytes)
);
