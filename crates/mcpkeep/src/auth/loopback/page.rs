//! The page that a person sees on coming back from their provider.

use maud::{DOCTYPE, PreEscaped, html};
use mcpkeep_core::{Class, Code, Error, State, Status};

use crate::auth::SignedIn;
use crate::auth::callback::already_used;

const STYLE: &str = "\
:root{color-scheme:light dark}\
body{margin:0;min-height:100vh;display:grid;place-items:center;font:16px/1.55 system-ui,sans-serif;\
background:light-dark(#f6f7f9,#14161a);color:light-dark(#1b1f24,#e8eaed)}\
main{max-width:28rem;margin:1rem;padding:2rem 2.25rem;border-radius:14px;overflow-wrap:anywhere;\
background:light-dark(#fff,#1e2127);border-top:4px solid #c2790a;box-shadow:0 2px 16px #0002}\
main[data-outcome=connected]{border-color:#1a9255}main[data-outcome=failed]{border-color:#d1453b}\
h1{margin:0 0 .5rem;font-size:1.4rem}p{margin:.5rem 0}small{opacity:.6}";

/// A page that says how a sign-in ended, for a program that has its own callback route.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CallbackPage {
    /// The HTTP status to answer with.
    pub status: u16,
    /// The whole document. It has no script, and loads nothing.
    pub html: String,
    /// `connected`, `signed-in`, `used`, `declined`, `expired`, `pending` or `failed`.
    pub outcome: &'static str,
    /// The heading, for a program that draws the page itself.
    pub title: String,
    /// What happened, as plain text. It may hold a server's name, so escape it.
    pub text: String,
    /// The reason to show below the text. It may quote a provider, so escape it.
    pub error: Option<Error>,
}

impl CallbackPage {
    /// The headers to send with it. They keep the code in its URL out of caches and referrers.
    pub const HEADERS: &[(&str, &str)] = &[
        ("content-type", "text/html; charset=utf-8"),
        ("cache-control", "no-store"),
        ("referrer-policy", "no-referrer"),
        ("x-content-type-options", "nosniff"),
        (
            "content-security-policy",
            "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
        ),
    ];

    /// The page for what `complete_sign_in` returned.
    pub fn new(outcome: &Result<SignedIn, Error>) -> Self {
        const TRY_AGAIN: &str = "Nothing has changed. Ask for a new link to try again.";
        let error = match outcome {
            Ok(signed_in) => return Self::after_sign_in(signed_in.status.as_ref()),
            Err(error) => error,
        };
        let (status, outcome, title, text) = match (error.code(), error.class()) {
            // Most often a reload, so it must not read as if the sign-in had failed.
            _ if *error == already_used() => {
                let text = "The sign-in that it began has been received. You can close this tab.";
                (409, "used", "This link has been used", text)
            }
            (Code::SignInDeclined, _) => (200, "declined", "Sign-in declined", TRY_AGAIN),
            (Code::SignInCancelled, _) => (410, "expired", "Sign-in cancelled", TRY_AGAIN),
            (Code::SignInExpired, _) => (410, "expired", "This link has expired", TRY_AGAIN),
            (_, Class::Transient) => (
                503,
                "pending",
                "Not finished yet",
                "Reload this page in a moment.",
            ),
            _ => (400, "failed", "Sign-in failed", "Nothing has changed."),
        };
        let reason = matches!(outcome, "pending" | "failed").then_some(error);
        Self::render(status, outcome, title, text, reason)
    }

    fn after_sign_in(status: Option<&Status>) -> Self {
        let reason = status.and_then(|status| status.state.error());
        match status.map(|status| (&status.name, &status.state)) {
            Some((name, State::Ready { .. })) => {
                let text = format!("{name} is ready. You can close this tab.");
                Self::render(200, "connected", "Connected", &text, None)
            }
            Some((name, State::Failed { .. } | State::NeedsAuth { .. })) => {
                let text = format!("You signed in, but {name} cannot be used yet.");
                Self::render(200, "failed", "Connection failed", &text, reason)
            }
            _ => {
                let text = "Your sign-in is saved, and is used as soon as the server connects. You can close this tab.";
                Self::render(200, "signed-in", "Signed in", text, reason)
            }
        }
    }

    fn render(
        status: u16,
        outcome: &'static str,
        title: &str,
        text: &str,
        error: Option<&Error>,
    ) -> Self {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · mcpkeep" }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    main data-outcome=(outcome) {
                        h1 { (title) }
                        p { (text) }
                        @if let Some(error) = error {
                            p { "Reason: " (error.message()) "." }
                            @if let Some(hint) = error.hint() { p { "Next: " (hint) "." } }
                        }
                        small { "mcpkeep" }
                    }
                }
            }
        };
        Self {
            status,
            html: page.into_string(),
            outcome,
            title: title.to_owned(),
            text: text.to_owned(),
            error: error.cloned(),
        }
    }
}
