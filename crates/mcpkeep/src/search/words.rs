//! Cutting prose and identifiers into words.

use rust_stemmers::{Algorithm, Stemmer};

/// Anything longer is a hash or an encoded blob.
const MAX_WORD_BYTES: usize = 48;

/// Calls `each` with every word, in lowercase. `GitHub` gives `git`, `hub` and `github`.
pub(super) fn for_each_word(text: &str, mut each: impl FnMut(&str)) {
    let mut lowered = String::new();
    let mut emit = |word: &str| {
        if word.len() <= MAX_WORD_BYTES {
            lowered.clear();
            lowered.extend(word.chars().flat_map(char::to_lowercase));
            each(&lowered);
        }
    };
    let runs = text.split(|c: char| !c.is_alphanumeric());
    for run in runs.filter(|run| !run.is_empty()) {
        let mut start = 0;
        for cut in cuts(run) {
            emit(&run[start..cut]);
            start = cut;
        }
        emit(&run[start..]);
        if start > 0 {
            emit(run);
        }
    }
}

/// Where a new word starts inside a run of letters and digits.
fn cuts(run: &str) -> impl Iterator<Item = usize> {
    let pairs = run.chars().zip(run.char_indices().skip(1));
    pairs.filter_map(move |(before, (at, here))| {
        let ends_acronym = || {
            let rest = &run[at + here.len_utf8()..];
            // The `s` of `URLs` is no new word.
            rest.starts_with(char::is_lowercase) && rest != "s"
        };
        let camel = here.is_uppercase() && (!before.is_uppercase() || ends_acronym());
        (camel || stands_alone(before) || stands_alone(here)).then_some(at)
    })
}

/// Chinese and Japanese put no spaces between words.
fn stands_alone(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

pub(super) fn stem(word: &str) -> String {
    let has_vowel = word.contains(['a', 'e', 'i', 'o', 'u', 'y']);
    match word.strip_suffix('s') {
        // The stemmer would make one thing of a manual and a file.
        _ if matches!(word, "docs" | "documentation") => "docs".to_owned(),
        // It leaves the plural on an abbreviation such as `PRs`.
        Some(singular) if !has_vowel && singular.len() > 1 => singular.to_owned(),
        _ => Stemmer::create(Algorithm::English).stem(word).into_owned(),
    }
}

/// Whether the word only holds an English sentence together.
pub(super) fn is_filler(word: &str) -> bool {
    const FILLERS: &str = "a about am an and any are as at be been but by can could d did do does \
        for from had has have how i if in into is it its just let ll m me my need of on or our \
        please re s should so some t that the their them then there these they this those to us \
        ve want was we were what when where which who why will with would you your";
    FILLERS.split(' ').any(|filler| filler == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> String {
        let mut words = Vec::new();
        for_each_word(text, |word| words.push(word.to_owned()));
        words.join(" ")
    }

    #[test]
    fn identifiers_are_split_in_every_style() {
        assert_eq!(words("list_open-issues.v2"), "list open issues v2");
        assert_eq!(words("getHTTPStatus"), "get http status gethttpstatus");
        assert_eq!(words("URLs, k8s"), "urls k8s");
    }

    #[test]
    fn other_scripts_are_words_too() {
        assert_eq!(words("Größe ÄNDERN"), "größe ändern");
        assert_eq!(words("天气"), "天 气 天气");
    }
}
