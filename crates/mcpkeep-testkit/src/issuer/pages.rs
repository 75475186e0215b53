//! What the issuer shows to a person.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::ledger::Authorization;
use crate::site::Reply;

const STYLE: &str = "
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { margin: 0; min-height: 100vh; display: grid; place-items: center;
  background: light-dark(#f3f4f6, #14161a) }
main { box-sizing: border-box; width: min(27rem, 92vw); padding: 2rem; border-radius: 12px;
  background: light-dark(#fff, #20232a); box-shadow: 0 2px 16px #0002; overflow-wrap: anywhere }
h1 { margin: .25rem 0 1rem; font-size: 1.3rem }
small, dt { color: light-dark(#59616e, #a3abb8); font-size: .85rem }
dd { margin: 0 0 .75rem }
form { display: flex; gap: .75rem; margin: 1.5rem 0 1rem }
button { flex: 1; padding: .6rem; font: inherit; cursor: pointer; border-radius: 8px;
  border: 1px solid #8886; background: none }
button[value=allow] { background: #2458d6; border-color: #2458d6; color: #fff }
";

pub(super) fn consent(authorization: &Authorization, ticket: &str) -> Reply {
    let title = format!("Allow {} to use your account?", authorization.client.name);
    let content = html! {
        dl {
            @if let Some(resource) = &authorization.resource {
                dt { "Server" } dd { (resource) }
            }
            @if !authorization.scopes.is_empty() {
                dt { "Permissions" } dd { (authorization.scopes.join(", ")) }
            }
            dt { "You will return to" } dd { (authorization.redirect_uri) }
        }
        form method="post" action="consent" {
            input type="hidden" name="ticket" value=(ticket);
            button name="decision" value="deny" { "Deny" }
            button name="decision" value="allow" { "Allow" }
        }
        small { "This is a demonstration. There is no real account behind it." }
    };
    page(200, &title, content)
}

pub(super) fn problem(text: &str) -> Reply {
    page(400, "Cannot sign in", html! { p { (text) } })
}

fn page(status: u16, title: &str, content: Markup) -> Reply {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body { main { small { "mcpkeep test issuer" } h1 { (title) } (content) } }
        }
    };
    Reply::html(status, page)
}
