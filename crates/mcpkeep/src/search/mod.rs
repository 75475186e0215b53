//! Ranked search by words, for tools and for the catalog. An [`Index`] is built from [`Document`]s.

mod index;
mod query;
mod synonyms;
mod vocabulary;
mod words;

pub(crate) use self::index::{Document, Index};
pub(crate) use self::vocabulary::is_typo;
