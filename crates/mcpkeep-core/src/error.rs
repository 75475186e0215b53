//! The error type of every mcpkeep crate.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::hint::{AnyReader, Hint, Reader, Subject, Worded};
use crate::{Class, Code};

/// A result that fails with [`Error`] by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and the next step. It never holds a secret.
///
/// It serialises as `{"code", "message", "hint"}`, with `auth_url` when there is a link.
#[derive(Debug, Clone, Serialize, Deserialize, derive_more::Display)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[display("{}", self.message())]
pub struct Error(#[cfg_attr(feature = "openapi", schema(inline))] Box<Details>);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
struct Details {
    /// A stable name. Later versions may add more.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    code: Code,
    message: String,
    #[cfg_attr(feature = "openapi", schema(required))]
    hint: Option<String>,
    /// A live sign-in link, if signing in resolves this error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    auth_url: Option<String>,
    /// The request that a person has to decide, if the call waits for approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    approval_id: Option<String>,
    /// The hint as data. Only [`StoredError`] writes it.
    #[serde(default, skip_serializing)]
    next_step: Option<Hint>,
    #[serde(skip)]
    subject: Subject,
    #[serde(skip)]
    retry_after: Option<Duration>,
    #[serde(skip)]
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    /// The message is a lowercase clause with no final stop.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            code,
            message: message.into(),
            hint: None,
            auth_url: None,
            approval_id: None,
            next_step: None,
            subject: Subject::default(),
            retry_after: None,
            source: None,
        }))
    }

    /// Sets the next step.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<Hint>) -> Self {
        self.0.next_step = Some(hint.into());
        self.worded(&AnyReader)
    }

    /// Names the server that the hint's actions apply to.
    #[must_use]
    pub fn about(mut self, subject: Subject) -> Self {
        self.0.subject = subject;
        self
    }

    /// Sets the sign-in link that resolves this error.
    #[must_use]
    pub fn with_auth_url(mut self, url: impl Into<String>) -> Self {
        self.0.auth_url = Some(url.into());
        self
    }

    /// Names the request for approval that resolves this error.
    #[must_use]
    pub fn with_approval_id(mut self, id: impl Into<String>) -> Self {
        self.0.approval_id = Some(id.into());
        self
    }

    /// Records how long the server asked us to wait.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Option<Duration>) -> Self {
        self.0.retry_after = wait;
        self
    }

    /// Keeps the error that caused this one, for [`source`](StdError::source). It must hold no
    /// secret, and is not serialised.
    #[must_use]
    pub fn with_source(mut self, source: impl StdError + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// The same failure under another code.
    #[must_use]
    pub fn with_code(mut self, code: Code) -> Self {
        self.0.code = code;
        self
    }

    /// Puts what was being done in front of the message.
    #[must_use]
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }

    /// The stable name of the failure.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// Whether retrying, signing in or other input can help.
    pub fn class(&self) -> Class {
        self.0.code.class()
    }

    /// What happened, for a person.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do next, as text. [`Worded::worded`] rewrites it for a particular reader.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// What to do next, as data.
    pub fn next_step(&self) -> Option<Hint> {
        let as_text = || self.hint().map(Hint::from);
        self.0.next_step.clone().or_else(as_text)
    }

    /// A live sign-in link, when signing in resolves this error.
    pub fn auth_url(&self) -> Option<&str> {
        self.0.auth_url.as_deref()
    }

    /// The request that a person has to decide, after [`Code::ApprovalNeeded`].
    pub fn approval_id(&self) -> Option<&str> {
        self.0.approval_id.as_deref()
    }

    /// How long the server asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }
}

impl Worded for Error {
    fn worded(mut self, reader: &dyn Reader) -> Self {
        if let Some(hint) = &self.0.next_step {
            self.0.hint = Some(hint.text(reader, &self.0.subject));
        }
        self
    }
}

/// Errors are compared by what they show, and not by their source.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        let (own, other) = (&self.0, &other.0);
        (own.code, &own.message, &own.hint) == (other.code, &other.message, &other.hint)
            && (&own.auth_url, own.retry_after) == (&other.auth_url, other.retry_after)
    }
}

impl Eq for Error {}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

/// An error in a stored record. It keeps its hint as data, so any process can word it later.
#[derive(Debug, Clone, PartialEq, Deserialize, derive_more::Deref)]
pub struct StoredError(pub Error);

impl Serialize for StoredError {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            shown: &'a Details,
            #[serde(skip_serializing_if = "Option::is_none")]
            next_step: &'a Option<Hint>,
        }
        let shown = &*self.0.0;
        let next_step = &shown.next_step;
        Whole { shown, next_step }.serialize(serializer)
    }
}
