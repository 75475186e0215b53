//! In-memory versions of what the product has injected.

mod ambient;
mod faulty;
mod network;
mod spawner;
mod store;

pub use ambient::{SeededRandom, TestClock};
pub use faulty::{FaultyStore, StoreCall, StoreFault};
pub use network::MemoryNetwork;
pub use spawner::MemorySpawner;
pub use store::MemoryStore;
