//! Making outside text safe to show.

use url::Url;

const REDACTED: &str = "[redacted]";
/// Shorter values, such as `1` or `true`, are no secrets, and hiding them would garble messages.
const SHORTEST_SECRET: usize = 6;

/// One line of at most `max_chars` characters, with nothing that a terminal would act on.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let words = text
        .split_whitespace()
        .flat_map(|word| " ".chars().chain(word.chars()));
    let mut chars = words.skip(1).map(defuse);
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// The text with its lines and tabs, and nothing else that a terminal would act on.
pub fn printable(text: &str) -> String {
    let keep_layout = |c| {
        if matches!(c, '\n' | '\t') {
            c
        } else {
            defuse(c)
        }
    };
    text.replace("\r\n", "\n")
        .chars()
        .map(keep_layout)
        .collect()
}

fn defuse(c: char) -> char {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if c.is_control() || reorders_text {
        char::REPLACEMENT_CHARACTER
    } else {
        c
    }
}

/// Hides every secret that a server echoed. Do this before cutting the text short, which could
/// leave half of one.
pub fn redact<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    // All are found before any is replaced, since one secret may overlap another.
    let mut places: Vec<_> = secrets
        .into_iter()
        .filter(|secret| secret.len() >= SHORTEST_SECRET)
        .flat_map(|secret| text.match_indices(secret))
        .map(|(start, secret)| (start, start + secret.len()))
        .collect();
    places.sort_unstable();
    let (mut shown, mut done) = (String::new(), 0);
    for (start, end) in places {
        if start >= done {
            shown.extend([&text[done..start], REDACTED]);
        }
        done = done.max(end);
    }
    shown + &text[done..]
}

/// The URL without its user, fragment or query values, where people put API keys.
pub fn display_url(url: &Url) -> String {
    let mut bare = url.clone();
    bare.set_query(None);
    bare.set_fragment(None);
    // These fail only for URLs that cannot have a user in the first place.
    let _ = bare.set_username("");
    let _ = bare.set_password(None);
    excerpt(&format!("{bare}{}", hidden_query(url.query())), 500)
}

/// As [`display_url`], for text that may be no URL until its variables are resolved.
pub(crate) fn display_unresolved_url(text: &str) -> String {
    let text = text.split('#').next().unwrap_or_default();
    let (bare, query) = text
        .split_once('?')
        .map_or((text, None), |(bare, query)| (bare, Some(query)));
    let (scheme, rest) = bare.split_at(bare.find("://").map_or(0, |at| at + 3));
    let authority = rest.split('/').next().unwrap_or_default();
    let rest = &rest[authority.rfind('@').map_or(0, |at| at + 1)..];
    excerpt(&format!("{scheme}{rest}{}", hidden_query(query)), 500)
}

fn hidden_query(query: Option<&str>) -> String {
    let Some(query) = query else {
        return String::new();
    };
    let hide = |pair: &str| match pair.split_once('=') {
        Some((name, _)) => format!("{name}=***"),
        None => "***".to_owned(),
    };
    format!(
        "?{}",
        query.split('&').map(hide).collect::<Vec<_>>().join("&")
    )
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
    fn a_secret_inside_another_is_hidden_whole() {
        assert_eq!(
            redact("1 abcdefgh", ["abcdef", "abcdefgh", "1"]),
            "1 [redacted]"
        );
    }

    #[test]
    fn a_displayed_url_has_no_credentials() {
        let url = Url::parse("https://me:pw@host/mcp?key=abc&xyz#f").unwrap();
        assert_eq!(display_url(&url), "https://host/mcp?key=***&***");
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        let names = ["linear", "notion", "create_issue"];
        assert_eq!(nearest("lienar", names), Some("linear"));
        assert_eq!(nearest("issue", names), Some("create_issue"));
        assert_eq!(nearest("github", names), None);
    }
}
