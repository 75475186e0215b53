//! A server's configuration, and its validation.

use std::collections::BTreeMap;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;
use wildmatch::WildMatch;

use crate::hint::{Hint, Part};
use crate::oauth_settings::is_default;
use crate::program::program_words;
use crate::text::{display_url, display_url_text, excerpt};
use crate::{
    CatalogRef, Code, Error, OAuthSettings, References, Result, Secret, Writes, check_label,
    client_certificate, hint,
};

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

/// How messages reach a server.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Display,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[display(rename_all = "lowercase")]
pub enum Transport {
    /// Find out: Streamable HTTP, else HTTP+SSE.
    #[default]
    Auto,
    /// Streamable HTTP.
    #[serde(alias = "streamable-http", alias = "streamableHttp")]
    Http,
    /// The older HTTP+SSE.
    Sse,
    /// Lines of JSON over a child process's standard streams, or any byte stream.
    Stdio,
}

/// A server as hosts configure it, with our options. In JSON it is an `mcpServers` entry.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, derive_more::Debug)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Spec))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
// Arguments and queries may hold keys, so only the target is shown.
#[debug("ServerSpec {{ url: {:?}, command: {command:?}, .. }}", self.display_url())]
pub struct ServerSpec {
    /// Where a remote server is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Sent with each request, to the server's own origin only.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
    pub headers: BTreeMap<String, Secret>,
    /// Let headers and tokens go to a public address over plain HTTP, where others can read them.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_http: bool,
    /// Where a pasted key goes, in place of `Authorization: Bearer`. Each value has `{token}` in it.
    /// The server needs a key or a sign-in before it is connected.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub token_headers: BTreeMap<String, String>,
    /// A certificate chain for mutual TLS, as PEM text. A trusted spec may name a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub client_cert: Option<Secret>,
    /// That certificate's private key, given in the same way, unless `client_cert` holds it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub client_key: Option<Secret>,
    /// Which transport to use.
    #[serde(alias = "type", skip_serializing_if = "is_default")]
    pub transport: Transport,
    /// The label of the sign-in. It defaults to the server's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// How to sign in.
    #[serde(skip_serializing_if = "is_default")]
    pub oauth: OAuthSettings,
    /// The program of a local server. It is never run through a shell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The program's arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// The program's environment, on top of a small base.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
    pub env: BTreeMap<String, Secret>,
    /// Give the program this process's whole environment, less mcpkeep's own variables and those
    /// that only other servers' specs refer to.
    #[serde(skip_serializing_if = "is_default")]
    pub inherit_env: bool,
    /// Once its lists are known, start the program at its first call.
    #[serde(skip_serializing_if = "is_default")]
    pub lazy: bool,
    /// Run one copy of the program for all of this user's processes on this machine.
    #[serde(skip_serializing_if = "is_default")]
    pub shared: bool,
    /// The program's working directory. It defaults to ours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The name of an in-process server that was given to the manager's builder.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub in_process: Option<String>,
    /// If not empty, only tools that match one of these patterns (`*`, `?`) are offered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_tools: Vec<String>,
    /// Tools that match one of these patterns are never offered or called.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny_tools: Vec<String>,
    /// What happens to a tool that may write. That is every tool, unless it has `readOnlyHint: true`
    /// or matches `read_tools`.
    #[serde(skip_serializing_if = "is_default")]
    pub writes: Writes,
    /// Tools that match one of these patterns count as reading.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read_tools: Vec<String>,
    /// Each call of a tool that matches one of these patterns needs a person's approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ask_tools: Vec<String>,
    /// Withhold tools that are new or changed since the first listing, until a person approves them.
    #[serde(skip_serializing_if = "is_default")]
    pub pin_tools: bool,
    /// Seconds that a call may take without reporting progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(exclusive_minimum = 0, maximum = 86400))]
    pub timeout: Option<f64>,
    /// Seconds that connecting may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(exclusive_minimum = 0, maximum = 86400))]
    pub startup_timeout: Option<f64>,
    /// Callers of the service may sign in to it, but only an admin may edit, disable or remove it.
    #[serde(skip_serializing_if = "is_default")]
    pub managed: bool,
    /// Stored, but switched off.
    #[serde(skip_serializing_if = "is_default")]
    pub disabled: bool,
    /// Whether its author may run commands, read variables and reach private addresses. JSON
    /// cannot set this.
    #[serde(skip)]
    pub trusted: bool,
    /// Whether its author, though not trusted, is someone at this machine.
    #[doc(hidden)]
    #[serde(skip)]
    pub by_local_user: bool,
    /// The catalog entry that it was made from, and follows.
    #[doc(hidden)]
    #[serde(skip)]
    pub follows: Option<Box<CatalogRef>>,
}

impl ServerSpec {
    /// Stands for the pasted key in a value of `token_headers`.
    pub const TOKEN_PLACEHOLDER: &str = "{token}";

    /// A remote server.
    pub fn remote(url: impl Into<String>) -> Self {
        Self {
            url: Some(url.into()),
            ..Self::default()
        }
    }

    /// A local server, started as a child process.
    pub fn local(
        command: impl Into<String>,
        args: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self {
            command: Some(command.into()),
            args,
            ..Self::default()
        }
    }

    /// A server inside this program, under the name that the manager's builder was given.
    pub fn in_process(name: impl Into<String>) -> Self {
        Self {
            in_process: Some(name.into()),
            ..Self::default()
        }
    }

    /// Marks the spec's author as trusted. Never do this for a spec that a remote user wrote.
    #[must_use]
    pub fn trusted(mut self) -> Self {
        self.trusted = true;
        self
    }

    /// Adds a header.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Adds an environment variable.
    #[must_use]
    pub fn with_env(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Whether the tool policy lets this tool through. Deny wins.
    pub fn allows_tool(&self, name: &str) -> bool {
        let any = |patterns: &[String]| patterns.iter().any(|p| WildMatch::new(p).matches(name));
        !any(&self.deny_tools) && (self.allow_tools.is_empty() || any(&self.allow_tools))
    }

    /// How long a call may take without progress: two minutes by default.
    #[doc(hidden)]
    pub fn call_deadline(&self) -> Duration {
        seconds_or(self.timeout, 120)
    }

    /// How long connecting may take. A launcher may first have to download the server.
    #[doc(hidden)]
    pub fn startup_deadline(&self) -> Duration {
        let default = if self.command.is_some() { 180 } else { 30 };
        seconds_or(self.startup_timeout, default)
    }

    /// Whether the spec brings its own `Authorization` header, which rules out signing in.
    #[doc(hidden)]
    pub fn has_authorization_header(&self) -> bool {
        self.headers
            .keys()
            .any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    /// Whether both have the same URL, or run the same program with any arguments. The package,
    /// image or script that a launcher such as `npx` is given counts as the program.
    #[doc(hidden)]
    pub fn is_same_server(&self, other: &Self) -> bool {
        let command = self.command.as_deref().unwrap_or_default();
        (&self.url, &self.command, &self.in_process)
            == (&other.url, &other.command, &other.in_process)
            && program_words(command, &self.args) == program_words(command, &other.args)
    }

    /// The URL as it may be shown.
    pub fn display_url(&self) -> Option<String> {
        let text = self.url.as_deref()?;
        Some(match Url::parse(text) {
            Ok(url) if !text.contains("${") => display_url(&url),
            _ => display_url_text(text),
        })
    }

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

fn seconds_or(seconds: Option<f64>, default: u64) -> Duration {
    let given = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    given.unwrap_or(Duration::from_secs(default))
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
    use serde_json::{Value, json};

    use super::*;

    fn spec(json: Value) -> ServerSpec {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn a_hosts_entry_round_trips() {
        let entries = [
            json!({"url": "https://a/mcp", "headers": {"X-Team": "a"}, "oauth": {"scopes": ["read"]}}),
            json!({"command": "npx", "args": ["-y"], "env": {"T": "${T}"}, "disabled": true}),
        ];
        for entry in entries {
            spec(entry.clone()).validate().unwrap();
            assert_eq!(serde_json::to_value(spec(entry.clone())).unwrap(), entry);
        }
    }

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
            let error = spec(entry.clone())
                .validate()
                .expect_err(&entry.to_string());
            assert!(
                error.hint().is_some() && !error.message().contains("SECRET"),
                "{error}"
            );
        }
    }

    #[test]
    fn deny_wins_over_allow() {
        let spec = spec(json!({"allow_tools": ["read_*", "ping"], "deny_tools": ["*_secret"]}));
        let allowed =
            ["read_file", "ping", "read_secret", "write"].map(|tool| spec.allows_tool(tool));
        assert_eq!(allowed, [true, true, false, false]);
    }
}
