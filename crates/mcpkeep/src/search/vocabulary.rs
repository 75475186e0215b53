//! The words of an index, and which of them a typed word may have meant.

use std::collections::HashMap;

use super::words::stem;

/// The number of a stem.
pub(super) type Term = usize;

const MIN_PREFIX: usize = 3;

#[derive(Default)]
pub(super) struct Vocabulary {
    /// Typos are measured against whole words: a misspelt word has an unpredictable stem.
    words: HashMap<Box<str>, Term>,
    stems: HashMap<String, Term>,
}

impl Vocabulary {
    pub fn learn(&mut self, word: &str) -> Term {
        if let Some(term) = self.words.get(word) {
            return *term;
        }
        let next = self.stems.len();
        let term = *self.stems.entry(stem(word)).or_insert(next);
        self.words.insert(word.into(), term);
        term
    }

    pub fn len(&self) -> usize {
        self.stems.len()
    }

    pub fn term(&self, stem: &str) -> Option<Term> {
        self.stems.get(stem).copied()
    }

    /// The words that `typed` misspells or begins.
    pub fn near<'a>(&'a self, typed: &'a str) -> impl Iterator<Item = Term> + 'a {
        let is_near = move |word: &str| {
            (typed.len() >= MIN_PREFIX && word.starts_with(typed)) || is_typo(typed, word)
        };
        let words = self.words.iter();
        words.filter_map(move |(word, term)| is_near(word).then_some(*term))
    }

    /// The two known words that `typed` runs together, as `huggingface` does.
    pub fn halves(&self, typed: &str) -> Option<[Term; 2]> {
        let known = |half: &str| {
            let term = self.words.get(half).copied();
            term.filter(|_| half.len() >= MIN_PREFIX)
        };
        let mut cuts = typed.char_indices().map(|(at, _)| typed.split_at(at));
        cuts.find_map(|(first, second)| Some([known(first)?, known(second)?]))
    }
}

/// Whether `typed` is within one edit of `word`, or within two if it is long.
pub(crate) fn is_typo(typed: &str, word: &str) -> bool {
    let letters = typed.chars().count();
    let max_edits = match letters {
        0..=3 => return false,
        4..=8 => 1,
        _ => 2,
    };
    word.chars().count().abs_diff(letters) <= max_edits
        && strsim::osa_distance(word, typed) <= max_edits
}
