//! Kinds of record that are handled by name, without their rows' types.
//!
//! The rows of the HTTP service are defined in its crate. Any process on a store deletes them when
//! they expire or their tenant is removed, and a rekey rewrites them.

use mcpkeep_core::digest;

/// An API key or a page login. Its key names no tenant, so it carries a [`tenant_tag`].
pub const API_KEY: &str = "api-key";
/// A one-time ticket, with a [`tenant_tag`].
pub const TICKET: &str = "ticket";
/// A value that a service's processes share.
pub const SETTING: &str = "setting";
/// A webhook, and how far its deliveries have come.
pub const WEBHOOK: &str = "webhook";
/// A message between replicas.
pub const MESSAGE: &str = "mail";

/// What a rekey rewrites, after which no earlier data key opens it. `usage` follows `server`, since
/// a server that was written later counts as use of its agent. `sealed` has no rows: it stands for
/// the values that clients hold for us.
///
/// Events, notices and messages are left out, since their versions are their ids and their order.
/// They keep their data key until they expire.
pub(crate) const REKEYED: &[&str] = &[
    "grant",
    "account",
    API_KEY,
    "server",
    "agent",
    "usage",
    "tenant",
    "tenant-settings",
    WEBHOOK,
    TICKET,
    "log-mark",
    "server-log",
    "approval",
    "calls",
    SETTING,
    "callback-port",
    "list",
    "catalog_entry",
    "catalog_sync",
    "published-entry",
    "sealed",
];

/// Marks a record whose key names no tenant, such as an [`API_KEY`], as this tenant's.
pub fn tenant_tag(tenant: &str) -> String {
    format!("tenant:{}", digest([tenant]))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;
    use std::path::Path;

    use super::REKEYED;

    fn kinds_declared_in(path: &Path) -> BTreeSet<String> {
        if let Ok(entries) = fs::read_dir(path) {
            return (entries.flat_map(|entry| kinds_declared_in(&entry.unwrap().path()))).collect();
        }
        let source = fs::read_to_string(path).unwrap();
        let kind = |line: &str| {
            let rest = line.split_once("const KIND: &'static str = \"")?.1;
            Some(rest.strip_suffix("\";")?.to_owned())
        };
        source.lines().filter_map(kind).collect()
    }

    /// A store cannot list its kinds, and a rekey would leave a forgotten one under the old key.
    #[test]
    fn a_rekey_rewrites_every_kind_but_the_logs() {
        let mut left = kinds_declared_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
        left.retain(|kind| !REKEYED.contains(&kind.as_str()));
        assert_eq!(Vec::from_iter(left), ["event", "notice"]);
    }
}
