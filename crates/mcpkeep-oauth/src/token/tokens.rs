//! A successful token reply.

use std::time::Duration;

use mcpkeep_core::{Secret, Timestamp};
use serde::{Deserialize, Serialize};

use crate::document::Document;
use crate::scopes;

/// What a provider issued. It serialises with the tokens in the clear.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// The access token. It is always a valid header value.
    pub access: Secret,
    /// The token for the next refresh.
    pub refresh: Option<Secret>,
    /// When the reply arrived.
    pub obtained_at: Timestamp,
    /// `None` when the provider gave no lifetime, or one of 0.
    pub expires_at: Option<Timestamp>,
    /// The scopes granted, when the provider says.
    pub scopes: Option<Vec<String>>,
}

impl Tokens {
    /// `token_type` is not read: providers put anything there, and mean a bearer token.
    pub(super) fn read(reply: &Document, now: Timestamp) -> Option<Self> {
        let Some(access) = reply.text("access_token") else {
            // Slack puts a person's token one level down.
            return Self::read(&reply.child("authed_user")?, now);
        };
        let access = access.trim();
        let fits_header = |byte| matches!(byte, b' '..=b'~');
        if access.is_empty() || !access.bytes().all(fits_header) {
            return None;
        }
        let life = reply
            .positive("expires_in")
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        // GitHub and Slack separate scopes with commas.
        let granted =
            |lists: Vec<String>| scopes::split(lists.iter().flat_map(|list| list.split(',')));
        Some(Self {
            access: access.into(),
            refresh: reply.text("refresh_token").map(Secret::from),
            obtained_at: now,
            expires_at: life.and_then(|life| now.checked_add(life).ok()),
            scopes: reply
                .text("scope")
                .map(|scope| vec![scope.to_owned()])
                .or_else(|| reply.list("scope"))
                .map(granted),
        })
    }
}
