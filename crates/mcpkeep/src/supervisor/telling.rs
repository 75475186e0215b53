//! Telling people of a connection's states, and the model of a sign-in that is needed.

use mcpkeep_core::lifecycle::SignInProgress;
use mcpkeep_core::{Code, Result, State};

use super::{Inner, Plan, Supervisor};
use crate::log::{EventKind, NoticeKind};
use crate::records::{ServerRow, Told};

impl Supervisor {
    /// Logs where an attempt or a connection has ended up, unless that was the last thing logged:
    /// a server that is down for a week makes one event.
    pub(super) fn log_state(&self, inner: &mut Inner) {
        let (state, _) = inner.lifecycle.state(SignInProgress::None);
        let gist = Some((state.as_str(), state.error().map(|error| error.code())));
        if state == State::Connecting || std::mem::replace(&mut inner.logged, gist) == gist {
            return;
        }
        let message = state
            .error()
            .map_or_else(|| state.to_string(), |error| format!("{state}: {error}"));
        tracing::info!(server = %self.name, "{message}");
        let mut event = self
            .shared()
            .event(EventKind::State, &self.key, message)
            .with_error(state.error());
        event.state = Some(state.to_string());
        self.shared().log(event);
    }

    /// Gives one notice for each need and each time that someone asks again, however many
    /// processes find it. The row's mark and the notice are written together.
    pub(super) async fn tell_of_need(&self, plan: &Plan, code: Code) -> Result<()> {
        let told = |row: &ServerRow| {
            Some(Told {
                epoch: plan.epoch,
                attempt: row.attempt,
            })
        };
        if self.row().is_ok_and(|row| row.told == told(&row)) {
            return Ok(());
        }
        let mut transaction = self.shared().records.transaction();
        loop {
            let row = transaction.read_whole::<ServerRow>(&self.key).await?;
            let Some(mut row) =
                row.filter(|row| row.identity() == plan.row.identity() && row.told != told(row))
            else {
                return Ok(());
            };
            row.told = told(&row);
            transaction.put(&self.key, &row)?;
            transaction.notify(&self.key, NoticeKind::SignInNeeded, Some(code));
            if transaction.commit().await? {
                return self.roster.follow(&self.name, None).await;
            }
        }
    }
}
