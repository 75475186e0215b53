//! The redirect that ends a sign-in, whether a browser delivered it or a person pasted it.

use std::collections::HashMap;

use mcpkeep_core::{Code, Error, Result, Secret};
use url::form_urlencoded;

use crate::document::{describe, quote};
use crate::{Provider, hints};

const MAX_CALLBACK_BYTES: usize = 32 * 1024;
const PARAMS: [&str; 5] = ["code", "error", "error_description", "iss", "state"];

/// An authorization response that has not been verified yet.
#[derive(Clone, derive_more::Debug)]
#[debug("Callback {{ .. }}")]
pub struct Callback {
    state: Secret,
    issuer: Option<String>,
    claim: Claim,
}

#[derive(Clone)]
enum Claim {
    Code(Secret),
    Error {
        error: String,
        description: Option<String>,
    },
}

/// What the provider answered.
#[derive(Debug, Clone)]
pub enum Answer {
    /// An authorization code, for [`exchange`](crate::exchange).
    Code(Secret),
    /// `SignInDeclined` or `SignInFailed`.
    Refused(Error),
}

impl Callback {
    /// Reads a whole URL or a bare query. Quotes around it, line breaks in it and a shell's
    /// backslashes are ignored.
    pub fn parse(pasted: &str) -> Result<Self> {
        if pasted.len() > MAX_CALLBACK_BYTES {
            return Err(malformed("is too long"));
        }
        let cleaned = pasted.replace(|c: char| c.is_whitespace() || c == '\\', "");
        let bare = cleaned.trim_matches(['"', '\'', '`', '<', '>', '“', '”', '‘', '’']);
        let bare = bare.split('#').next().unwrap_or_default();
        // A bare query may have a question mark in one of its values.
        let query = match bare.split_once('?') {
            Some((address, query))
                if address.contains("://") && !address.contains('&') || !address.contains('=') =>
            {
                query
            }
            _ => bare,
        };

        let mut params = HashMap::new();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            if let Some(&name) = PARAMS.iter().find(|&&known| known == name)
                && params.insert(name, value.into_owned()).is_some()
            {
                return Err(malformed(&format!("has `{name}` twice")));
            }
        }
        let issuer = params.remove("iss");
        let mut take = |name| params.remove(name).filter(|value| !value.is_empty());
        let claim = match (take("error"), take("code")) {
            (Some(error), _) => Claim::Error {
                error,
                description: take("error_description"),
            },
            (None, Some(code)) => Claim::Code(code.into()),
            (None, None) => return Err(malformed("has no `code`")),
        };
        let state = take("state")
            .ok_or_else(|| malformed("has no `state`"))?
            .into();
        Ok(Self {
            state,
            issuer,
            claim,
        })
    }

    /// The `state` parameter, which identifies the sign-in attempt.
    pub fn state(&self) -> &str {
        self.state.expose()
    }

    /// Checks `iss` against the provider of that attempt (RFC 9207), byte for byte. Nothing else
    /// in a callback that fails this is used or shown.
    pub fn verify(&self, provider: &Provider) -> Result<Answer> {
        let problem = match &self.issuer {
            Some(issuer) if *issuer != provider.issuer => format!("is from {}", quote(issuer)),
            None if provider.sends_iss => "does not say who it is from".to_owned(),
            _ => return Ok(self.answer()),
        };
        let message = format!(
            "the callback {problem}, and the sign-in began at {}",
            quote(&provider.issuer)
        );
        Err(Error::new(Code::InvalidCallback, message).with_hint(
            "open the sign-in link again, and if you paste the address, paste all of it",
        ))
    }

    fn answer(&self) -> Answer {
        let (error, description) = match &self.claim {
            Claim::Code(code) => return Answer::Code(code.clone()),
            Claim::Error { error, description } => (error.as_str(), description.as_deref()),
        };
        let reason = describe(error, description, &[self.state()]);
        let (code, what) = match error {
            "access_denied" => (Code::SignInDeclined, "the sign-in was declined"),
            _ => (Code::SignInFailed, "the provider refused the sign-in"),
        };
        let (error, hint) = (Error::new(code, reason), hints::hint_for(error));
        Answer::Refused(hint.into_iter().fold(error.context(what), Error::with_hint))
    }
}

fn malformed(problem: &str) -> Error {
    Error::new(Code::InvalidCallback, format!("the callback {problem}"))
        .with_hint("give the whole address that the browser ends on after you sign in, even if that page does not load")
}
