//! A server's status, as the command line, the API and the page show it.

use jiff::Timestamp;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use crate::hint::{Reader, Worded};
use crate::{Error, ServerName, Transport};

/// A sign-in link that was redeemable when it was read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    url: String,
    expires_at: Option<Timestamp>,
    returns_to_loopback: bool,
}

impl Link {
    #[doc(hidden)]
    pub fn new(url: String, expires_at: Option<Timestamp>, returns_to_loopback: bool) -> Self {
        Self {
            url,
            expires_at,
            returns_to_loopback,
        }
    }

    /// What the person opens in a browser.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// When it stops working. A link to a service's own start page has no such time: it lasts as
    /// long as the sign-in is needed.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.expires_at
    }

    /// Whether the redirect goes to this machine. From a browser elsewhere, it must be pasted.
    pub fn returns_to_loopback(&self) -> bool {
        self.returns_to_loopback
    }
}

/// The seven states. `Idle`, `Connecting`, `Ready` and `Retrying` describe this process's own
/// connection.
#[derive(Debug, Clone, PartialEq, derive_more::Display)]
#[non_exhaustive]
#[display("{}", self.as_str())]
pub enum State {
    /// Wanted, with no live connection now. It connects on first use.
    Idle,
    /// A handshake or listing is under way.
    Connecting,
    /// Connected and listed, with no failure seen since.
    #[non_exhaustive]
    Ready {
        /// The revision in use, as a date.
        protocol_version: &'static str,
    },
    /// A person must sign in or give a token.
    #[non_exhaustive]
    NeedsAuth {
        /// Why a sign-in is needed.
        error: Error,
        /// Present while one can be redeemed. Asking again makes a new one.
        link: Option<Link>,
    },
    /// A temporary failure, which is retried indefinitely.
    #[non_exhaustive]
    Retrying {
        /// The last failure.
        error: Error,
        /// When the next attempt is due.
        at: Timestamp,
    },
    /// Retrying cannot help. Asking again, or a changed spec, leaves this state.
    #[non_exhaustive]
    Failed {
        /// What is wrong.
        error: Error,
    },
    /// Switched off. It keeps its sign-in.
    Disabled,
}

impl State {
    #[doc(hidden)]
    pub fn failed(error: Error) -> Self {
        Self::Failed { error }
    }

    #[doc(hidden)]
    pub fn ready(protocol_version: &'static str) -> Self {
        Self::Ready { protocol_version }
    }

    /// The name in JSON.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Connecting => "connecting",
            Self::Ready { .. } => "ready",
            Self::NeedsAuth { .. } => "needs_auth",
            Self::Retrying { .. } => "retrying",
            Self::Failed { .. } => "failed",
            Self::Disabled => "disabled",
        }
    }

    /// Whether calls go straight through.
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready { .. })
    }

    /// What is in the way, if anything is.
    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::NeedsAuth { error, .. }
            | Self::Retrying { error, .. }
            | Self::Failed { error } => Some(error),
            _ => None,
        }
    }

    /// The live sign-in link, if there is one.
    pub fn link(&self) -> Option<&Link> {
        match self {
            Self::NeedsAuth { link, .. } => link.as_ref(),
            _ => None,
        }
    }

    /// The same state with its error reworded.
    #[doc(hidden)]
    #[must_use]
    pub fn map_error(mut self, reword: impl FnOnce(Error) -> Error) -> Self {
        if let Self::NeedsAuth { error, .. }
        | Self::Retrying { error, .. }
        | Self::Failed { error } = &mut self
        {
            *error = reword(error.clone());
        }
        self
    }
}

/// Who put a server in an agent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// A person or program added it.
    #[default]
    Manual,
    /// A reconcile added it.
    Applied,
    /// The model enabled it.
    Catalog,
}

/// Something that a server listed and that we do not offer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Withheld {
    /// Its name, as far as that could be read.
    pub name: String,
    /// Why it is withheld.
    pub reason: String,
}

impl Withheld {
    #[doc(hidden)]
    pub fn new(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            reason: reason.into(),
        }
    }
}

/// One server at one moment. It holds no secret.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// Its name in the agent.
    pub name: ServerName,
    /// A remote server's URL, with query values hidden.
    pub url: Option<String>,
    /// A local server's program, without its arguments.
    pub command: Option<String>,
    /// The transport, or `Auto` until it is known.
    pub transport: Transport,
    /// Who put it there.
    pub source: Source,
    /// Whether only the operator may change it.
    pub managed: bool,
    /// Its state.
    pub state: State,
    /// When it entered that state.
    pub since: Timestamp,
    /// Why an idle server failed when this process last tried it. JSON shows it as `error`.
    pub last_error: Option<Error>,
    /// When this process last finished an attempt or a check.
    pub checked_at: Option<Timestamp>,
    /// Whether it has a grant or a pasted token that the server has not rejected.
    pub signed_in: bool,
    /// How many tools it offers, cached ones included.
    pub tool_count: usize,
    /// The revision that it last spoke.
    pub protocol_version: Option<&'static str>,
    /// What it listed and we do not offer.
    pub withheld: Vec<Withheld>,
    /// What looks wrong with its spec, such as a pattern that matches no tool.
    pub warnings: Vec<String>,
    /// What a local server last printed while starting.
    pub progress: Option<String>,
}

impl Status {
    #[doc(hidden)]
    pub fn new(name: ServerName, state: State, since: Timestamp) -> Self {
        Self {
            name,
            url: None,
            command: None,
            transport: Transport::Auto,
            source: Source::Manual,
            state,
            since,
            managed: false,
            last_error: None,
            checked_at: None,
            signed_in: false,
            tool_count: 0,
            protocol_version: None,
            withheld: Vec::new(),
            warnings: Vec::new(),
            progress: None,
        }
    }

    /// Serialises with `link` in place of the state's own, for an optional sign-in.
    #[doc(hidden)]
    pub fn serialize_with_link<S: Serializer>(
        &self,
        link: Option<&Link>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let seconds = |at: Timestamp| format!("{at:.0}");
        let retry_at = match self.state {
            State::Retrying { at, .. } => Some(seconds(at)),
            _ => None,
        };
        let mut json = serializer.serialize_struct("Status", 19)?;
        json.serialize_field("name", &self.name)?;
        json.serialize_field("url", &self.url)?;
        json.serialize_field("command", &self.command)?;
        json.serialize_field("transport", &self.transport)?;
        json.serialize_field("source", &self.source)?;
        json.serialize_field("managed", &self.managed)?;
        json.serialize_field("state", self.state.as_str())?;
        json.serialize_field("since", &seconds(self.since))?;
        json.serialize_field("checked_at", &self.checked_at.map(seconds))?;
        json.serialize_field("signed_in", &self.signed_in)?;
        json.serialize_field("auth_url", &link.map(Link::url))?;
        json.serialize_field(
            "auth_url_expires_at",
            &link.and_then(Link::expires_at).map(seconds),
        )?;
        json.serialize_field("error", &self.state.error().or(self.last_error.as_ref()))?;
        json.serialize_field("retry_at", &retry_at)?;
        json.serialize_field("tool_count", &self.tool_count)?;
        json.serialize_field("protocol_version", &self.protocol_version)?;
        json.serialize_field("withheld", &self.withheld)?;
        json.serialize_field("warnings", &self.warnings)?;
        json.serialize_field("progress", &self.progress)?;
        json.end()
    }
}

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.serialize_with_link(self.state.link(), serializer)
    }
}

impl Worded for Status {
    fn worded(mut self, reader: &dyn Reader) -> Self {
        self.state = self.state.map_error(|error| error.worded(reader));
        self.last_error = self.last_error.map(|error| error.worded(reader));
        self
    }
}
