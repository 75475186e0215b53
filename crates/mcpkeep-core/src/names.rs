//! The names of servers, tenants and agents.

use std::borrow::Borrow;

use compact_str::CompactString;
use serde::Serialize;

use crate::text::excerpt;
use crate::{Code, Error, Result};

/// Leaves room in a 48-character tool name for the separator, a few letters and a hash.
const MAX_NAME_BYTES: usize = 32;
const MAX_LABEL_BYTES: usize = 200;

/// A server's name: lowercase letters, digits and single hyphens. It has no underscore, so it is an
/// unambiguous prefix for the server's tools.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, derive_more::Display)]
#[serde(transparent)]
pub struct ServerName(CompactString);

impl ServerName {
    /// Lowers the case, and turns spaces, dots and underscores into hyphens.
    pub fn new(typed: &str) -> Result<Self> {
        let refuse = |why: &str| {
            let message = format!("`{}` cannot name a server: {why}", excerpt(typed, 60));
            Error::new(Code::InvalidName, message)
                .with_hint("use a short name of letters, digits and hyphens, such as `linear`")
        };
        if typed.contains("://") {
            let message = "a URL cannot name a server";
            return Err(Error::new(Code::InvalidName, message)
                .with_hint("give a name first, and then the URL"));
        }
        let words = typed
            .split([' ', '-', '_', '.'])
            .filter(|word| !word.is_empty());
        let name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        if let Some(odd) = name
            .chars()
            .find(|c| !c.is_ascii_alphanumeric() && *c != '-')
        {
            return Err(refuse(&format!("it contains {odd:?}")));
        }
        match name.len() {
            0 => Err(refuse("it has no letters or digits")),
            1..=MAX_NAME_BYTES if name == "mcp" => Err(refuse("our own tools use that prefix")),
            1..=MAX_NAME_BYTES => Ok(Self(name.into())),
            _ => Err(refuse(&format!(
                "it is longer than {MAX_NAME_BYTES} characters"
            ))),
        }
    }

    /// The normalised name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for ServerName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Checks the opaque name of a tenant, agent or account. `what` says which, for the message.
pub fn check_label(what: &str, label: &str) -> Result<()> {
    let why = match label.len() {
        0 => "is empty",
        1..=MAX_LABEL_BYTES if label.contains(char::is_control) => "contains a control character",
        1..=MAX_LABEL_BYTES => return Ok(()),
        _ => "is too long",
    };
    Err(
        Error::new(Code::InvalidName, format!("the {what} name {why}")).with_hint(format!(
            "use from 1 to {MAX_LABEL_BYTES} bytes of printable text"
        )),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_normalised() {
        assert_eq!(
            ServerName::new(" My_Server.v2 ").unwrap().as_str(),
            "my-server-v2"
        );
    }

    #[test]
    fn unusable_names_are_refused() {
        for name in [
            "",
            "--",
            "MCP",
            "a/b",
            "naïve",
            "a\nb",
            "https://a",
            &"x".repeat(33),
        ] {
            assert_eq!(
                ServerName::new(name).unwrap_err().code(),
                Code::InvalidName,
                "{name}"
            );
        }
    }

    #[test]
    fn labels_are_opaque_but_bounded() {
        assert!(check_label("tenant", "Zoë/acme corp").is_ok());
        for label in ["", "a\0", &"é".repeat(101)] {
            assert!(check_label("tenant", label).is_err());
        }
    }
}
