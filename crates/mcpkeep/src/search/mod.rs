//! Ranked search by words, for tools and for the catalog.

mod index;
mod query;
mod synonyms;
mod tools;
mod vocabulary;
mod words;

pub(crate) use self::index::{Document, Index};
pub(crate) use self::tools::ToolIndex;
pub(crate) use self::vocabulary::is_typo;
