//! How the machines tell the simulation what happened during a step.

use std::sync::Arc;

use mcpkeep::Result;
use mcpkeep::store::Batch;
use parking_lot::Mutex;

use crate::cast::Slot;
use crate::errand::Answer;

/// One life of a replica. A restart makes a new one.
pub type Pid = usize;

pub enum Fact {
    Committed(Pid, Batch),
    Leased(Pid, String),
    /// The errand with this number has returned.
    Returned(usize, Box<Result<Answer>>),
    /// A browser has answered this link, and was sent back to this callback.
    Redirected(String, String),
    /// The process opened the issuer's connection with this number.
    Dialled(Pid, usize),
    /// A refresh token or a code came to the issuer, over this connection.
    Presented(usize, String),
    /// A fault struck the request that brought this refresh token or code.
    Spoiled(String),
    Visited(Visit),
    /// A server began the call with this number.
    Ran(usize),
    /// A person allows this write, under this request's id.
    Allowing(String, String),
    /// A server began this write.
    Wrote(String),
}

/// A request to an MCP server.
pub struct Visit {
    pub pid: Pid,
    pub slot: Slot,
    pub server: &'static str,
    pub token: Option<String>,
    /// It asked for the tools, with whatever the server demands for that.
    pub may_list: bool,
    /// It ends an MCP session.
    pub is_parting: bool,
}

#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Vec<Fact>>>);

impl Journal {
    pub fn record(&self, fact: Fact) {
        self.0.lock().push(fact);
    }

    pub fn take(&self) -> Vec<Fact> {
        std::mem::take(&mut self.0.lock())
    }
}
