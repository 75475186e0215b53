//! An agent's servers: adding, removing, reconciling, signing in to and watching them.
//!
//! [`Agents`] holds the agents that are in memory. Each is an [`AgentState`] with one supervisor for
//! each server, and an [`AgentHandle`] is one user's access to it. The other files are operations on
//! a handle. Those that change a server write its row through an `AgentEdit`, and its supervisor follows.

pub(crate) mod approval;
pub(crate) mod checks;
pub(crate) mod diagnosis;
pub(crate) mod edit;
pub(crate) mod following;
mod handle;
pub(crate) mod model_text;
pub(crate) mod notices;
pub(crate) mod overview;
pub(crate) mod reconcile;
mod registry;
pub(crate) mod rename;
mod server_set;
pub(crate) mod servers;
pub(crate) mod settings;
pub(crate) mod sign_in;
pub(crate) mod spec_input;
mod state;
pub(crate) mod tenants;
mod tool_index;
pub(crate) mod tools;
pub(crate) mod usage;
pub(crate) mod watch;

pub(crate) use self::handle::AgentHandle;
pub use self::handle::Author;
pub(crate) use self::registry::{Agents, Running};
pub use self::server_set::ServerSet;
pub(crate) use self::state::AgentState;
