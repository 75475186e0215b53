//! Trying a pasted token, or a new key in a header, before it takes the place of one that may work.

use std::sync::Arc;

use http::HeaderMap;
use mcpkeep_core::hint::Action;
use mcpkeep_core::{Class, Code, Error, Result, Secret, ServerSpec, hint};
use mcpkeep_wire::{Capabilities, Connection, ListKind, Options, Target, Wire};

use super::Remote;
use super::bare_token::bare_token;

const KEPT: &str = "so the earlier sign-in stays";

/// Succeeds only if the token is shown to work: the server takes it, and refuses a wrong one.
pub(crate) async fn check(
    remote: &Remote,
    wire: &Wire,
    spec: &ServerSpec,
    pasted: &Secret,
) -> Result<()> {
    let token = bare_token(pasted)?;
    remote.token_headers.carrying(token.expose())?;
    if let Err(error) = list_with(remote, wire, spec, token.expose()).await {
        if !is_refusal(&error) {
            return Err(not_tried(error));
        }
        let message = format!("the server rejected the token, {KEPT}: {error}");
        return Err(Error::new(Code::TokenRejected, message)
            .with_hint("check that it is whole, current and for this server"));
    }
    match list_with(remote, wire, spec, &misspelt(token.expose())).await {
            Err(error) if is_refusal(&error) => Ok(()),
            Err(error) => Err(not_tried(error)),
            Ok(()) => Err(Error::new(
                Code::TokenUnverified,
                format!("the server lists its tools to anyone, and that cannot show that the token works, {KEPT}"),
            )
            .with_hint(hint!["to use the token all the same, first ", Action::SignOut, ", and then give it"])),
        }
}

/// Fails if the server refuses the new headers, and still takes the old ones.
pub(crate) async fn check_headers(
    new: &Remote,
    old: &Remote,
    wire: &Wire,
    spec: &ServerSpec,
) -> Result<()> {
    match list(new, new.headers.clone(), wire, spec).await {
        Err(error)
            if is_refusal(&error) && list(old, old.headers.clone(), wire, spec).await.is_ok() =>
        {
            let message =
                format!("the server rejected the new headers, so the earlier ones stay: {error}");
            let hint = hint!["check that the key is whole, current and for this server"];
            Err(Error::new(Code::CredentialRejected, message).with_hint(hint.or(Action::Replace)))
        }
        _ => Ok(()),
    }
}

async fn list_with(remote: &Remote, wire: &Wire, spec: &ServerSpec, token: &str) -> Result<()> {
    let mut headers = remote.headers.clone();
    headers.extend(remote.token_headers.carrying(token)?);
    list(remote, headers, wire, spec).await
}

async fn list(remote: &Remote, headers: HeaderMap, wire: &Wire, spec: &ServerSpec) -> Result<()> {
    let target = Target::Url {
        url: remote.url.clone(),
        transport: spec.transport,
        headers,
        address_policy: remote.address_policy.clone(),
        client_certificate: remote.client_certificate.clone(),
        tokens: None,
    };
    let startup_deadline = spec.startup_deadline();
    let options = Options {
        remembered: None,
        capabilities: Capabilities::none(),
        startup_deadline,
        on_event: Arc::new(drop),
    };
    let opened = Connection::open(wire, target, options).await;
    let connection = opened.map_err(|failure| failure.error)?;
    let listed = connection.list(ListKind::Tools, startup_deadline).await;
    connection.close().await;
    listed.map(drop).map_err(|failure| failure.error)
}

/// Servers refuse a token with 401 or 403, but also with 400, a JSON-RPC error or a login page.
fn is_refusal(error: &Error) -> bool {
    use Code::*;
    let code = error.code();
    code.class() == Class::SignIn
        || matches!(
            code,
            CredentialRejected | Forbidden | NotMcp | Rpc | RedirectRefused
        )
}

fn not_tried(error: Error) -> Error {
    error
        .context(format!("the token could not be tried, {KEPT}"))
        .with_hint("give it again when the server answers")
}

/// A wrong token of the same shape, since some servers check only the shape until a tool is called.
/// The last characters are left alone: in Base64 they may be padding.
fn misspelt(token: &str) -> String {
    let mut wrong: Vec<char> = token.chars().collect();
    let mut letters = wrong.iter_mut().rev().filter(|c| c.is_ascii_alphanumeric());
    match letters.nth(2) {
        Some(c) => *c = if *c == '0' { '1' } else { '0' },
        None => wrong.push('0'),
    }
    wrong.into_iter().collect()
}
