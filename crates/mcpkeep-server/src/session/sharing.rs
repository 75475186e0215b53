//! One MCP session on several replicas, each of which may get any of its messages.
//!
//! What the host has set is the note of the session's mailbox, so that a replica which joins later
//! finds it. What concerns a call or a question that is not here is a letter to the others.

use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpkeep::internal::{Inbox, Mail, Mailbox};
use mcpkeep::protocol::{Object, RpcError};
use mcpkeep::{Json, Result, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Session;
use super::settings::Settings;

/// A slow store holds up a session's first request on a replica for no longer than this.
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(2);
const AFTER_STORE_FAULT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(super) enum News {
    Answer(Json, Result<Json, RpcError>),
    /// With the parameters of `notifications/cancelled`.
    Cancelled(Object),
    RootsChanged,
    StreamOpened(u64),
}

#[derive(Serialize, Deserialize)]
struct Letter {
    from: String,
    news: News,
}

pub(crate) struct Sharing {
    mailbox: Mailbox,
    expires_at: Timestamp,
    /// Cancelled once requests need not wait for the note any longer.
    has_looked: CancellationToken,
}

impl Sharing {
    pub fn new(mailbox: Mailbox, expires_at: Timestamp) -> Self {
        Self {
            mailbox,
            expires_at,
            has_looked: CancellationToken::new(),
        }
    }
}

impl Session {
    /// Keeps up with the other replicas, until the handle is dropped.
    pub fn follow_replicas(self: &Arc<Self>) -> Option<AbortOnDropHandle<()>> {
        let Sharing {
            mailbox,
            has_looked,
            ..
        } = self.sharing.as_ref()?;
        // Opened before the note is read, so that no change falls between the two.
        let (inbox, session) = (mailbox.open(), Arc::downgrade(self));
        let looking = Box::pin(look(mailbox.clone(), has_looked.clone(), session.clone()));
        Some(AbortOnDropHandle::new(tokio::spawn(async move {
            looking.await;
            listen(inbox, session).await;
        })))
    }

    /// Returns once the settings that other replicas were given are known, or cannot be read now.
    pub async fn catch_up(&self) {
        if let Some(Sharing { has_looked, .. }) = &self.sharing
            && !has_looked.is_cancelled()
        {
            let _ = Box::pin(timeout(FIRST_READ_TIMEOUT, has_looked.cancelled())).await;
            has_looked.cancel();
        }
    }

    /// Makes the change on every replica, or fails and makes it on none.
    pub(super) async fn change(&self, edit: impl Fn(&mut Settings)) -> Result<()> {
        let changed = match &self.sharing {
            None => self.settings.borrow().edited(edit),
            Some(sharing) => {
                let editing = sharing.mailbox.edit_note(sharing.expires_at, move |note| {
                    Ok(Json::of(&Settings::read(note).edited(&edit)).to_string())
                });
                Settings::read(Some(&editing.await?))
            }
        };
        self.adopt(changed);
        Ok(())
    }

    pub(super) async fn tell_replicas(&self, news: News) -> Result<()> {
        let Some(sharing) = &self.sharing else {
            return Ok(());
        };
        let from = self.name.clone();
        let letter = Json::of(&Letter { from, news });
        sharing.mailbox.post(letter.as_str()).await
    }

    async fn on_letter(&self, Letter { from, news }: Letter) {
        match news {
            News::StreamOpened(number) => self.on_stream_opened(&from, number),
            _ if from == self.name => {}
            News::Answer(id, answer) => self.settle_question(&id, answer),
            News::Cancelled(params) => _ = self.in_flight.cancel(&params),
            News::RootsChanged => self.route.agent.roots_changed().await,
        }
    }
}

async fn look(mailbox: Mailbox, has_looked: CancellationToken, session: Weak<Session>) {
    loop {
        let note = mailbox.note().await;
        if let (Ok(note), Some(session)) = (&note, session.upgrade()) {
            session.adopt(Settings::read(note.as_deref()));
        }
        has_looked.cancel();
        if note.is_ok() {
            return;
        }
        sleep(AFTER_STORE_FAULT).await;
    }
}

async fn listen(mut inbox: Inbox, session: Weak<Session>) {
    while let Some(mail) = inbox.next().await
        && let Some(session) = session.upgrade()
    {
        match mail {
            Mail::Note(note) => session.adopt(Settings::read(Some(&note))),
            Mail::Letter(letter) => {
                if let Ok(letter) = serde_json::from_str(&letter) {
                    Box::pin(session.on_letter(letter)).await;
                }
            }
            _ => {}
        }
    }
}
