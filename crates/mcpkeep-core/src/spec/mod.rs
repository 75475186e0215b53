//! A server's configuration.

mod validation;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;
use wildmatch::WildMatch;

pub(crate) use self::validation::invalid;
pub use self::validation::parse_http_url;
use crate::oauth_settings::is_default;
use crate::program::program_words;
use crate::text::{display_url, display_url_text};
use crate::{CatalogRef, OAuthSettings, Secret, Writes};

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
}

fn seconds_or(seconds: Option<f64>, default: u64) -> Duration {
    let given = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    given.unwrap_or(Duration::from_secs(default))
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
    fn deny_wins_over_allow() {
        let spec = spec(json!({"allow_tools": ["read_*", "ping"], "deny_tools": ["*_secret"]}));
        let allowed =
            ["read_file", "ping", "read_secret", "write"].map(|tool| spec.allows_tool(tool));
        assert_eq!(allowed, [true, true, false, false]);
    }
}
