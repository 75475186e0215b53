use std::sync::Arc;

use mcpkeep_core::Clock;
use mcpkeep_testkit::{FaultyStore, MemoryStore};

/// Wrapped, so that the contract also shows that a `FaultyStore` with no faults changes nothing.
async fn open(clock: Arc<dyn Clock>) -> (Arc<FaultyStore>, ()) {
    (FaultyStore::new(MemoryStore::new(clock)), ())
}

mcpkeep_store::contract_tests!(open);
