//! From what was typed to the terms to look for.

use std::collections::HashSet;

use super::synonyms::{idiom, kind_of_file, synonyms};
use super::vocabulary::{Term, Vocabulary};
use super::words::{for_each_word, is_filler, stem};

const MAX_WORDS: usize = 32;
const SYNONYM: f32 = 0.75;
const GUESS: f32 = 0.6;
/// For what looks like an argument for the tool rather than a description of it.
const ARGUMENT: f32 = 0.3;
const IMPLIED: f32 = 0.8;

/// One word of a query.
pub(super) struct QueryWord {
    pub weight: f32,
    /// The word itself, if any document has it.
    pub term: Option<Term>,
    /// What else can satisfy it, each with the share of its score that counts.
    pub others: Vec<(Term, f32)>,
}

pub(super) fn interpret(query: &str, vocabulary: &Vocabulary) -> Vec<QueryWord> {
    let mut words = expand_idioms(&weighted_words(query));
    if !words.iter().all(|(word, _)| is_filler(word)) {
        words.retain(|(word, _)| !is_filler(word));
    }
    words.extend(implied_action(query).map(|action| (action.to_owned(), IMPLIED)));
    words.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut seen = HashSet::new();
    words.retain(|(word, _)| seen.len() < MAX_WORDS && seen.insert(stem(word)));

    let mut wanted = Vec::new();
    for (word, weight) in words {
        let stem = stem(&word);
        let term = vocabulary.term(&stem);
        let others = synonyms(&stem).iter();
        let others = others.filter_map(|other| Some((vocabulary.term(other)?, SYNONYM)));
        let mut others: Vec<_> = others.collect();
        if term.is_none() && others.is_empty() {
            others.extend(vocabulary.near(&word).map(|term| (term, GUESS)));
            let halves = vocabulary.halves(&word).into_iter().flatten();
            wanted.extend(halves.map(|half| QueryWord {
                weight: weight * GUESS,
                term: Some(half),
                others: Vec::new(),
            }));
        }
        wanted.push(QueryWord {
            weight,
            term,
            others,
        });
    }
    wanted
}

/// `notes.txt` asks for a text file, and hardly for notes. Quoted words are arguments too.
fn weighted_words(query: &str) -> Vec<(String, f32)> {
    let mut words = Vec::new();
    let mut add = |text: &str, weight| {
        for_each_word(text, |word| words.push((word.to_owned(), weight)));
    };
    let parts = query.split(['"', '“', '”']);
    for (part, weight) in parts.zip([1.0, ARGUMENT].into_iter().cycle()) {
        for token in part.split_whitespace() {
            let bare = token.trim_end_matches(|c: char| !c.is_alphanumeric());
            let file = bare.rsplit_once('.').and_then(|(_, end)| kind_of_file(end));
            match file.or(token.contains("://").then_some("url")) {
                Some(kind) => {
                    add(token, ARGUMENT);
                    add(kind, 1.0);
                }
                None => add(token, weight),
            }
        }
    }
    words
}

fn expand_idioms(mut words: &[(String, f32)]) -> Vec<(String, f32)> {
    let mut plain = Vec::new();
    while let Some((first, weight)) = words.first() {
        let rest = words.iter().map(|(word, _)| word.as_str());
        let (length, meaning) = idiom(rest).unwrap_or((1, first));
        plain.extend(meaning.split(' ').map(|word| (word.to_owned(), *weight)));
        words = &words[length..];
    }
    plain
}

/// A question asks to be told something, without the verb that a tool would use for that.
fn implied_action(query: &str) -> Option<&'static str> {
    let first = query.split(|c: char| !c.is_alphanumeric()).next()?;
    match first.to_lowercase().as_str() {
        "what" | "when" | "where" | "why" | "how" | "is" | "did" | "does" => Some("get"),
        "which" | "who" | "are" => Some("list"),
        _ => None,
    }
}
