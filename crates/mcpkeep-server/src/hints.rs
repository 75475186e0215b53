//! Wording a hint for an HTTP caller: as a route for a program, and as a button for a person.
//!
//! A request is answered inside [`with_reader`], so [`for_caller`] can word any error or status in
//! its reply. No reader here is told of the operator's settings.

use http::HeaderMap;
use http::header::AUTHORIZATION;
use mcpkeep::hint::{Action, Reader, Subject, Worded};
use mcpkeep::protocol::ModelReader;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The header in which the Connect page sends its token.
pub(crate) const PAGE_TOKEN: &str = "mcpkeep-page-token";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

type AnyReader = &'static (dyn Reader + Sync);

tokio::task_local! {
    static READER: AnyReader;
}

/// Runs the work of one request, whose caller is `reader`.
pub(crate) fn with_reader<F: Future>(
    reader: AnyReader,
    work: F,
) -> impl Future<Output = F::Output> {
    READER.scope(reader, work)
}

/// The reader of the current request. A stream outlives its request, so it must keep this.
pub(crate) fn current_reader() -> AnyReader {
    READER.try_with(|reader| *reader).unwrap_or(&ApiReader)
}

pub(crate) fn for_caller<T: Worded>(value: T) -> T {
    value.worded(current_reader())
}

/// The reader for the request with these headers. A key takes precedence over a page login.
pub(crate) fn reader_for(headers: &HeaderMap) -> AnyReader {
    match headers.contains_key(PAGE_TOKEN) && !headers.contains_key(AUTHORIZATION) {
        true => &PageReader,
        false => &ApiReader,
    }
}

struct ApiReader;

impl Reader for ApiReader {
    fn action(&self, action: Action, subject: &Subject) -> Option<String> {
        let segment = |name: &str, placeholder: &str| match name {
            "" => placeholder.to_owned(),
            _ => utf8_percent_encode(name, ESCAPED).to_string(),
        };
        let servers = format!("/v1/agents/{}/servers", segment(&subject.agent, "{agent}"));
        let server = format!("{servers}/{}", segment(&subject.server, "{name}"));
        Some(match action {
            Action::SignIn => format!("sign in with `POST {server}/login`"),
            Action::SignInAgain => format!(r#"send `{{"force": true}}` to `POST {server}/login`"#),
            Action::SignOut => format!("sign out with `POST {server}/logout`"),
            Action::GiveToken => format!("give a token with `POST {server}/token`"),
            Action::Reconnect => format!("reconnect with `POST {server}/reconnect`"),
            Action::Enable => format!("enable it with `POST {server}/enable`"),
            Action::Approve => format!("approve its tools with `POST {server}/approve`"),
            Action::Decide => "have a person decide it with `POST /v1/approvals/{id}`".to_owned(),
            Action::ListApprovals => "send `GET /v1/approvals`".to_owned(),
            Action::ListCalls => "send `GET /v1/calls`".to_owned(),
            Action::Edit => format!("send `PUT {server}` again"),
            Action::Replace => format!("replace it with `PUT {server}`"),
            Action::Remove => format!("remove it with `DELETE {server}`"),
            Action::ListTools => format!("list its tools with `GET {server}/tools`"),
            Action::ListServers => format!("list the servers with `GET {servers}`"),
            Action::Prune => format!("reconcile with `PUT {servers}?prune=true`"),
            _ => return None,
        })
    }
}

pub(crate) struct PageReader;

impl Reader for PageReader {
    fn action(&self, action: Action, _: &Subject) -> Option<String> {
        let phrase = match action {
            Action::SignIn => "press Connect",
            Action::SignInAgain => "choose Sign out in its menu, and then press Connect",
            Action::SignOut => "choose Sign out in its menu",
            Action::GiveToken => "choose Use a token in its menu",
            Action::Reconnect => "press Retry, or choose Reconnect in its menu",
            Action::Enable => "press Enable",
            Action::Approve => "click its name, and press Approve",
            Action::Decide => "press Allow once at the top of the page",
            Action::ListApprovals => "look at the top of the page",
            Action::ListCalls => "open Activity",
            Action::Edit | Action::Replace => "choose Edit in its menu, and save it",
            Action::Remove => "choose Remove in its menu",
            Action::ShowLogs => "click its name, and open Log",
            Action::ListTools => "click its name to see its tools",
            Action::ListServers => "look at the list of servers",
            _ => return None,
        };
        Some(phrase.to_owned())
    }

    /// The page's forms set no other field of a spec.
    fn field(&self, name: &str) -> Option<String> {
        match name {
            "url" => Some("URL".to_owned()),
            "headers" => Some("headers".to_owned()),
            _ => None,
        }
    }
}

/// A model whose host is connected to one server only, and so has none of mcpkeep's own tools.
pub(crate) struct SingleServerReader;

impl Reader for SingleServerReader {
    fn action(&self, action: Action, subject: &Subject) -> Option<String> {
        let verb = match action {
            Action::SignIn => "sign in to",
            Action::Reconnect => "reconnect",
            Action::ListServers => return None,
            _ => return ModelReader.action(action, subject),
        };
        Some(format!(
            "ask the user to {verb} {} in mcpkeep",
            subject.server
        ))
    }
}
