//! A small general thesaurus.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::words::stem;

static BY_STEM: LazyLock<HashMap<String, Vec<String>>> = LazyLock::new(|| {
    let mut by_stem: HashMap<String, Vec<String>> = HashMap::new();
    let lines = include_str!("../../data/synonyms.txt").lines();
    for line in lines.filter(|line| !line.starts_with('#')) {
        let group: Vec<String> = line.split_whitespace().map(stem).collect();
        for member in &group {
            let others = group.iter().filter(|other| *other != member).cloned();
            by_stem.entry(member.clone()).or_default().extend(others);
        }
    }
    by_stem
});

/// The stems of the words that can stand for this stem.
pub(super) fn synonyms(stem: &str) -> &'static [String] {
    BY_STEM.get(stem).map_or(&[], Vec::as_slice)
}
