//! The next step for an error that concerns one server.

use mcpkeep_core::hint::{Action, Hint, Part, Subject};
use mcpkeep_core::text::{excerpt, nearest};
use mcpkeep_core::{Class, Code, Error, hint};
use mcpkeep_store::Key;

use crate::auth::needs_token;

pub(crate) fn subject(server: &Key) -> Subject {
    Subject {
        tenant: server.tenant.clone(),
        agent: server.agent.clone(),
        server: server.name.clone(),
    }
}

/// Says which server an error is about, and gives it a hint if it has none.
pub(crate) fn for_server(error: Error, server: &Key) -> Error {
    let (code, error) = (error.code(), error.about(subject(server)));
    match error.next_step() {
        Some(own) if needs_token(code) && !own.has(Action::GiveToken) => {
            error.with_hint(own.or(Action::GiveToken))
        }
        Some(_) => error,
        None if code == Code::CredentialRejected => {
            let hint = hint![
                Action::Edit,
                " with the right `Authorization` in ",
                Part::field("headers"),
                ", or the right OAuth client"
            ];
            error
                .context("the configured credential was rejected")
                .with_hint(hint)
        }
        None => default_hint(code).into_iter().fold(error, Error::with_hint),
    }
}

fn default_hint(code: Code) -> Option<Hint> {
    use Action::*;
    Some(match (code, code.class()) {
        _ if needs_token(code) => {
            hint![GiveToken].or(hint![Edit, " with ", Part::field("oauth.client_id")])
        }
        (Code::TokenRejected, _) => hint![GiveToken].or(SignIn),
        (Code::NewTokenRejected, _) => hint![
            "the provider may need to be told whom the token is for: ",
            Replace,
            ", with an `audience` in ",
            Part::field("oauth.extra_params"),
            " or with ",
            Part::field("oauth.resource"),
        ],
        (Code::Forbidden, _) => hint![
            "check that this account may use the server, then ",
            Reconnect
        ],
        (Code::MessageTooLarge, _) => {
            hint!["ask for less at a time"].or(hint!["raise ", Part::setting("max_message_bytes")])
        }
        (Code::Disabled, _) => hint![Enable],
        (Code::NotMcp, _) => hint![
            "check the URL, which often ends in /mcp or /sse, and ",
            Replace
        ],
        (Code::ProcessExited, _) => {
            hint![
                "run the command by hand to see why it ends, and check its arguments and ",
                Part::field("env")
            ]
        }
        (Code::UnreadableRecord, _) => hint![SignIn, "; other servers are not affected"],
        (Code::OutcomeUnknown, _) => hint!["check whether it took effect before you call it again"],
        (Code::Rpc, _) => hint![ListTools],
        (Code::NotAllowed | Code::Closed, _) => return None,
        (_, Class::SignIn) => hint![SignIn],
        (_, Class::Transient) => hint!["try again later"].or(Diagnose),
        (_, Class::Final) => hint![Diagnose],
        _ => return None,
    })
}

/// As [`for_server`], for a server that a person has signed in to. A plain sign-in leaves a grant
/// alone, so where the grant may be the trouble, the hint has to offer a new one.
pub(crate) fn for_signed_in_server(error: Error, server: &Key) -> Error {
    let hint = match (error.code(), error.hint()) {
        (Code::Forbidden, None) => default_hint(Code::Forbidden)
            .map(|hint| hint.or(hint!["to use another account, ", Action::SignInAgain])),
        // A provider that refuses a refresh without an OAuth error looks like one that is down.
        (Code::IssuerUnavailable, None) => Some(
            hint!["wait for the provider, since the sign-in is kept"]
                .or(hint!["if this lasts, ", Action::SignInAgain]),
        ),
        _ => None,
    };
    for_server(hint.into_iter().fold(error, Error::with_hint), server)
}

pub(crate) fn damaged_server(error: Error, server: &Key) -> Error {
    let hint = hint![
        Action::Remove,
        " and add it again; other servers are not affected"
    ];
    error.with_hint(hint).about(subject(server))
}

pub(crate) fn unknown_server<'a>(
    agent: &Key,
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Error {
    let hint = did_you_mean(typed, known).unwrap_or(hint![Action::ListServers]);
    let message = format!("there is no server named `{}`", excerpt(typed, 128));
    Error::new(Code::UnknownServer, message)
        .with_hint(hint)
        .about(subject(agent))
}

pub(crate) fn unknown_tool<'a>(
    server: &Key,
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Error {
    let hint = did_you_mean(typed, known).unwrap_or(hint![Action::ListTools]);
    let message = format!(
        "{} has no tool named `{}`",
        server.name,
        excerpt(typed, 128)
    );
    Error::new(Code::UnknownTool, message)
        .with_hint(hint)
        .about(subject(server))
}

/// Suggests the nearest name, if one is close.
pub(crate) fn did_you_mean<'a>(
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<Hint> {
    let near = nearest(typed, known)?;
    Some(hint![format!("did you mean `{}`?", excerpt(near, 128))])
}
