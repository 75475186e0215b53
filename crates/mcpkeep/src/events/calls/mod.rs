//! The call log: a [`CallRecord`] for each tool call, in whichever process it was made.
//!
//! [`CallLog`] queues records and writes them in rows of many, outside the change feed. `read` finds
//! them again, newest first.

mod read;
mod record;
mod row;
mod writer;

use std::time::Duration;

pub use self::read::{CallFilter, CallPage};
pub(crate) use self::read::{find, read};
pub use self::record::{CallRecord, Outcome};
pub(crate) use self::row::CallsRow;
pub(crate) use self::writer::CallLog;
pub use crate::db::CallDetail;

pub(crate) struct CallLogSettings {
    /// `None` keeps all of a person's own calls, and a summary of any tenant's.
    pub detail: Option<CallDetail>,
    pub max_age: Duration,
    /// For each tenant.
    pub max_bytes: usize,
}

impl Default for CallLogSettings {
    fn default() -> Self {
        Self {
            detail: None,
            max_age: Duration::from_secs(7 * 24 * 3600),
            max_bytes: 64 << 20,
        }
    }
}
