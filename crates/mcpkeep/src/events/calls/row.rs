//! How calls are stored, and the ids that order them.
//!
//! A row holds calls of one tenant from one process. Its key names no tenant, and falls as the id
//! of its newest call rises. A scan in key order therefore reads the newest rows first, of all
//! tenants or, by tag, of one.

use mcpkeep_core::Timestamp;
use mcpkeep_store::{Key, Scan};
use mcpkeep_wire::Json;
use serde::{Deserialize, Deserializer};

use super::CallRecord;
use crate::db::{Row, kinds};

/// The calls of one row ended within this many microseconds of each other.
pub(super) const MAX_SPAN: u64 = 2_000_000;
/// A row takes no more calls once it is this large.
pub(super) const ROW_BYTES: usize = 128 << 10;
const TIME_DIGITS: usize = 14;
const COUNTER_DIGITS: usize = 6;

#[derive(Deserialize)]
pub(crate) struct CallsRow {
    #[serde(deserialize_with = "from_arrays")]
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

/// The calls of a row as they are stored. Each is encoded as it ends, while it is in the CPU's cache.
#[derive(Default)]
pub(super) struct EncodedCalls(Vec<u8>);

impl EncodedCalls {
    pub fn push(&mut self, call: &CallRecord) {
        if !self.0.is_empty() {
            self.0.push(b',');
        }
        write_array(&mut self.0, call);
    }

    /// The JSON of a [`CallsRow`].
    pub fn to_row(&self, dropped: u64) -> Vec<u8> {
        let end = format!(r#"],"dropped":{dropped}}}"#);
        [br#"{"calls":["#, &*self.0, end.as_bytes()].concat()
    }

    /// Keeps the calls for which `edit` holds, as it leaves them.
    pub fn retain(&mut self, edit: impl FnMut(&mut CallRecord) -> bool) {
        let row = serde_json::from_slice::<CallsRow>(&self.to_row(0));
        let mut calls = row.map(|row| row.calls).unwrap_or_default();
        calls.retain_mut(edit);
        self.0.clear();
        calls.iter().for_each(|call| self.push(call));
    }
}

/// Defines both directions of a call's stored form, which is an array: the id, these fields, the
/// arguments and the result. `at` is not stored, since the id has it.
macro_rules! stored_as_array {
    ($($field:ident),*) => {
        fn write_array(text: &mut Vec<u8>, call: &CallRecord) {
            // Writing strings and numbers to memory cannot fail.
            let _ = serde_json::to_writer(&mut *text, &(&call.id, $(&call.$field),*));
            // The contents are added by hand, since serde would check them again.
            text.pop();
            for content in [&call.arguments, &call.result] {
                text.push(b',');
                text.extend(content.as_ref().map_or("null", Json::as_str).as_bytes());
            }
            text.push(b']');
        }

        fn from_arrays<'de, D: Deserializer<'de>>(arrays: D) -> Result<Vec<CallRecord>, D::Error> {
            let record = |(id, $($field),*, arguments, result)| {
                let id: String = id;
                let at = time_of(&id).unwrap_or_default();
                CallRecord { at, id, $($field),*, arguments, result }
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
    trace_id
);

fn time_of(id: &str) -> Option<Timestamp> {
    Timestamp::from_microsecond(microsecond_of(id)?.try_into().ok()?).ok()
}

/// Each process starts its counter at random, so two calls of one microsecond differ.
pub(super) fn call_id(microsecond: u64, counter: u64) -> String {
    let time = microsecond.min((1 << (4 * TIME_DIGITS)) - 1);
    let counter = counter % (1 << (4 * COUNTER_DIGITS));
    let id = u128::from(time) << (4 * COUNTER_DIGITS) | u128::from(counter);
    // `format!` pads one character at a time, which takes several times as long.
    let digit = |place| char::from_digit((id >> (4 * place)) as u32 % 16, 16).unwrap_or('0');
    (0..TIME_DIGITS + COUNTER_DIGITS).rev().map(digit).collect()
}

pub(super) fn microsecond_of(id: &str) -> Option<u64> {
    u64::from_str_radix(id.get(..TIME_DIGITS)?, 16).ok()
}

fn inverted(hex: &str) -> String {
    let invert = |digit: char| char::from_digit(15 - digit.to_digit(16)?, 16);
    hex.chars().filter_map(invert).collect()
}

#[cfg(test)]
#[test]
fn an_id_is_its_time_and_the_end_of_its_counter_and_a_far_time_sorts_last() {
    assert_eq!(
        call_id(0x6_4a1b_2c3d_4e5f, 0x0700_00ab),
        "064a1b2c3d4e5f0000ab"
    );
    assert_eq!(call_id(1 << 56, 0), "ffffffffffffff000000");
}
