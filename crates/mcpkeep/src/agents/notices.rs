//! Reading an agent's notices. A notice's text is made when it is read, from our own words and the
//! server's name. So it holds nothing that a server wrote, and no link that has expired.

use mcpkeep_core::{Code, Result, ServerName, State, exposed_prefix};
use mcpkeep_store::Scan;

use super::{AgentState, model_text};
use crate::auth::needs_token;
use crate::db::log::{self, Logged};
use crate::events::{Notice, NoticeEntry, NoticeKind};

pub(crate) async fn read(agent: &AgentState, after: u64) -> Result<Vec<Notice>> {
    agent.load().await?;
    let scan = Scan::kind(NoticeEntry::KIND)
        .tenant(agent.tenant())
        .agent(agent.name());
    let is_known = |entry: &NoticeEntry| {
        entry.kind != NoticeKind::Other && ServerName::new(&entry.server).is_ok()
    };
    let mut notices = Vec::new();
    for (id, entry) in log::read(agent.db(), scan, after, is_known).await? {
        let (kind, server) = (entry.kind, ServerName::new(&entry.server)?);
        let state = match kind {
            NoticeKind::SignInNeeded | NoticeKind::SignInFailed => {
                state_now(agent, &server).await?
            }
            _ => None,
        };
        let link = state
            .as_ref()
            .and_then(State::link)
            .filter(|_| kind == NoticeKind::SignInNeeded);
        notices.push(Notice {
            id,
            at: entry.at,
            kind,
            code: entry.code,
            auth_url: link.map(|link| link.url().to_owned()),
            text: match kind {
                NoticeKind::SignInNeeded => need_text(&server, state),
                _ => text(kind, &server, entry.code, state),
            },
            server,
        });
    }
    Ok(notices)
}

/// Read from the store, since the notice may have arrived ahead of the change feed.
async fn state_now(agent: &AgentState, name: &ServerName) -> Result<Option<State>> {
    let Some(server) = agent.find_fresh(name).await? else {
        return Ok(None);
    };
    if let Some(account) = server.intent().account {
        account.reload().await?;
    }
    Ok(Some(server.status().state))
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
                    how_to_get_link(server)
                ),
            }
        }
    }
}

/// Says what has become of the need by now.
fn need_text(server: &ServerName, now: Option<State>) -> String {
    let code = now
        .as_ref()
        .and_then(State::error)
        .map(|error| error.code());
    match now {
        Some(State::NeedsAuth {
            link: Some(link), ..
        }) => {
            let how = model_text::sign_in_link(link.url(), "use its tools");
            format!("{server} needs the user to sign in. {how}")
        }
        // Sending the model for a link would only bring this notice again.
        _ if code.is_some_and(|code| needs_token(code) || code == Code::TokenRejected) => {
            format!("{server} needs a token from the user. They can give it one in mcpkeep.")
        }
        Some(State::NeedsAuth { .. }) => format!(
            "{server} needs the user to sign in, and there is no live link. When they want one, {}.",
            how_to_get_link(server)
        ),
        Some(State::Ready { .. } | State::Idle) => {
            format!("{server} needed a sign-in, but no longer does.")
        }
        None | Some(State::Disabled) => {
            format!("{server} needed a sign-in, but has been detached since.")
        }
        Some(state) => format!(
            "{server} needed a sign-in, and its state is now `{state}`. If it still needs one, {} for a link.",
            how_to_get_link(server)
        ),
    }
}

fn how_to_get_link(server: &ServerName) -> String {
    format!(r#"call mcp_force_reconnect with {{"server": "{server}"}}"#)
}
