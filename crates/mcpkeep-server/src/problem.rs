//! An error as an HTTP response.

use std::time::Duration;

use axum::http::header::{CACHE_CONTROL, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use mcpkeep::{Class, Code, Error};
use serde_json::json;

use crate::hints::for_caller;

const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(30);

/// Its body is `{"error": {"code", "message", "hint"}}`, with `field` if one input is at fault.
#[derive(Debug)]
pub(crate) struct Problem {
    status: StatusCode,
    error: Error,
    field: Option<String>,
    /// More parameters for the `WWW-Authenticate` of a 401.
    challenge: String,
}

impl Problem {
    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Error::new(Code::InvalidInput, message)
            .with_hint(hint)
            .into()
    }

    pub fn forbidden(message: &str, hint: &str) -> Self {
        Error::new(Code::NotAllowed, message).with_hint(hint).into()
    }

    /// Overrides the status, where HTTP has a more exact one than the error's code implies.
    pub fn with_status(mut self, status: StatusCode) -> Self {
        self.status = status;
        self
    }

    pub fn about(mut self, field: impl Into<String>) -> Self {
        self.field = Some(field.into());
        self
    }

    pub fn with_challenge(mut self, name: &str, value: &str) -> Self {
        let value = value.replace('\\', "%5C").replace('"', "%22");
        self.challenge += &format!(r#", {name}="{value}""#);
        self
    }

    pub fn path_not_utf8() -> Self {
        Self::invalid(
            "a name in the path is not UTF-8",
            "percent-encode it as UTF-8",
        )
    }

    pub fn wrong_method() -> Self {
        let hint = "the header Allow lists those that it takes";
        Self::invalid("this path does not take that method", hint)
            .with_status(StatusCode::METHOD_NOT_ALLOWED)
    }
}

/// A 5xx always means that mcpkeep itself failed. A failure of an MCP server or its provider is
/// 424, since proxies and client libraries repeat a request after a 502 or 504, and the call may
/// have run.
fn status_of(code: Code) -> StatusCode {
    use Code::*;
    match (code, code.class()) {
        (InvalidKey, _) => StatusCode::UNAUTHORIZED,
        (NotAllowed | NotTrusted | ToolDenied | AddressBlocked, _) => StatusCode::FORBIDDEN,
        (UnknownServer | UnknownTenant | UnknownTool, _) => StatusCode::NOT_FOUND,
        (ServerExists | Disabled | SignInUnsupported | InputRequired, _) | (_, Class::SignIn) => {
            StatusCode::CONFLICT
        }
        (ApprovalDenied | TenantSuspended, _) => StatusCode::FORBIDDEN,
        (UnknownApproval | UnknownCall, _) => StatusCode::NOT_FOUND,
        (TokenUnverified | ApprovalNeeded, _) => StatusCode::CONFLICT,
        (CursorLost, _) => StatusCode::GONE,
        (Overloaded | LimitReached, _) => StatusCode::TOO_MANY_REQUESTS,
        (Closed | StoreUnavailable | StoreReadOnly, _) => StatusCode::SERVICE_UNAVAILABLE,
        (Internal | UnreadableRecord | StoreCorrupt | StoreTooNew, _)
        | (MasterKeyMissing | MasterKeyWrong, _) => StatusCode::INTERNAL_SERVER_ERROR,
        (_, Class::Input) => StatusCode::BAD_REQUEST,
        _ => StatusCode::FAILED_DEPENDENCY,
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self {
            status: status_of(error.code()),
            field: (error.code() == Code::ServerExists).then(|| "name".to_owned()),
            error,
            challenge: String::new(),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let wait = self.error.retry_after();
        let mut body = json!({"error": for_caller(self.error)});
        if let Some(field) = self.field {
            body["error"]["field"] = field.into();
        }
        let no_store = [(CACHE_CONTROL, "no-store")];
        let mut response = (self.status, no_store, axum::Json(body)).into_response();
        let headers = response.headers_mut();
        let challenge = format!(r#"Bearer realm="mcpkeep"{}"#, self.challenge);
        if self.status == StatusCode::UNAUTHORIZED
            && let Ok(challenge) = HeaderValue::try_from(challenge)
        {
            headers.insert(WWW_AUTHENTICATE, challenge);
        }
        let is_too_many = self.status == StatusCode::TOO_MANY_REQUESTS;
        if let Some(wait) = wait.or(is_too_many.then_some(DEFAULT_RETRY_AFTER)) {
            let seconds = wait.as_secs_f64().ceil() as u64;
            headers.insert(RETRY_AFTER, seconds.max(1).into());
        }
        response
    }
}
