//! What changed, for the model. A notice's text is made when it is read, from our own words and the
//! server's normalised name, so it holds nothing that a server wrote and no link that has died.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, Result, ServerName, State, Timestamp, exposed_prefix};
use mcpkeep_store::Scan;
use serde::{Deserialize, Serialize};

use super::{Logged, needs_token};
use crate::advice;
use crate::roster::Roster;
use crate::toolset::sign_in_text;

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
    /// A sign-in came to nothing.
    SignInFailed,
    /// A kind from a newer version.
    #[serde(other)]
    Other,
}

/// A message for the model, kept for thirty days.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Notice {
    /// Rises with each notice. Pass the last one seen to read on.
    pub id: u64,
    /// When it happened.
    #[serde(serialize_with = "super::to_the_second")]
    pub at: Timestamp,
    /// What sort of change.
    pub kind: NoticeKind,
    /// Which server.
    pub server: ServerName,
    /// Why a sign-in is needed or failed.
    pub code: Option<Code>,
    /// A link that can be redeemed now.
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
}

pub(crate) async fn read_notices(roster: &Arc<Roster>, after: u64) -> Result<Vec<Notice>> {
    let scope = Scan::kind(NoticeEntry::KIND)
        .tenant(&roster.tenant)
        .agent(&roster.agent);
    let wanted = |entry: &NoticeEntry| {
        entry.kind != NoticeKind::Other && ServerName::new(&entry.server).is_ok()
    };
    let mut notices = Vec::new();
    for (
        id,
        NoticeEntry {
            at,
            kind,
            server,
            code,
        },
    ) in super::read(&roster.shared.records, scope, after, wanted).await?
    {
        let server = ServerName::new(&server)?;
        let state = match kind {
            NoticeKind::SignInNeeded | NoticeKind::SignInFailed => {
                state_now(roster, &server).await?
            }
            _ => None,
        };
        let auth_url = state
            .as_ref()
            .and_then(State::link)
            .filter(|_| kind == NoticeKind::SignInNeeded)
            .map(|link| link.url().to_owned());
        notices.push(Notice {
            id,
            at,
            kind,
            text: match kind {
                NoticeKind::SignInNeeded => need_text(roster, &server, state),
                _ => text(kind, &server, code, state),
            },
            server,
            code,
            auth_url,
        });
    }
    Ok(notices)
}

/// From the store, since the notice may have arrived ahead of the change feed.
async fn state_now(roster: &Arc<Roster>, server: &ServerName) -> Result<Option<State>> {
    let Some(supervisor) = roster.fresh(server).await? else {
        return Ok(None);
    };
    if let Some(account) = supervisor.intent().account {
        account.reload().await?;
    }
    Ok(Some(supervisor.status().state))
}

fn text(kind: NoticeKind, server: &ServerName, code: Option<Code>, now: Option<State>) -> String {
    let prefix = exposed_prefix(server);
    match kind {
        NoticeKind::Attached => {
            format!("The server {server} was attached. Its tools start with `{prefix}`.")
        }
        NoticeKind::Replaced => format!(
            "The server {server} was replaced. Its tools start with `{prefix}`, and may differ."
        ),
        NoticeKind::Detached => {
            format!("The server {server} was detached. Its tools are gone: do not call them.")
        }
        NoticeKind::SignInFinished => {
            format!("The user has signed in to {server}. Go on with whatever waited for that.")
        }
        _ => {
            let how = match code {
                Some(Code::SignInDeclined) => "was declined",
                Some(Code::SignInCancelled) => "was cancelled",
                Some(Code::SignInExpired) => "expired",
                _ => "failed",
            };
            match now {
                // Reconnecting it would be refused.
                None | Some(State::Disabled) => {
                    format!("The sign-in to {server} {how}, and it has been detached since.")
                }
                Some(_) => format!(
                    "The sign-in to {server} {how}. Only if the user wants to try again, {}.",
                    ask(server)
                ),
            }
        }
    }
}

/// Says what has become of the need by now.
fn need_text(roster: &Roster, server: &ServerName, now: Option<State>) -> String {
    let login = advice::command("login", &roster.key(server));
    let code = now
        .as_ref()
        .and_then(State::error)
        .map(|error| error.code());
    match now {
        Some(State::NeedsAuth {
            link: Some(link), ..
        }) => {
            let how = sign_in_text(link.url(), &login, "use its tools");
            format!("{server} needs the user to sign in. {how}")
        }
        // Sending the model for a link would only bring this notice again.
        _ if code.is_some_and(|code| needs_token(code) || code == Code::TokenRejected) => format!(
            "{server} needs a token from the user. They can give one with `{login} --token-stdin`."
        ),
        Some(State::NeedsAuth { .. }) => format!(
            "{server} needs the user to sign in, and there is no live link. When they want one, {}.",
            ask(server)
        ),
        Some(State::Ready { .. } | State::Idle) => {
            format!("{server} needed a sign-in, but no longer does.")
        }
        None | Some(State::Disabled) => {
            format!("{server} needed a sign-in, but has been detached since.")
        }
        Some(state) => format!(
            "{server} needed a sign-in, and its state is now `{state}`. If it still needs one, {} for a link.",
            ask(server)
        ),
    }
}

fn ask(server: &ServerName) -> String {
    format!(r#"call mcp_force_reconnect with {{"server": "{server}"}}"#)
}
