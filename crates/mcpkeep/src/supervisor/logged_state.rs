//! Which of a connection's states are worth an event.

use std::time::Duration;

use mcpkeep_core::{Code, Error, State, Timestamp, after};

/// The state that was last logged.
pub(super) struct LoggedState {
    pub name: &'static str,
    pub at: Timestamp,
    error: Option<(Code, String)>,
    /// How often it was logged again, because only the error's message had changed.
    repeats: u32,
}

impl LoggedState {
    /// What to remember if `state` is to be logged after `last`.
    ///
    /// A message may differ at each attempt, as when it quotes a request id. So the wait before
    /// another is logged doubles each time, and a week's outage makes about twenty events.
    pub fn next(last: Option<&Self>, state: &State, now: Timestamp) -> Option<Self> {
        let summary = |error: &Error| (error.code(), error.message().to_owned());
        let mut next = Self {
            name: state.as_str(),
            at: now,
            error: state.error().map(summary),
            repeats: 0,
        };
        let code = |logged: &Self| logged.error.as_ref().map(|(code, _)| *code);
        if let Some(last) = last.filter(|last| (last.name, code(last)) == (next.name, code(&next)))
        {
            let wait = Duration::from_secs(2_u64.saturating_pow(last.repeats) - 1);
            if last.error == next.error || now < after(last.at, wait) {
                return None;
            }
            next.repeats = last.repeats + 1;
        }
        Some(next)
    }
}
