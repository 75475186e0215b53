//! What a host sets after its handshake: a log level, subscriptions, and at last the end.

use std::collections::BTreeSet;

use mcpkeep::Result;
use mcpkeep::protocol::{LogLevel, RpcError};
use serde::{Deserialize, Serialize};

use super::Session;
use crate::bridge::errors;
use crate::feed::{MAX_SUBSCRIPTIONS, too_many_subscriptions};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    /// Rises with each change, since news of two can arrive in either order.
    edition: u64,
    log_level: Option<String>,
    pub subscriptions: BTreeSet<String>,
    is_deleted: bool,
}

impl Settings {
    pub fn read(note: Option<&str>) -> Self {
        let read = note.and_then(|note| serde_json::from_str(note).ok());
        read.unwrap_or_default()
    }

    pub fn edited(&self, edit: impl Fn(&mut Self)) -> Self {
        let mut edited = self.clone();
        if !self.is_deleted {
            edit(&mut edited);
        }
        edited.edition += u64::from(edited != *self);
        edited
    }
}

impl Session {
    pub async fn set_log_level(&self, level: LogLevel) -> Result<()> {
        self.change(|settings| settings.log_level = Some(level.as_str().to_owned()))
            .await
    }

    /// The server is asked from here even if the stream is elsewhere, since it may refuse.
    pub async fn subscribe(&self, uri: &str) -> Result<(), RpcError> {
        self.subscriptions.add(&self.route, uri).await?;
        let changing = self.change(|settings| {
            if settings.subscriptions.len() < MAX_SUBSCRIPTIONS {
                settings.subscriptions.insert(uri.to_owned());
            }
        });
        let changed = changing.await;
        let is_wanted = self.keep_if_wanted(uri);
        changed.map_err(errors::ours)?;
        is_wanted.then_some(()).ok_or_else(too_many_subscriptions)
    }

    pub async fn unsubscribe(&self, uri: &str) -> Result<()> {
        self.change(|settings| _ = settings.subscriptions.remove(uri))
            .await
    }

    /// Ends the session, its calls and its stream.
    pub async fn delete(&self) -> Result<()> {
        let deleting = self.change(|settings| {
            settings.subscriptions.clear();
            settings.is_deleted = true;
        });
        deleting.await
    }

    pub fn is_deleted(&self) -> bool {
        self.settings.borrow().is_deleted
    }

    /// For a subscription that has just been made, which the host may have ended meanwhile.
    pub(super) fn keep_if_wanted(&self, uri: &str) -> bool {
        let is_wanted = self.settings.borrow().subscriptions.contains(uri);
        if !is_wanted {
            self.subscriptions.remove(uri);
        }
        is_wanted
    }

    pub(super) fn adopt(&self, newer: Settings) {
        self.settings.send_if_modified(|known| {
            if newer.edition <= known.edition {
                return false;
            }
            for uri in known.subscriptions.difference(&newer.subscriptions) {
                self.subscriptions.remove(uri);
            }
            if let Some(level) = newer.log_level.as_deref().and_then(LogLevel::parse) {
                self.caller.lock().log_level = Some(level);
            }
            if newer.is_deleted {
                self.ended.cancel();
                self.in_flight.cancel_all();
            }
            *known = newer;
            true
        });
    }
}
