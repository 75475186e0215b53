//! Extracting a bearer token from what a person pasted.

use http::HeaderValue;
use mcpkeep_core::{Code, Error, Result, Secret};

const MAX_TOKEN_BYTES: usize = 16 * 1024;

/// People paste tokens with their header's name, scheme, quotes or a line break.
pub(super) fn bare_token(pasted: &Secret) -> Result<Secret> {
    let text = unquoted(pasted.expose().trim_start_matches('\u{feff}'));
    let value = match text.split_once(':') {
        Some((name, value)) if name.eq_ignore_ascii_case("authorization") => unquoted(value),
        _ => text,
    };
    let token = match value.split_once(' ').unwrap_or((value, "")) {
        (scheme, token) if scheme.eq_ignore_ascii_case("bearer") => unquoted(token),
        _ => value,
    };
    let why = match token.len() {
        0 => "the token is empty",
        1..=MAX_TOKEN_BYTES if token.contains(char::is_whitespace) => {
            "the token has a space or line break inside"
        }
        1..=MAX_TOKEN_BYTES if token.is_ascii() && HeaderValue::try_from(token).is_ok() => {
            return Ok(token.into());
        }
        1..=MAX_TOKEN_BYTES => "the token has characters that no header can carry",
        _ => "the token is longer than 16 KiB",
    };
    Err(Error::new(Code::InvalidInput, why).with_hint("give the token alone, on one line"))
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\'']).trim()
}

#[cfg(test)]
mod tests {
    use super::bare_token;

    #[test]
    fn a_token_is_taken_out_of_whatever_was_pasted_with_it() {
        for pasted in [
            "tok\n",
            "'Bearer tok'",
            "bearer \"tok\"",
            "\"Authorization: Bearer tok\"",
        ] {
            assert_eq!(
                bare_token(&pasted.into()).unwrap().expose(),
                "tok",
                "{pasted}"
            );
        }
        for pasted in [
            "Bearer \n",
            "\"Bearer \"",
            "Bearer ''",
            "Authorization: Bearer",
        ] {
            let error = bare_token(&pasted.into()).unwrap_err();
            assert_eq!(error.message(), "the token is empty", "{pasted}");
        }
    }
}
