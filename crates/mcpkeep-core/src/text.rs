//! Making outside text safe to show.

use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup};
use icu_properties::{CodePointMapData, CodePointSetData};
use url::Url;

pub use crate::redact::{redact, spellings};
use crate::sensitive;

const HIDDEN: &str = "***";

/// One line of at most `max_chars` characters, with nothing that a terminal would act on.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let words = text
        .split_whitespace()
        .flat_map(|word| " ".chars().chain(word.chars()));
    let mut chars = words.skip(1).map(sanitize);
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// The text with its lines and tabs, and nothing else that a terminal would act on.
pub fn printable(text: &str) -> String {
    let keep_layout = |c| if "\n\t".contains(c) { c } else { sanitize(c) };
    let text = text.replace("\r\n", "\n");
    text.chars().map(keep_layout).collect()
}

/// Escapes each character that a model reads but a person does not see.
pub fn visible(text: &str) -> String {
    let spell = |c: char| match is_invisible(c) {
        true => c.escape_unicode().to_string(),
        false => c.to_string(),
    };
    text.chars().map(spell).collect()
}

/// The Connect page has the same rule, in `text.js`. Unicode's category Other holds the
/// control, format, private-use and unassigned characters.
fn is_invisible(c: char) -> bool {
    /// Symbols that are drawn as nothing.
    const BLANKS: &str = "\u{2800}\u{1d159}";
    let category = CodePointMapData::<GeneralCategory>::new().get(c);
    CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
        || BLANKS.contains(c)
        || GeneralCategoryGroup::Other.contains(category)
        || GeneralCategoryGroup::Separator.contains(category) && c != ' '
}

fn sanitize(c: char) -> char {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if c.is_control() || reorders_text {
        char::REPLACEMENT_CHARACTER
    } else {
        c
    }
}

/// The URL without what may be a key: its user, fragment, query values, and any part of its path
/// that is labelled as a secret or looks like one.
pub fn display_url(url: &Url) -> String {
    display_url_text(url.as_str())
}

/// As [`display_url`], for text that may be no URL, or none until its variables are resolved.
pub fn display_url_text(text: &str) -> String {
    let text = text.split('#').next().unwrap_or_default();
    let (bare, query) = text
        .split_once('?')
        .map_or((text, None), |(bare, query)| (bare, Some(query)));
    let (scheme, rest) = bare.split_at(bare.find("://").map_or(0, |at| at + 3));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let path: Vec<_> = sensitive::path_segments(path)
        .map(|(segment, is_secret)| if is_secret { HIDDEN } else { segment })
        .collect();
    let (path, query) = (path.join("/"), query.map(hidden_query).unwrap_or_default());
    excerpt(&format!("{scheme}{host}{path}{query}"), 500)
}

fn hidden_query(query: &str) -> String {
    let hide = |pair: &str| match pair.split_once('=') {
        Some((name, _)) => format!("{name}={HIDDEN}"),
        None => HIDDEN.to_owned(),
    };
    let pairs: Vec<_> = query.split('&').map(hide).collect();
    format!("?{}", pairs.join("&"))
}

/// The candidate that `typed` was most likely meant to be, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = excerpt(typed, 128).to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = excerpt(candidate, 128).to_lowercase();
        let part = typed.len() >= 3 && (candidate.contains(&typed) || typed.contains(&candidate));
        let spelling = strsim::normalized_damerau_levenshtein(&typed, &candidate);
        if part { 0.5 + spelling / 2.0 } else { spelling }
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_one_bounded_line_without_escapes() {
        assert_eq!(
            excerpt(" a\n\tb \x1b[2J\u{202e}", 20),
            "a b \u{fffd}[2J\u{fffd}"
        );
        assert_eq!(excerpt("éééééé", 4), "ééé…");
        assert_eq!(excerpt("éééé", 4), "éééé");
    }

    #[test]
    fn printable_text_keeps_its_layout() {
        assert_eq!(printable("a\r\n\tb\rc\x07"), "a\n\tb\u{fffd}c\u{fffd}");
    }

    #[test]
    fn a_displayed_url_has_no_credentials() {
        let url = Url::parse("https://me:pw@host/mcp?key=abc&xyz#f").unwrap();
        assert_eq!(display_url(&url), "https://host/mcp?key=***&***");
        let url = Url::parse("https://host/api/mcp/s/hunter-two/mcp").unwrap();
        assert_eq!(display_url(&url), "https://host/api/mcp/s/***/mcp");
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        let names = ["linear", "notion", "create_issue"];
        assert_eq!(nearest("lienar", names), Some("linear"));
        assert_eq!(nearest("issue", names), Some("create_issue"));
        assert_eq!(nearest("github", names), None);
    }
}
