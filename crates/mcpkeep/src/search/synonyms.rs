//! A small general thesaurus.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::words::stem;

static BY_STEM: LazyLock<HashMap<String, Vec<String>>> = LazyLock::new(|| {
    let mut by_stem: HashMap<String, Vec<String>> = HashMap::new();
    for line in lines().filter(|line| !line.contains('=')) {
        let group: Vec<String> = line.split_whitespace().map(stem).collect();
        for member in &group {
            let others = group.iter().filter(|other| *other != member).cloned();
            by_stem.entry(member.clone()).or_default().extend(others);
        }
    }
    by_stem
});

fn lines() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("../../data/synonyms.txt").lines();
    lines.filter(|line| !line.starts_with('#'))
}

/// If the words begin with an idiom or an abbreviation, how many it spans, and what it means.
pub(super) fn idiom<'a>(
    words: impl Iterator<Item = &'a str> + Clone,
) -> Option<(usize, &'static str)> {
    let mut rules = lines().filter_map(|line| line.split_once(" = "));
    rules.find_map(|(phrase, meaning)| {
        let length = phrase.split(' ').count();
        let begins = words.clone().take(length).eq(phrase.split(' '));
        begins.then_some((length, meaning))
    })
}

/// The stems of the words that can stand for this stem.
pub(super) fn synonyms(stem: &str) -> &'static [String] {
    BY_STEM.get(stem).map_or(&[], Vec::as_slice)
}

/// What people call a file whose name ends like this.
pub(super) fn kind_of_file(extension: &str) -> Option<&'static str> {
    Some(match extension.to_ascii_lowercase().as_str() {
        "txt" | "md" | "log" | "json" | "yaml" | "yml" | "toml" | "xml" | "ini" | "csv"
        | "html" | "css" | "py" | "rs" | "ts" | "go" | "java" | "sh" | "pdf" | "zip" => "file",
        "png" | "jpg" | "jpeg" | "gif" | "svg" | "webp" => "image file",
        "mp3" | "wav" | "flac" => "audio file",
        "mp4" | "mov" | "mkv" => "video file",
        "doc" | "docx" => "word document",
        "xls" | "xlsx" => "excel workbook",
        "ppt" | "pptx" => "powerpoint presentation",
        _ => return None,
    })
}
