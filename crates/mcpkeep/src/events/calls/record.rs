//! What is kept of one call.

use mcpkeep_core::{Class, Code, Error, Timestamp};
use mcpkeep_wire::Json;
use serde::{Deserialize, Serialize, Serializer};

use crate::events::Via;

/// About what a record takes besides its texts.
const FIXED_BYTES: usize = 320;

/// How a call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = CallOutcome))]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The tool gave its result.
    Ok,
    /// The tool ran, and reported a failure.
    ToolError,
    /// The server answered with a JSON-RPC error.
    RpcError,
    /// The caller was asked a question first.
    InputRequired,
    /// It waits for a person's approval.
    ApprovalNeeded,
    /// It needs a sign-in.
    NeedsAuth,
    /// Policy or a person refused it.
    Denied,
    /// It was malformed, or named no known tool.
    Invalid,
    /// A limit refused it.
    Limited,
    /// The server could not be reached.
    Unavailable,
    /// It may have run, and the reply was lost.
    Unknown,
    /// It may have run, and the caller gave up.
    Cancelled,
}

impl Outcome {
    /// In the order of the variants.
    pub const ALL: [Self; 12] = [
        Self::Ok,
        Self::ToolError,
        Self::RpcError,
        Self::InputRequired,
        Self::ApprovalNeeded,
        Self::NeedsAuth,
        Self::Denied,
        Self::Invalid,
        Self::Limited,
        Self::Unavailable,
        Self::Unknown,
        Self::Cancelled,
    ];

    pub(crate) fn of(error: &Error) -> Self {
        match (error.code(), error.class()) {
            (Code::Rpc, _) => Self::RpcError,
            (Code::OutcomeUnknown, _) => Self::Unknown,
            (Code::InputRequired, _) => Self::InputRequired,
            (Code::ApprovalNeeded, _) => Self::ApprovalNeeded,
            (Code::ToolDenied | Code::ApprovalDenied | Code::Disabled, _) => Self::Denied,
            (Code::NotAllowed | Code::NotTrusted, _) => Self::Denied,
            (Code::RateLimited | Code::Overloaded | Code::LimitReached, _) => Self::Limited,
            (_, Class::SignIn) => Self::NeedsAuth,
            (_, Class::Input) => Self::Invalid,
            _ => Self::Unavailable,
        }
    }
}

/// One tool call that has ended. Its texts are a caller's or a server's, so escape them to show them.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct CallRecord {
    /// Ids sort as text in the order of `at`.
    pub id: String,
    /// When it ended.
    #[serde(serialize_with = "to_the_millisecond")]
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub at: Timestamp,
    /// Whose agent called.
    pub tenant: String,
    /// Which agent called.
    pub agent: String,
    /// None for one of mcpkeep's own tools, and for a call that was refused before its server was known.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub server: Option<String>,
    /// The server's own name for the tool, or else the name that was called.
    pub tool: String,
    /// How it ended.
    pub outcome: Outcome,
    /// How long it took.
    pub duration_ms: f64,
    /// `library`, `cli`, `stdio`, `mcp`, `rest` or `page`.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub via: Via,
    /// The id of the API key, or the user of the command line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// The code of an error of mcpkeep's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub code: Option<Code>,
    /// The error's text. That of a `tool_error` is part of the result, and is kept only with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Who approved it, if it needed that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    /// The id that the caller gave its request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// Its trace, if that was sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// Its arguments, if they were kept. Past 16 KiB this is a string with the start of their JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub arguments: Option<Json>,
    /// Its result, kept and cut in the same way.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub result: Option<Json>,
}

impl CallRecord {
    pub(super) fn bytes(&self) -> usize {
        let texts = [&self.server, &self.error, &self.request_id].map(Option::as_deref);
        let contents = [&self.arguments, &self.result].map(|it| it.as_ref().map(Json::as_str));
        let names = [&self.tenant, &self.agent, &self.tool].map(String::as_str);
        let all = texts.into_iter().chain(contents).flatten().chain(names);
        FIXED_BYTES + all.map(str::len).sum::<usize>()
    }

    pub(super) fn remove_contents(&mut self) {
        (self.arguments, self.result) = (None, None);
        self.error.take_if(|_| self.outcome == Outcome::ToolError);
    }
}

fn to_the_millisecond<S: Serializer>(at: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{at:.3}"))
}
