//! The tenants, agents and servers of a run.

use std::fmt;

use mcpkeep::{Agent, Manager};

pub const OWNERS: [Owner; 3] = [
    Owner::new("alice", "chat"),
    Owner::new("alice", "batch"),
    Owner::new("bob", "chat"),
];

/// More tenants than a replica refreshes at once at one provider.
pub fn crowd() -> impl Iterator<Item = Owner> {
    const LETTERS: &str = "abcdefghijklmnopqrst";
    (0..LETTERS.len()).map(|place| Owner::new(&LETTERS[place..=place], "chat"))
}

/// Needs no sign-in.
pub const OPEN: &str = "open";
/// Stateless, and needs a token for everything.
pub const MAIL: &str = "mail";
/// Has a handshake, and needs a token for everything.
pub const DOCS: &str = "docs";
/// Lists its tools to anyone, and needs a token for a call.
pub const WIKI: &str = "wiki";
/// A child process.
pub const LOCAL: &str = "local";
pub const SERVERS: [&str; 5] = [OPEN, MAIL, DOCS, WIKI, LOCAL];

/// An agent of a tenant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub tenant: &'static str,
    pub agent: &'static str,
}

impl Owner {
    const fn new(tenant: &'static str, agent: &'static str) -> Self {
        Self { tenant, agent }
    }

    pub fn slot(self, server: &'static str) -> Slot {
        let owner = self;
        Slot { owner, server }
    }

    pub fn agent_in(self, manager: &Manager) -> Agent {
        let tenant = manager.tenant(self.tenant).unwrap();
        tenant.agent(self.agent).unwrap()
    }
}

/// A place for one server in one agent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub owner: Owner,
    pub server: &'static str,
}

impl Slot {
    pub fn named(tenant: &str, agent: &str, server: &str) -> Self {
        let mut owners = OWNERS.into_iter().chain(crowd());
        let owner = owners.find(|owner| owner.tenant == tenant && owner.agent == agent);
        let server = SERVERS.into_iter().find(|known| *known == server);
        owner.expect("an agent").slot(server.expect("a server"))
    }

    /// The reverse of `Debug`.
    pub fn parse(text: &str) -> Self {
        let parts: Vec<_> = text.split('/').collect();
        Self::named(parts[0], parts[1], parts[2])
    }

    pub fn lists_only_when_signed_in(self) -> bool {
        [MAIL, DOCS].contains(&self.server)
    }
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.tenant, self.agent)
    }
}

impl fmt::Debug for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}/{}", self.owner, self.server)
    }
}
