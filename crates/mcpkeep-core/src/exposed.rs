//! The names under which a server's tools and prompts are offered to a model.

use crate::{ServerName, digest};

const HASH_CHARS: usize = 8;
/// Goes before a server name that starts with a digit. No server name has a capital.
const LEADING_LETTER: char = 'S';

/// `{server}_{name}`, where that matches `[A-Za-z][A-Za-z0-9_-]*` and fits in `max_chars`.
///
/// Any other name is sanitized and ends in a hash of the original. The result depends only on the
/// arguments, so a name never moves to another tool when a list changes. The server's name is never
/// shortened.
pub fn exposed_name(server: &ServerName, name: &str, max_chars: usize) -> String {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let mut sanitized = exposed_prefix(server);
    let plain = format!("{server}_{name}");
    if plain.starts_with(&sanitized)
        && plain.len() <= max_chars
        && name.chars().all(allowed)
        && !ends_in_hash(&plain)
    {
        return plain;
    }
    let room = max_chars.saturating_sub(sanitized.len() + 1 + HASH_CHARS);
    let safe = name.chars().map(|c| if allowed(c) { c } else { '_' });
    sanitized.extend(safe.take(room));
    sanitized.push('_');
    sanitized.extend(digest([name]).chars().take(HASH_CHARS));
    sanitized
}

/// What all of a server's exposed names start with.
pub fn exposed_prefix(server: &ServerName) -> String {
    match server.as_str().starts_with(char::is_alphabetic) {
        true => format!("{server}_"),
        false => format!("{LEADING_LETTER}{server}_"),
    }
}

/// A name that ends like a hash is hashed too, or it could collide with a sanitized name.
fn ends_in_hash(name: &str) -> bool {
    let tail = name.rsplit('_').next().unwrap_or_default();
    tail.len() == HASH_CHARS && tail.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

/// The name of the server that an exposed name belongs to.
pub fn server_of_exposed(exposed: &str) -> Option<&str> {
    let (server, _) = exposed.split_once('_')?;
    let unlettered = server.strip_prefix(LEADING_LETTER);
    let unlettered = unlettered.filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    Some(unlettered.unwrap_or(server))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn exposed(server: &str, name: &str) -> String {
        exposed_name(&ServerName::new(server).unwrap(), name, 48)
    }

    #[test]
    fn a_plain_name_only_gains_its_prefix() {
        assert_eq!(exposed("linear", "create_issue"), "linear_create_issue");
    }

    #[test]
    fn a_tool_cannot_take_the_sanitized_name_of_another() {
        let sanitized = exposed("s", "a.b");
        assert_ne!(sanitized, exposed("s", "a_b"));
        assert_ne!(
            sanitized,
            exposed("s", sanitized.strip_prefix("s_").unwrap())
        );
    }

    proptest! {
        #[test]
        fn every_exposed_name_is_valid_and_leads_back_to_its_server(
            server in "[a-z0-9]{4,32}", name in ".{0,80}", other in ".{0,80}",
        ) {
            let made = exposed(&server, &name);
            prop_assert!(made.len() <= 48);
            prop_assert!(made.starts_with(|c: char| c.is_ascii_alphabetic()));
            prop_assert!(made.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)));
            prop_assert_eq!(server_of_exposed(&made), Some(server.as_str()));
            prop_assert_eq!(made == exposed(&server, &other), name == other);
        }
    }
}
