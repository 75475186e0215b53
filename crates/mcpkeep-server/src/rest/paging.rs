//! Pagination.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use utoipa::IntoParams;

const MAX_LIMIT: usize = 1000;

/// How many items a reply may hold.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub(super) struct Limit(usize);

impl TryFrom<usize> for Limit {
    type Error = String;

    fn try_from(limit: usize) -> Result<Self, String> {
        match limit {
            1..=MAX_LIMIT => Ok(Self(limit)),
            _ => Err(format!("expected from 1 to {MAX_LIMIT}")),
        }
    }
}

impl Limit {
    /// A search returns twenty matches by default.
    pub fn for_search(asked: Option<Self>) -> usize {
        asked.map_or(20, |limit| limit.0)
    }

    pub fn for_list(asked: Option<Self>) -> usize {
        asked.map_or(MAX_LIMIT, |limit| limit.0)
    }
}

/// A position in a list that is ordered by name.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ByName {
    /// The `next` of the page before.
    pub after: Option<String>,
    /// The most items to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    pub limit: Option<Limit>,
}

impl ByName {
    /// The page that is asked for, and its `next` unless it is the last.
    pub fn cut<T>(&self, mut items: Vec<T>, name: fn(&T) -> &str) -> (Vec<T>, Option<String>) {
        items.retain(|item| Some(name(item)) > self.after.as_deref());
        items.sort_by(|one, other| name(one).cmp(name(other)));
        let limit = Limit::for_list(self.limit);
        let has_more = items.len() > limit;
        items.truncate(limit);
        let last = items.last().filter(|_| has_more);
        let next = last.map(|item| name(item).to_owned());
        (items, next)
    }
}

/// A position in a log, which has no last page.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ById {
    /// The id of the last item seen. Without it, the feed is read from its start.
    #[serde(default, deserialize_with = "id")]
    pub after: u64,
    /// The most items to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Option<Limit>,
}

/// The document calls it an `int64`, as client generators expect.
fn id<'de, D: Deserializer<'de>>(text: D) -> Result<u64, D::Error> {
    u64::try_from(i64::deserialize(text)?).map_err(|_| D::Error::custom("an id is not negative"))
}

impl ById {
    /// The page, and the `after` for the next request.
    pub fn cut<T>(&self, mut items: Vec<T>, id: fn(&T) -> u64) -> (Vec<T>, u64) {
        items.truncate(Limit::for_list(self.limit));
        let next = items.last().map_or(self.after, id);
        (items, next)
    }
}
