//! From what was typed to the terms to look for.

use std::collections::HashSet;

use super::synonyms::synonyms;
use super::vocabulary::{Term, Vocabulary};
use super::words::{for_each_word, is_filler, stem};

const MOST_WORDS: usize = 32;
const SYNONYM: f32 = 0.6;
const GUESS: f32 = 0.6;

/// The terms that can satisfy one word of a query, each with the share of its score that counts.
pub(super) type Readings = Vec<(Term, f32)>;

pub(super) fn interpret(query: &str, vocabulary: &Vocabulary) -> Vec<Readings> {
    let mut words = Vec::new();
    for_each_word(query, |word| words.push(word.to_owned()));
    if !words.iter().all(|word| is_filler(word)) {
        words.retain(|word| !is_filler(word));
    }
    let mut seen = HashSet::new();
    words.retain(|word| seen.len() < MOST_WORDS && seen.insert(stem(word)));

    let mut wanted = Vec::new();
    for word in &words {
        let stem = stem(word);
        let itself = vocabulary.term(&stem).map(|term| (term, 1.0));
        let others = synonyms(&stem).iter();
        let others = others.filter_map(|other| Some((vocabulary.term(other)?, SYNONYM)));
        let mut readings: Readings = itself.into_iter().chain(others).collect();
        if readings.is_empty() {
            readings.extend(vocabulary.near(word).map(|term| (term, GUESS)));
            let halves = vocabulary.halves(word).into_iter().flatten();
            wanted.extend(halves.map(|term| vec![(term, GUESS)]));
        }
        wanted.push(readings);
    }
    wanted
}
