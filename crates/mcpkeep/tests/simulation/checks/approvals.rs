//! One approval, one run.

use std::collections::{BTreeMap, BTreeSet};

/// By the text in a write's arguments, which names its server and is used again and again.
#[derive(Default)]
pub struct Approvals {
    allowed: BTreeMap<String, BTreeSet<String>>,
    runs: BTreeMap<String, usize>,
}

impl Approvals {
    /// A person is about to allow the request with this id. Whether that gets stored is left open.
    pub fn note_allowed(&mut self, write: String, id: String) {
        self.allowed.entry(write).or_default().insert(id);
    }

    pub fn check_run(&mut self, write: String) {
        let allowed = self.allowed.get(&write).map_or(0, BTreeSet::len);
        let runs = self.runs.entry(write.clone()).or_default();
        *runs += 1;
        assert!(
            *runs <= allowed,
            "one approval, one run: {write} ran {runs} times on {allowed}"
        );
    }
}
