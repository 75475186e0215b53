//! An inverted index, ranked by BM25F: BM25 over fields of different weight.

use std::collections::HashMap;

use super::query::{QueryWord, interpret};
use super::vocabulary::{Term, Vocabulary};
use super::words::for_each_word;

/// How soon repeating a word stops helping: BM25's `k1`.
const SATURATION: f32 = 1.6;
/// How much a long field is marked down: BM25's `b`.
const LENGTH_PENALTY: f32 = 0.6;
/// How much a document gains from the mean score of its family.
const FAMILY_WEIGHT: f32 = 1.5;
/// Added to a family's size, so that the only member of a family does not count double.
const FAMILY_PRIOR: f32 = 5.0;
const FIELDS: usize = 5;
/// In the order of [`Document::fields`].
const FIELD_WEIGHTS: [f32; FIELDS] = [2.5, 1.0, 2.0, 1.0, 0.2];
const MAX_TEXT_BYTES: usize = 4096;
/// About how much memory a document, a word of one, and a distinct term take.
const DOCUMENT_BYTES: usize = 400;
const WORD_BYTES: usize = 24;
const TERM_BYTES: usize = 240;

/// Something to be found.
#[derive(Default)]
pub(crate) struct Document {
    /// Typing one of these finds it ahead of all else. An earlier one ranks higher.
    pub exact_names: Vec<String>,
    pub name: String,
    pub title: String,
    /// What it belongs to: a tool's server, an entry's tags.
    pub group: String,
    pub description: String,
    pub details: String,
    /// Documents on one subject, as a server's tools are. Words that fit many of them lift each.
    pub family: Option<String>,
    /// The fraction that is taken off its score.
    pub penalty: f32,
}

impl Document {
    fn fields(&self) -> [&str; FIELDS] {
        [
            &self.name,
            &self.title,
            &self.group,
            &self.description,
            &self.details,
        ]
        .map(|text| bounded(text))
    }
}

fn bounded(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

/// Documents are known by their position in the sequence that it was built from.
pub(crate) struct Index {
    vocabulary: Vocabulary,
    /// For each term, the documents that have it, with its weighted frequency there.
    postings: Vec<Vec<(usize, f32)>>,
    /// For each lowercased name, each document that has it, after the rank of that name in it (0 is best).
    exact_names: HashMap<String, Vec<(usize, usize)>>,
    penalties: Vec<f32>,
    families: Vec<Option<usize>>,
    family_sizes: Vec<usize>,
    /// About how much memory it takes.
    pub bytes: usize,
}

impl Index {
    /// It takes no more documents once it is over `max_bytes`.
    pub fn new(documents: impl IntoIterator<Item = Document>, max_bytes: usize) -> Self {
        let mut bytes = 0;
        let mut vocabulary = Vocabulary::default();
        let mut exact_names: HashMap<_, Vec<_>> = HashMap::new();
        let mut penalties = Vec::new();
        let mut texts = Vec::new();
        let (mut families, mut family_sizes, mut numbers) =
            (Vec::new(), Vec::new(), HashMap::new());
        for (position, document) in documents.into_iter().enumerate() {
            for (rank, name) in document.exact_names.iter().enumerate() {
                let ranks = exact_names.entry(name.to_lowercase()).or_default();
                ranks.push((rank, position));
            }
            penalties.push(document.penalty);
            families.push(document.family.clone().map(|family| {
                let number = *numbers.entry(family).or_insert(family_sizes.len());
                family_sizes.resize(numbers.len(), 0);
                family_sizes[number] += 1;
                number
            }));
            let known = vocabulary.len();
            texts.push(document.fields().map(|field| {
                let mut terms = Vec::new();
                for_each_word(field, |word| terms.push(vocabulary.learn(word)));
                bytes += terms.len() * WORD_BYTES;
                terms
            }));
            let names: usize = document.exact_names.iter().map(String::len).sum();
            bytes += DOCUMENT_BYTES + names + (vocabulary.len() - known) * TERM_BYTES;
            if bytes > max_bytes {
                break;
            }
        }
        Self {
            postings: invert(&texts, vocabulary.len()),
            vocabulary,
            exact_names,
            penalties,
            families,
            family_sizes,
            bytes,
        }
    }

    /// Every document that matches, best first. Equals keep their order.
    pub fn search(&self, query: &str) -> Vec<usize> {
        let query = bounded(query);
        let scores = self.scores(query);
        let mut ranks = vec![usize::MAX; scores.len()];
        let name = query.trim().trim_matches(['`', '"', '\'']).to_lowercase();
        for (rank, document) in self.exact_names.get(&name).into_iter().flatten() {
            ranks[*document] = ranks[*document].min(*rank);
        }
        let matches = |document: &usize| scores[*document] > 0.0 || ranks[*document] < usize::MAX;
        let mut found: Vec<usize> = (0..scores.len()).filter(matches).collect();
        found.sort_by(|&a, &b| (ranks[a].cmp(&ranks[b])).then(scores[b].total_cmp(&scores[a])));
        found
    }

    fn scores(&self, query: &str) -> Vec<f32> {
        let mut scores = vec![0.0; self.penalties.len()];
        let mut family_scores = vec![0.0; self.family_sizes.len()];
        for wanted in interpret(query, &self.vocabulary) {
            let word_scores = self.word_scores(&wanted);
            let mut shares = vec![0.0; family_scores.len()];
            for (document, score) in word_scores.into_iter().enumerate() {
                scores[document] += score;
                if let Some(family) = self.families[document] {
                    shares[family] += score / (self.family_sizes[family] as f32 + FAMILY_PRIOR);
                }
            }
            for (sum, share) in family_scores.iter_mut().zip(shares) {
                *sum += share;
            }
        }
        for (document, score) in scores.iter_mut().enumerate() {
            if let Some(family) = self.families[document].filter(|_| *score > 0.0) {
                *score += FAMILY_WEIGHT * family_scores[family];
            }
            *score *= 1.0 - self.penalties[document];
        }
        scores
    }

    /// A word counts once, by its best match, however many of its synonyms a document has.
    fn word_scores(&self, wanted: &QueryWord) -> Vec<f32> {
        let mut best = vec![0.0_f32; self.penalties.len()];
        // A rare synonym says no more about what is wanted than the common word that was typed.
        let ceiling = wanted.term.map_or(f32::MAX, |term| self.idf(term));
        let itself = wanted.term.map(|term| (term, 1.0));
        for &(term, share) in itself.iter().chain(&wanted.others) {
            let worth = wanted.weight * share * self.idf(term).min(ceiling);
            for &(document, frequency) in &self.postings[term] {
                let score = worth * frequency / (SATURATION + frequency);
                best[document] = best[document].max(score);
            }
        }
        best
    }

    /// Inverse document frequency.
    fn idf(&self, term: Term) -> f32 {
        let (all, having) = (self.penalties.len(), self.postings[term].len());
        (((all - having) as f32 + 0.5) / (having as f32 + 0.5)).ln_1p()
    }
}

fn invert(texts: &[[Vec<Term>; FIELDS]], terms: usize) -> Vec<Vec<(usize, f32)>> {
    let mut postings: Vec<Vec<(usize, f32)>> = vec![Vec::new(); terms];
    let usual_lengths: [f32; FIELDS] = std::array::from_fn(|field| {
        let lengths = texts.iter().map(|text| text[field].len());
        let filled = lengths.clone().filter(|length| *length > 0).count();
        lengths.sum::<usize>().max(1) as f32 / filled.max(1) as f32
    });
    for (document, text) in texts.iter().enumerate() {
        for ((terms, weight), usual) in text.iter().zip(FIELD_WEIGHTS).zip(usual_lengths) {
            let length = terms.len() as f32 / usual;
            let each = weight / (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length);
            for term in terms {
                match postings[*term].last_mut() {
                    Some((last, frequency)) if *last == document => *frequency += each,
                    _ => postings[*term].push((document, each)),
                }
            }
        }
    }
    postings
}
