//! What a host changes after its handshake: its log level, its subscriptions, its tasks, and
//! ending the session.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    /// Rises with each change, since two changes can reach a replica in either order.
    #[serde(rename = "edition")]
    pub version: u64,
    pub log_level: Option<String>,
    pub subscriptions: BTreeSet<String>,
    /// The ids of its latest tasks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<String>,
    pub is_deleted: bool,
}

impl Settings {
    pub fn read(retained: Option<&str>) -> Self {
        let read = retained.and_then(|retained| serde_json::from_str(retained).ok());
        read.unwrap_or_default()
    }

    pub fn edited(&self, edit: impl Fn(&mut Self)) -> Self {
        let mut edited = self.clone();
        if !self.is_deleted {
            edit(&mut edited);
        }
        edited.version += u64::from(edited != *self);
        edited
    }
}
