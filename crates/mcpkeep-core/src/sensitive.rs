//! Which parts of a spec are secrets. Statuses, errors, logs and exports all hide the same ones.
//!
//! Headers and environment values are secret unless they plainly are not. In arguments and URL
//! paths, where most text is harmless, a secret is known by its label or its look. A `${VAR}` is
//! never one.

use std::path::Path;

use crate::references::literal_part;

/// Shorter values, such as `1` or `true`, are no secrets, and hiding them would garble messages.
pub(crate) const MIN_SECRET_BYTES: usize = 6;
const MIN_TOKEN_BYTES: usize = 20;
/// A path has few long words, so a shorter one is enough to stand out there.
const MIN_PATH_TOKEN_BYTES: usize = 16;
const LABELS: &str = "auth bearer cookie credential key pass pwd secret session signature token";
/// Path segments that come just before a secret, as in `/api/mcp/s/SECRET/mcp`.
const PATH_LABELS: &str = "s key keys apikey api-key api_key secret secrets token tokens";
/// The last words of names that hold an ordinary setting, as in `AWS_REGION`.
const SETTING_LABELS: &str = "dir directory encoding env environment folder format host lang \
    language level locale mode model port profile region stage timeout timezone toolsets transport \
    tz units version zone";
const TOKEN_STARTS: &str = "sk- sk_ rk_ ghp_ gho_ github_pat_ glpat- xox AKIA AIza eyJ";

/// The words of a text that look like generated keys.
pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let is_random = |word: &str| {
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        word.len() >= MIN_TOKEN_BYTES && digits >= 2
    };
    let is_issued = |word: &str| {
        word.len() >= 12 && TOKEN_STARTS.split(' ').any(|start| word.starts_with(start))
    };
    words(text).filter(move |word| is_random(word) || is_issued(word))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-+%".contains(c))
}

/// Whether a text holds something that looks like a generated key.
pub fn has_token(text: &str) -> bool {
    tokens(&literal_part(text)).next().is_some()
}

/// Whether a header, option or variable of this name is likely to hold a secret.
pub fn is_secret_label(label: &str) -> bool {
    let label = label.to_ascii_lowercase();
    let mut words = label.split(|c: char| !c.is_ascii_alphanumeric());
    LABELS.split(' ').any(|word| label.contains(word))
        || words.any(|word| matches!(word, "pat" | "pin" | "pw"))
}

/// Whether the value of a header, variable or query parameter is plainly no secret.
pub fn is_plain_value(label: &str, value: &str) -> bool {
    let literal = literal_part(value);
    let is_path = value.starts_with("${") && literal.starts_with('/') && !has_token(value);
    match literal.trim() {
        "" | "Bearer" | "Basic" | "Token" | "token" => true,
        _ if is_secret_label(label) => false,
        literal => is_path || literal.len() < MIN_SECRET_BYTES || is_setting(label, literal),
    }
}

/// Whether the name is that of an ordinary setting, and the value is made of ordinary words.
pub fn is_setting(label: &str, value: &str) -> bool {
    let last = label.rsplit(['_', '-', '.']).next().unwrap_or_default();
    // As in `west`, `Paris`, `US`, `v2` and `8080`.
    let is_word = |word: &str| {
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let rest = letters.strip_prefix(|c: char| c.is_ascii_uppercase());
        let is_cased = rest
            .unwrap_or(letters)
            .bytes()
            .all(|b| b.is_ascii_lowercase());
        let is_short = word.len() <= 3 && word.bytes().all(|b| b.is_ascii_alphanumeric());
        is_short || is_cased && letters.len() <= 14 && word.len() - letters.len() <= 6
    };
    let mut labels = SETTING_LABELS.split(' ');
    labels.any(|known| known.eq_ignore_ascii_case(last))
        && value.split(['-', '_', '.', '/', ',']).all(is_word)
        && !has_token(value)
}

/// Each segment of a URL's path, and whether it is a secret.
pub fn path_segments(path: &str) -> impl Iterator<Item = (&str, bool)> {
    let mut previous = "";
    path.split('/').map(move |segment| {
        let label = std::mem::replace(&mut previous, segment);
        (segment, is_secret_segment(label, segment))
    })
}

fn is_secret_segment(previous: &str, segment: &str) -> bool {
    let literal = literal_part(segment);
    let mut labels = PATH_LABELS.split(' ');
    let follows_label = labels.any(|label| label.eq_ignore_ascii_case(previous));
    let is_assignment = literal
        .split_once('=')
        .is_some_and(|(name, value)| is_secret_label(name) && !value.is_empty());
    // Short hexadecimal keys, and Base64 that happens to have no digits.
    let is_random = |word: &str| {
        let count = |is: fn(&u8) -> bool| word.bytes().filter(is).count();
        let is_mixed = count(u8::is_ascii_uppercase).min(count(u8::is_ascii_lowercase)) >= 4;
        let has_digits = count(u8::is_ascii_digit) >= 2 && !word.contains(['-', '_']);
        word.len() >= MIN_PATH_TOKEN_BYTES && !word.contains('%') && (is_mixed || has_digits)
    };
    (follows_label && literal.len() >= MIN_SECRET_BYTES)
        || is_assignment
        || has_token(segment)
        || words(&literal).any(is_random)
}

/// The path and the query of a URL, which need not be valid yet.
fn path_and_query(url: &str) -> (&str, &str) {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    (rest.split_once('/').map_or("", |(_, path)| path), query)
}

/// Every part of a URL that may be a secret, as it is written there.
pub fn in_url(url: &str) -> impl Iterator<Item = &str> {
    let (path, query) = path_and_query(url);
    let segments = path_segments(path).filter(|(_, is_secret)| *is_secret);
    let segments = segments.flat_map(|(segment, _)| [segment, value_of(segment)]);
    let parts = segments.flat_map(|segment| tokens(segment).chain([segment]));
    parts.chain(query.split('&').map(value_of))
}

fn value_of(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(_, value)| value)
}

/// Whether a URL is itself a credential. Other query values are hidden too, but only to be safe.
pub fn url_has_credential(url: &str) -> bool {
    let (path, query) = path_and_query(url);
    let is_credential = |pair: &str| {
        let is_labelled = pair.split_once('=');
        is_labelled.is_some_and(|(name, _)| is_secret_label(name)) || has_token(pair)
    };
    path_segments(path).any(|(_, is_secret)| is_secret) || query.split('&').any(is_credential)
}

/// Every part of a command's arguments that may be a secret.
pub fn in_arguments(args: &[String]) -> Vec<&str> {
    let (mut found, mut flag) = (Vec::new(), "");
    for arg in args {
        if is_secret_argument(flag, arg) {
            // A program may echo the argument whole, or only the value in it.
            let last_word = arg.rsplit(' ').next().unwrap_or_default();
            found.extend([arg, value_of(arg), last_word]);
            found.extend(tokens(arg).chain(url_password(arg)));
            found.extend(in_url(arg).filter(|_| arg.contains("://")));
        }
        flag = arg;
    }
    found
}

fn url_password(text: &str) -> Option<&str> {
    let (user, _) = text.split_once("://")?.1.rsplit_once('@')?;
    let (_, password) = user.split_once(':')?;
    Some(password).filter(|password| !password.is_empty())
}

/// Whether an argument holds a secret. `flag` is the argument before it.
pub fn is_secret_argument(flag: &str, arg: &str) -> bool {
    let is_flag = flag.starts_with('-') && !flag.contains('=');
    let follows_label = is_flag && (is_secret_label(flag) || matches!(flag, "-H" | "--header"));
    let is_assignment = matches!(flag, "-e" | "--env") && arg.contains('=');
    // As in `--token=x`, `Authorization: x`, `{"key": "x"}` and a shell's `run --token x`.
    let labelled = arg
        .match_indices(['=', ':', ' '])
        .take(256)
        .any(|(at, mark)| {
            let mut words = arg[..at].rsplit(['/', ' ', '?', '&', ',', '{']);
            let label = words.next().unwrap_or_default();
            (mark != " " || label.starts_with('-'))
                && is_secret_label(label)
                && !is_plain_value(label, &arg[at + 1..])
        });
    let literal = literal_part(arg);
    let has_credentials = literal.contains("://") && {
        let (path, query) = path_and_query(&literal);
        let mut values = query.split('&').filter_map(|pair| pair.split_once('='));
        url_password(&literal).is_some()
            || path_segments(path).any(|(_, is_secret)| is_secret)
            || values.any(|(name, value)| !is_plain_value(name, value))
    };
    let value = arg.split_once(['=', ':']).map_or(arg, |(_, value)| value);
    (follows_label && !arg.starts_with("--") && !is_plain_value(flag, value))
        || (is_assignment && !is_plain_value("", value))
        || labelled
        || has_credentials
        || (has_token(arg) && !Path::new(arg).is_absolute())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_in_a_path_is_known_by_its_label_or_its_look() {
        let secrets = |path| {
            let found = path_segments(path).filter(|(_, is_secret)| *is_secret);
            found.map(|(segment, _)| segment).collect::<Vec<_>>()
        };
        for (path, secret) in [
            ("/api/mcp/s/hunter-two/mcp", "hunter-two"),
            ("/0f1e2d3c4b5a6978/sse", "0f1e2d3c4b5a6978"),
            ("/mcp/QmFzZVNpeHRyZmxvdXJz", "QmFzZVNpeHRyZmxvdXJz"),
            ("/sk-live-abcdefgh/mcp", "sk-live-abcdefgh"),
            ("/api_key=abc/mcp", "api_key=abc"),
        ] {
            assert_eq!(secrets(path), [secret]);
        }
        for plain in [
            "/.well-known/oauth-protected-resource/v1/mcp",
            "/auth/realms/production/protocol/openid-connect/token",
            "/api/2025-06-18/servers/github-enterprise/mcp",
            "/s/${A_RATHER_LONG_NAME_2024}/mcp",
        ] {
            assert_eq!(secrets(plain), [""; 0]);
        }
    }

    #[test]
    fn a_setting_is_plain_only_if_its_name_and_its_value_both_are() {
        for (label, value, is_plain) in [
            ("REGION", "eu-west-1", true),
            ("X-Api-Version", "2025-06-18", true),
            ("TZ", "Europe/Paris", true),
            ("NODE_ENV", "production", true),
            ("ANYTHING", "eu-west-1", false),
            ("SECRET_REGION", "eu-west-1", false),
            ("REGION", "s3cr3t", false),
            ("MODEL", "sk-live-abcdefgh", false),
            ("DB_HOST", "me:hunter@db", false),
        ] {
            assert_eq!(is_plain_value(label, value), is_plain, "{label}={value}");
        }
    }

    #[test]
    fn a_query_is_a_credential_only_by_its_label_or_its_look() {
        assert!(url_has_credential("http://a/mcp?api_key=x"));
        assert!(url_has_credential("http://a/s/hunter-two"));
        assert!(!url_has_credential("http://a/mcp?toolsets=repos,issues"));
    }
}
