//! How calls are stored, and the ids that order them.
//!
//! A row holds calls of one tenant from one process. Its key names no tenant, and falls as the id
//! of its newest call rises. A scan in key order therefore reads the newest rows first, of all
//! tenants or, by tag, of one.

use mcpkeep_core::Timestamp;
use mcpkeep_store::{Key, Scan};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::CallRecord;
use crate::db::{Row, kinds};

/// The calls of one row ended within this many microseconds of each other.
pub(super) const MAX_SPAN: u64 = 2_000_000;
/// A row takes no more calls once it is this large.
pub(super) const ROW_BYTES: usize = 128 << 10;
const TIME_DIGITS: usize = 14;
const COUNTER_MASK: u64 = 0xff_ffff;

#[derive(Serialize, Deserialize)]
pub(crate) struct CallsRow {
    #[serde(serialize_with = "to_arrays", deserialize_with = "from_arrays")]
    pub(super) calls: Vec<CallRecord>,
    /// How many calls around these were not stored.
    pub(super) dropped: u64,
}

impl Row for CallsRow {
    const KIND: &'static str = "calls";
    /// Calls repeat much of each other, and writing to disk is most of what they cost.
    const IS_COMPRESSED: bool = true;
}

impl CallsRow {
    /// The rows of one tenant, or of all.
    pub fn scan(tenant: Option<&str>) -> Scan {
        let mut scan = Scan::kind(Self::KIND);
        scan.tagged = tenant.map(kinds::tenant_tag);
        scan
    }

    pub(super) fn key(newest_id: &str) -> Key {
        Key::new(Self::KIND, "", "", inverted(newest_id))
    }

    pub(super) fn newest_id(key: &Key) -> String {
        inverted(&key.name)
    }
}

/// Defines both directions of the stored form: an array of these fields, which takes half as long
/// to write as an object. `at` is not stored, since the id has it.
macro_rules! stored_as_array {
    ($($field:ident),*) => {
        fn to_arrays<S: Serializer>(calls: &[CallRecord], serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(calls.iter().map(|call| (&call.id, $(&call.$field),*)))
        }

        fn from_arrays<'de, D: Deserializer<'de>>(arrays: D) -> Result<Vec<CallRecord>, D::Error> {
            let record = |(id, $($field),*)| {
                let id: String = id;
                CallRecord { at: time_of(&id).unwrap_or_default(), id, $($field),* }
            };
            Ok(Vec::deserialize(arrays)?.into_iter().map(record).collect())
        }
    };
}

stored_as_array!(
    tenant,
    agent,
    server,
    tool,
    outcome,
    duration_ms,
    via,
    caller,
    code,
    error,
    approved_by,
    request_id,
    trace_id,
    arguments,
    result
);

fn time_of(id: &str) -> Option<Timestamp> {
    Timestamp::from_microsecond(microsecond_of(id)?.try_into().ok()?).ok()
}

/// Each process starts its counter at random, so two calls of one microsecond differ.
pub(super) fn call_id(microsecond: u64, counter: u64) -> String {
    format!("{microsecond:0TIME_DIGITS$x}{:06x}", counter & COUNTER_MASK)
}

pub(super) fn microsecond_of(id: &str) -> Option<u64> {
    u64::from_str_radix(id.get(..TIME_DIGITS)?, 16).ok()
}

fn inverted(hex: &str) -> String {
    let invert = |digit: char| char::from_digit(15 - digit.to_digit(16)?, 16);
    hex.chars().filter_map(invert).collect()
}
