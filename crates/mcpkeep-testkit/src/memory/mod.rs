//! In-memory versions of what mcpkeep takes by injection.
//!
//! Start with [`MemoryStore`], [`MemoryNetwork`] and [`TestClock`].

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
