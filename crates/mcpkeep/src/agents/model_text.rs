//! How a model is told what to do next. It can call our tools, and for anything else it has to ask
//! the user.

use mcpkeep_core::hint::{Action, Reader, Subject};
use mcpkeep_core::is_loopback;
use url::Url;

use crate::env::DEFAULT_NAME;

/// Words hints for a model that has our own tools.
#[derive(Debug, Clone, Copy)]
pub struct ModelReader;

impl Reader for ModelReader {
    fn action(&self, action: Action, subject: &Subject) -> Option<String> {
        let server = Some(subject.server.as_str()).filter(|name| !name.is_empty());
        let server = server.unwrap_or("the server");
        let user_must = match action {
            Action::SignIn => {
                return Some(format!(
                    "call mcp_force_reconnect for {server}, which gives a sign-in link"
                ));
            }
            Action::Reconnect => return Some(format!("call mcp_force_reconnect for {server}")),
            Action::ListServers => return Some("call mcp_list_servers".to_owned()),
            Action::ListTools => return Some("list the tools again".to_owned()),
            Action::Decide => {
                // Only the operator has a terminal, and other tenants are not the operator.
                let by_command = match subject.tenant == DEFAULT_NAME {
                    true => "with `mcpkeep approvals` in their own terminal, ",
                    false => "",
                };
                return Some(format!(
                    "ask the user to decide it {by_command}on mcpkeep's page, or through its API"
                ));
            }
            Action::SignInAgain => "sign in anew to",
            Action::SignOut => "sign out of",
            Action::GiveToken => "give a token for",
            Action::Enable => "enable",
            Action::Approve => "review and approve the tools of",
            Action::Edit | Action::Replace => "change the settings of",
            Action::Remove => "remove",
            _ => return None,
        };
        Some(format!("ask the user to {user_must} {server} in mcpkeep"))
    }
}

/// Tells the model what to do with a sign-in link, and what to do `afterwards`.
pub(crate) fn sign_in_link(url: &str, afterwards: &str) -> String {
    let mut text =
        format!("Show them this link, and {afterwards} once they have signed in:\n\n{url}");
    let redirect = Url::parse(url).ok().and_then(|url| {
        let (_, redirect) = url.query_pairs().find(|(name, _)| name == "redirect_uri")?;
        Url::parse(&redirect).ok()
    });
    if redirect.is_some_and(|redirect| is_loopback(&redirect)) {
        text += "\n\nIf their browser is on another machine, its last page will not load. They then copy that \
            page's address, and give it to mcpkeep as the sign-in's callback.";
    }
    text
}
