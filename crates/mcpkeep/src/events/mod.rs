//! Logs and metrics. An [`Event`] tells people what happened, and a notice tells the model what
//! changed. Most are written in the transaction that makes the change. A [`LogLine`] is a server's own.

mod actor;
mod approval;
pub(crate) mod calls;
mod event;
mod event_log;
mod history;
mod notice;
mod observe;
mod server_log;

use mcpkeep_core::Timestamp;

pub use self::actor::{Actor, Via};
pub use self::approval::{Approval, ApprovalHandler, ApprovalState};
pub use self::event::{Event, EventKind};
pub(crate) use self::event_log::EventLog;
pub use self::history::{History, Period};
pub(crate) use self::notice::NoticeEntry;
pub use self::notice::{Notice, NoticeKind};
pub use self::observe::{Observation, Observer, RefreshOutcome, SignInMethod, SignInStep};
pub use self::server_log::LogLine;
pub(crate) use self::server_log::{ServerLogRow, ServerLogs};

/// Serialises a time to the second, as statuses do.
fn to_the_second<S: serde::Serializer>(at: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{at:.0}"))
}
