//! The next step, for errors that arose where the server's name was not known.

use mcpkeep_core::text::{excerpt, nearest};
use mcpkeep_core::{Class, Code, Error};
use mcpkeep_store::Key;

use crate::DEFAULT_NAME;

/// How the OAuth crate, which knows no server's name, offers a token.
const NAMELESS_PASTE: &str = "`login --token-stdin`";
/// The same for a new connection.
const NAMELESS_RECONNECT: &str = "`reconnect`";
const NAME_THE_AUDIENCE: &str = "the provider may need to be told whom the token is for: add the server again \
    with --replace and --oauth-param audience=… (`oauth.extra_params`) or --resource (`oauth.resource`)";

/// `mcpkeep VERB NAME`, with whatever it takes to reach this tenant's agent.
pub(crate) fn command(verb: &str, server: &Key) -> String {
    let scopes = [("--tenant", &server.tenant), ("--agent", &server.agent)];
    let flags = scopes
        .iter()
        .filter(|(_, name)| *name != DEFAULT_NAME)
        .map(|(flag, name)| format!(" {flag} {}", quoted(name)));
    format!("mcpkeep {verb} {}", server.name)
        .trim_end()
        .to_owned()
        + &flags.collect::<String>()
}

fn quoted(word: &str) -> String {
    let plain = word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.@/:".contains(c));
    if plain {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Gives the error a hint for this server. One that it has already comes first.
pub(crate) fn advise(error: Error, server: &Key) -> Error {
    let run = |verb: &str| format!("`{}`", command(verb, server));
    let paste = || format!("`{} --token-stdin`", command("login", server));
    let own = error
        .hint()
        .map(|own| own.replace(NAMELESS_RECONNECT, &run("reconnect")));
    let oauth_cannot_start = matches!(
        error.code(),
        Code::ClientRequired
            | Code::RegistrationRefused
            | Code::OAuthUnavailable
            | Code::UnsafeMetadata
    );
    let hint = match (error.code(), own) {
        (_, Some(own)) if own.contains(NAMELESS_PASTE) => own.replace(NAMELESS_PASTE, &paste()),
        (_, Some(own)) if oauth_cannot_start && !own.contains("--token-stdin`") => {
            format!("{own}; or give a token with {}", paste())
        }
        (_, Some(own)) => own,
        _ if oauth_cannot_start => format!(
            "give a token with {}, or add the server again with --client-id",
            paste()
        ),
        (Code::TokenRejected, _) => {
            format!("give another with {}, or run {}", paste(), run("login"))
        }
        (Code::NewTokenRejected, _) => NAME_THE_AUDIENCE.to_owned(),
        (Code::CredentialRejected, _) => {
            let hint = format!(
                "repeat `{} URL` with the right --header 'Authorization: …', or the right OAuth client",
                command("add", server)
            );
            return error
                .context("the configured credential was rejected")
                .with_hint(hint);
        }
        (Code::Forbidden, _) => format!(
            "check that this account may use the server, then run {}",
            run("reconnect")
        ),
        (Code::MessageTooLarge, _) => {
            "ask for less at a time, or raise --max-message-bytes".to_owned()
        }
        (Code::NotAllowed | Code::Closed, _) => return error,
        (Code::Disabled, _) => format!("run {}", run("enable")),
        (Code::NotMcp, _) => {
            "check the URL, which often ends in /mcp or /sse, and add it again with --replace"
                .to_owned()
        }
        (Code::ProcessExited, _) => {
            "run the command by hand to see why it ends, and check its arguments and --env"
                .to_owned()
        }
        (Code::UnreadableRecord, _) => {
            format!("run {}; other servers are not affected", run("login"))
        }
        (Code::OutcomeUnknown, _) => {
            "check whether it took effect before you call it again".to_owned()
        }
        (Code::Rpc, _) => format!("{} lists the tools and their arguments", run("tools")),
        _ => match error.class() {
            Class::SignIn => format!("run {}", run("login")),
            Class::Transient => {
                format!("try again later; {} shows which step fails", run("doctor"))
            }
            Class::Final => format!("{} shows which step fails", run("doctor")),
            _ => return error,
        },
    };
    error.with_hint(hint)
}

/// As [`advise`], for a server that a person has signed in to. A plain `login` leaves a grant alone,
/// so where that grant may be the trouble, the way out has to be named.
pub(crate) fn advise_signed_in(error: Error, server: &Key) -> Error {
    let force = || format!("`{} --force`", command("login", server));
    let hint = match (error.code(), error.hint()) {
        (Code::Forbidden, None) => format!(
            "check that this account may use the server, then run `{}`; {} signs in with another",
            command("reconnect", server),
            force()
        ),
        // A provider that refuses a refresh in words of its own looks like one that is down.
        (Code::IssuerUnavailable, None) => format!(
            "wait for the provider, since the sign-in is kept; if this lasts, {} makes a new one",
            force()
        ),
        _ => return advise(error, server),
    };
    error.with_hint(hint)
}

pub(crate) fn damaged_server(error: Error, server: &Key) -> Error {
    error.with_hint(format!(
        "run `{}` and add it again; other servers are not affected",
        command("remove", server)
    ))
}

/// "There is no such thing", with the nearest name if one is close, else `otherwise`.
pub(crate) fn unknown<'a>(
    code: Code,
    message: &str,
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
    otherwise: String,
) -> Error {
    let hint = nearest(typed, known).map_or(otherwise, |near| {
        format!("did you mean `{}`?", excerpt(near, 128))
    });
    Error::new(code, format!("{message} `{}`", excerpt(typed, 128))).with_hint(hint)
}
