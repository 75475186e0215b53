//! How a call ended, as a label for metrics and logs.

use mcpkeep::protocol::{Object, RpcError};
use mcpkeep::{Class, Code, Error};

use crate::compat::results;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Ok,
    ToolError,
    RpcError,
    InputRequired,
    NeedsAuth,
    Denied,
    Invalid,
    Limited,
    Unavailable,
    Unknown,
    Cancelled,
}

impl Outcome {
    /// In the order of the variants.
    pub const NAMES: [&str; 11] = [
        "ok",
        "tool_error",
        "rpc_error",
        "input_required",
        "needs_auth",
        "denied",
        "invalid",
        "limited",
        "unavailable",
        "unknown",
        "cancelled",
    ];

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Ok | Self::InputRequired | Self::Cancelled)
    }
}

/// An outcome and an error code. It has no message, since a server's may quote the arguments.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ending {
    pub(super) outcome: Outcome,
    pub(super) code: Option<Code>,
}

impl Ending {
    pub fn of_result(result: &Object) -> Self {
        let is_error = result.get("isError");
        Self::from(if results::asks_for_input(result) {
            Outcome::InputRequired
        } else if is_error.is_some_and(|flag| flag.as_str() == "true") {
            Outcome::ToolError
        } else {
            Outcome::Ok
        })
    }

    pub fn of_rpc_error(error: &RpcError) -> Self {
        Self::from(match error.code {
            RpcError::URL_ELICITATION_REQUIRED => Outcome::InputRequired,
            _ => Outcome::RpcError,
        })
    }

    pub fn of_error(error: &Error) -> Self {
        let outcome = match (error.code(), error.class()) {
            (Code::Rpc, _) => return Outcome::RpcError.into(),
            (Code::OutcomeUnknown, _) => Outcome::Unknown,
            (Code::InputRequired, _) => Outcome::InputRequired,
            (Code::ToolDenied | Code::Disabled | Code::NotAllowed | Code::NotTrusted, _) => {
                Outcome::Denied
            }
            (Code::RateLimited | Code::Overloaded | Code::LimitReached, _) => Outcome::Limited,
            (_, Class::SignIn) => Outcome::NeedsAuth,
            (_, Class::Input) => Outcome::Invalid,
            _ => Outcome::Unavailable,
        };
        let code = Some(error.code());
        Self { outcome, code }
    }

    /// The request itself was at fault, so nothing was sent.
    pub fn invalid() -> Self {
        Outcome::Invalid.into()
    }

    /// Too many calls were under way, so this one did not run.
    pub fn overloaded() -> Self {
        let (outcome, code) = (Outcome::Limited, Some(Code::Overloaded));
        Self { outcome, code }
    }
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        let code = None;
        Self { outcome, code }
    }
}
