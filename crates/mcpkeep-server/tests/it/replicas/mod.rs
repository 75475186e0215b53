//! Several endpoints on one store, with a host whose requests go to any of them.

mod retries;
mod sessions;
mod tasks;

use crate::host::Host;
use crate::world::World;

impl Host {
    /// Sends its next requests to this replica.
    fn turn_to(&mut self, replica: &World) -> &mut Self {
        self.client = self.client.at(replica.client.address);
        self
    }
}
