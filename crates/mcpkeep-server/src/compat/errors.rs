//! JSON-RPC errors, whose codes differ between handshake and stateless revisions.

use std::ops::RangeInclusive;

use mcpkeep::hint::Worded;
use mcpkeep::protocol::{ModelReader, Revision, RpcError, error_result, tasks};
use mcpkeep::text::excerpt;
use mcpkeep::{Class, Code, Error, Json};
use serde_json::json;

use super::{EditableResult, RESOURCES_READ, TOOLS_CALL};

/// The stateless revision reserves these codes, so a server's own use of one is not passed on.
const RESERVED: RangeInclusive<i64> = -32099..=-32020;

pub(crate) fn invalid_params(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, message)
}

pub(crate) fn invalid_request(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_REQUEST, message)
}

pub(crate) fn too_large(limit: usize) -> RpcError {
    invalid_request(format!("a message may have at most {limit} bytes"))
}

pub(crate) fn method_not_found(method: &str) -> RpcError {
    let message = format!("there is no method `{}` here", excerpt(method, 100));
    RpcError::new(RpcError::METHOD_NOT_FOUND, message)
}

pub(crate) fn resource_not_found(uri: &str) -> RpcError {
    let message = format!("no server has the resource `{}`", excerpt(uri, 200));
    RpcError::new(RpcError::RESOURCE_NOT_FOUND, message).with_data(json!({"uri": uri}))
}

pub(crate) fn needs_tasks_extension() -> RpcError {
    let required = json!({"requiredCapabilities": {"extensions": {tasks::EXTENSION: {}}}});
    RpcError::new(
        RpcError::MISSING_CAPABILITY,
        "this needs the tasks extension",
    )
    .with_data(required)
}

/// Newest first.
pub(crate) fn supported_revisions() -> Vec<Revision> {
    Revision::ALL.into_iter().rev().collect()
}

pub(crate) fn unsupported_version(requested: &str) -> RpcError {
    let mut supported = supported_revisions();
    let mut message = format!("revision `{}` is not supported", excerpt(requested, 40));
    if Revision::parse(requested).is_some() {
        // It is a handshake revision. If we listed it, the host would repeat the same request.
        supported.retain(|revision| revision.is_stateless());
        message += " without `initialize`";
    }
    RpcError::new(RpcError::UNSUPPORTED_VERSION, message)
        .with_data(json!({"supported": supported, "requested": requested}))
}

/// One of mcpkeep's own errors, with its stable code, hint and link in `data`.
pub(crate) fn ours(error: Error) -> RpcError {
    let error = error.worded(&ModelReader);
    let code = match error.class() {
        Class::Input => RpcError::INVALID_PARAMS,
        _ => RpcError::INTERNAL_ERROR,
    };
    let parts = [Some(error.message()), error.hint(), error.auth_url()];
    let message = parts.into_iter().flatten().collect::<Vec<_>>().join("\n");
    RpcError::new(code, message).with_data(Json::of(&error))
}

/// Like [`ours`], but a failed tool call becomes a tool result, so that the model sees it.
pub(crate) fn of_call(method: &str, error: Error) -> Result<EditableResult, RpcError> {
    let is_unknown = matches!(
        error.code(),
        Code::UnknownTool | Code::ToolDenied | Code::UnknownServer | Code::InvalidName
    );
    if method == TOOLS_CALL && !is_unknown {
        return EditableResult::open(error_result(&error).json().clone());
    }
    Err(ours(error))
}

/// Rewrites the codes in a server's error that concern only our connection to that server.
pub(crate) fn of_server(method: &str, mut error: RpcError, is_stateless: bool) -> RpcError {
    error.code = match error.code {
        RpcError::INVALID_PARAMS if is_stateless && method == RESOURCES_READ => {
            RpcError::RESOURCE_NOT_FOUND
        }
        RpcError::HEADER_MISMATCH | RpcError::UNSUPPORTED_VERSION => RpcError::INTERNAL_ERROR,
        RpcError::MISSING_CAPABILITY if !is_stateless => RpcError::INTERNAL_ERROR,
        code => code,
    };
    error
}

pub(crate) fn for_stateless_host(mut error: RpcError) -> RpcError {
    error.code = match error.code {
        RpcError::RESOURCE_NOT_FOUND => RpcError::INVALID_PARAMS,
        RpcError::MISSING_CAPABILITY => error.code,
        code if RESERVED.contains(&code) => RpcError::INTERNAL_ERROR,
        code => code,
    };
    error
}
