//! Which server's result named a resource that no server lists.

use std::collections::HashMap;
use std::mem;

use mcpkeep::ServerName;
use parking_lot::Mutex;

const GENERATION: usize = 32_768;

/// An approximate LRU cache of two generations. A lookup moves its entry to the newer one.
#[derive(Default)]
pub(crate) struct Mentions(Mutex<[HashMap<u128, ServerName>; 2]>);

impl Mentions {
    pub(super) fn add(&self, key: u128, server: &ServerName) {
        let [current, previous] = &mut *self.0.lock();
        if current.len() >= GENERATION {
            *previous = mem::take(current);
        }
        current.insert(key, server.clone());
    }

    pub(super) fn get(&self, key: u128) -> Option<ServerName> {
        let find = |generation: &HashMap<_, ServerName>| generation.get(&key).cloned();
        let known = self.0.lock().iter().find_map(find);
        known.inspect(|server| self.add(key, server))
    }
}
