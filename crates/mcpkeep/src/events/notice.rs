//! What changed, for the model. Only the facts are stored; a notice's text is made when it is read.

use std::time::Duration;

use mcpkeep_core::{Code, Result, ServerName, Timestamp};
use mcpkeep_store::Key;
use serde::{Deserialize, Serialize};

use crate::db::Transaction;
use crate::db::log::Logged;

/// The kinds of [`Notice`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeKind {
    /// A server was added or switched on.
    Attached,
    /// A server now has another target or sign-in.
    Replaced,
    /// A server was removed or switched off.
    Detached,
    /// A server needs the person to sign in. It is not said again until someone asks again.
    SignInNeeded,
    /// The person signed in.
    SignInFinished,
    /// A sign-in was declined, cancelled or refused, or it expired.
    SignInFailed,
    /// A kind from a newer version.
    #[serde(other)]
    Other,
}

/// A message for the model, kept for thirty days.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Notice {
    /// Rises with each notice. Pass the last one seen to read on.
    pub id: u64,
    /// When it happened.
    #[serde(serialize_with = "super::to_the_second")]
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub at: Timestamp,
    /// Such as `attached`, `detached` or `sign_in_needed`. Later versions may add kinds.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub kind: NoticeKind,
    /// Which server.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub server: ServerName,
    /// Why a sign-in is needed or failed.
    #[cfg_attr(feature = "openapi", schema(required, value_type = Option<String>))]
    pub code: Option<Code>,
    /// A link that can be redeemed now.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub auth_url: Option<String>,
    /// What to put before the model.
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NoticeEntry {
    pub at: Timestamp,
    pub kind: NoticeKind,
    pub server: String,
    pub code: Option<Code>,
}

impl Logged for NoticeEntry {
    const KIND: &'static str = "notice";
    const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
    const SPANS_TENANTS: bool = false;
}

impl NoticeEntry {
    /// Tells the agent of the server with this key.
    pub fn write(
        tx: &mut Transaction,
        server: &Key,
        kind: NoticeKind,
        code: Option<Code>,
    ) -> Result<()> {
        let entry = Self {
            at: tx.db.env.now(),
            kind,
            server: server.name.clone(),
            code,
        };
        tx.append(&server.tenant, &server.agent, &entry)
    }
}
