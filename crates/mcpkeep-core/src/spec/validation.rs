//! Checking a spec, with errors that show none of its secrets.

use http::{HeaderName, HeaderValue};
use url::Url;

use super::{ServerSpec, Transport};
use crate::hint::{Hint, Part};
use crate::oauth_settings::is_default;
use crate::text::{display_url_text, excerpt};
use crate::{Code, Error, References, Result, Secret, check_label, client_certificate, hint};

/// Headers that frame a request, or that the protocol sets.
const RESERVED_HEADERS: &[&str] = &[
    "accept",
    "connection",
    "content-length",
    "content-type",
    "host",
    "last-event-id",
    "mcp-method",
    "mcp-name",
    "mcp-protocol-version",
    "mcp-session-id",
    "transfer-encoding",
    "upgrade",
];
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

impl ServerSpec {
    /// Checks all that can be checked without resolving a `${VAR}`.
    pub fn validate(&self) -> Result<()> {
        match (&self.url, &self.command, &self.in_process) {
            (Some(url), None, None) => self.validate_remote(url),
            (None, Some(command), None) => self.validate_local(command),
            (None, None, Some(name)) => check_label("in-process server", name),
            (None, None, None) => Err(invalid(
                "the server has no URL or command",
                "give one of them",
            )),
            _ => Err(invalid(
                "the server has both a URL and a command",
                "keep one of them",
            )),
        }?;
        self.refuse_misplaced_options()?;
        for source in References::of(self).sources {
            source.words()?;
        }
        let in_range = |seconds: &f64| *seconds > 0.0 && *seconds <= MAX_TIMEOUT_SECONDS;
        let mut timeouts = self.timeout.iter().chain(&self.startup_timeout);
        if !timeouts.all(in_range) {
            let hint = "give seconds, above 0 and at most 86400";
            return Err(invalid("a time-out is out of range", hint));
        }
        Ok(())
    }

    fn validate_remote(&self, url: &str) -> Result<()> {
        if !url.contains("${") {
            parse_http_url(url)?;
        }
        client_certificate::validate(self, url)?;
        if !(self.token_headers.values()).all(|value| value.contains(Self::TOKEN_PLACEHOLDER)) {
            let message = "a value of `token_headers` has no place for the key";
            return Err(invalid(
                message,
                r#"write it like {"X-Api-Key": "{token}"}"#,
            ));
        }
        let given = self.headers.iter().map(|(name, it)| (name, it.expose()));
        let templates = self.token_headers.iter().map(|(name, it)| (name, &**it));
        for (name, value) in given.chain(templates) {
            let shown = excerpt(name, 40);
            let Ok(parsed) = HeaderName::try_from(name) else {
                // An invalid name may be a misplaced secret, so it is not shown.
                return Err(invalid(
                    "a header's name is not valid",
                    "write a header as 'Name: value'",
                ));
            };
            if RESERVED_HEADERS.contains(&parsed.as_str()) {
                return Err(invalid(
                    format!("the protocol sets the header `{shown}`"),
                    "leave it out",
                ));
            }
            if HeaderValue::try_from(value).is_err() {
                let (what, hint) = match value.is_ascii() {
                    true => ("a control character", "look for a line break in it"),
                    false => (
                        "a character that is not ASCII",
                        "look for an accent, a curly quote or a no-break space in it",
                    ),
                };
                let message = format!("the value of the header `{shown}` has {what}");
                return Err(invalid(message, hint));
            }
        }
        self.account
            .iter()
            .try_for_each(|label| check_label("account", label))?;
        self.oauth.validate()
    }

    fn validate_local(&self, command: &str) -> Result<()> {
        if command.trim().is_empty() {
            return Err(invalid("the command is empty", "name the program to run"));
        }
        let is_bad_name = |name: &String| name.is_empty() || name.contains(['=', '\0']);
        if self.env.keys().any(is_bad_name) {
            let message = "an environment variable's name is not valid";
            return Err(invalid(message, "write it as NAME=value"));
        }
        let values = self.env.values().map(Secret::expose);
        let words = self.args.iter().chain(&self.cwd).map(String::as_str);
        if values
            .chain(words)
            .chain([command])
            .any(|text| text.contains('\0'))
        {
            let message = "the command or its environment contains a NUL byte";
            return Err(invalid(message, "take it out"));
        }
        Ok(())
    }

    fn refuse_misplaced_options(&self) -> Result<()> {
        let (remote, local) = (self.url.is_some(), self.command.is_some());
        let misplaced = [
            ("headers", !remote && !self.headers.is_empty()),
            ("allow_http", !remote && self.allow_http),
            ("token_headers", !remote && !self.token_headers.is_empty()),
            ("client_cert", !remote && self.client_cert.is_some()),
            ("client_key", !remote && self.client_key.is_some()),
            ("oauth", !remote && !is_default(&self.oauth)),
            ("account", !remote && self.account.is_some()),
            (
                "transport",
                !is_default(&self.transport) && remote == (self.transport == Transport::Stdio),
            ),
            ("args", !local && !self.args.is_empty()),
            ("env", !local && !self.env.is_empty()),
            ("cwd", !local && self.cwd.is_some()),
            ("inherit_env", !local && self.inherit_env),
            ("lazy", !local && self.lazy),
            ("shared", !local && self.shared),
        ];
        let Some((option, _)) = misplaced.iter().find(|(_, misplaced)| *misplaced) else {
            return Ok(());
        };
        let kind = if remote { "remote" } else { "local" };
        Err(invalid(
            format!("`{option}` does not fit a {kind} server"),
            "leave it out",
        ))
    }
}

pub(crate) fn invalid(message: impl Into<String>, hint: impl Into<Hint>) -> Error {
    Error::new(Code::InvalidSpec, message).with_hint(hint)
}

/// Parses a URL that a person gave. Errors leave out the parts that may hold a key.
pub fn parse_http_url(text: &str) -> Result<Url> {
    let text = text.trim();
    let bare = text.split(['?', '#']).next().unwrap_or_default();
    let without_user = bare.rsplit('@').next().unwrap_or_default();
    let shown = excerpt(&display_url_text(without_user), 100);
    let example = "write it like https://mcp.example.com/mcp";
    let refuse = |why: &str| invalid(format!("`{shown}` is not {why}"), example);
    if !text.contains("://") {
        let as_command = hint!["give a local server's program as ", Part::field("command")];
        return Err(refuse("a URL: it has no scheme").with_hint(hint![example].or(as_command)));
    }
    let url = Url::parse(text).map_err(|why| refuse(&format!("a URL: {why}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(refuse("an HTTP or HTTPS URL"));
    }
    if text.contains(char::is_whitespace) {
        return Err(refuse("a URL: it contains a space"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        let hint = hint![
            "send them as 'Authorization: Basic …' with ",
            Part::field("headers")
        ];
        return Err(invalid("the URL contains a user name or password", hint));
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_spec_is_refused_with_a_hint_and_without_its_secret() {
        let entries = [
            json!({}),
            json!({"url": "https://a", "command": "b"}),
            json!({"url": "a.example/mcp?key=SECRET"}),
            json!({"url": "a.example/s/SECRET/mcp"}),
            json!({"url": "ftp://a"}),
            json!({"url": "https://me:SECRET@a"}),
            json!({"url": "https://a", "headers": {"Bearer SECRET": "x"}}),
            json!({"url": "https://a", "headers": {"A": "SECRET\n"}}),
            json!({"url": "https://a", "headers": {"Mcp-Session-Id": "x"}}),
            json!({"url": "https://a", "env": {"A": "b"}}),
            json!({"url": "https://a", "type": "stdio"}),
            json!({"url": "https://a", "timeout": 0}),
            json!({"url": "https://a", "oauth": {"extra_params": {"State": "x"}}}),
            json!({"url": "https://a", "oauth": {"client_secret": "SECRET"}}),
            json!({"url": "https://a", "oauth": {"grant_type": "client_credentials"}}),
            json!({"url": "https://a", "oauth": {"redirect_uri": "http://a/callback"}}),
            json!({"url": "https://a", "token_headers": {"X-Key": "SECRET"}}),
            json!({"url": "https://a", "token_headers": {"Host": "{token}"}}),
            json!({"url": "https://a", "client_key": "-----BEGIN SECRET"}),
            json!({"url": "https://a", "client_cert": "SECRET"}),
            json!({"url": "http://a", "client_cert": "-----BEGIN SECRET"}),
            json!({"command": "a", "client_cert": "-----BEGIN SECRET"}),
            json!({"command": " "}),
            json!({"command": "a", "allow_http": true}),
            json!({"command": "a", "transport": "sse"}),
            json!({"url": "https://a", "shared": true}),
            json!({"url": "https://a", "lazy": true}),
            json!({"url": "https://a", "inherit_env": true}),
        ];
        for entry in entries {
            let spec: ServerSpec = serde_json::from_value(entry.clone()).unwrap();
            let error = spec.validate().expect_err(&entry.to_string());
            assert!(
                error.hint().is_some() && !error.message().contains("SECRET"),
                "{error}"
            );
        }
    }
}
