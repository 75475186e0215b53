//! A failure, with the details that decide whether to repair or to fall back.

use std::sync::Arc;

use mcpkeep_core::{Code, Error, Secret};

use crate::{Failure, RpcError};

/// A transport's failure. `failure.refused` is set later, from the [`Delivery`](super::Delivery).
pub(crate) struct Fault {
    pub failure: Box<Failure>,
    /// The HTTP status, if the server answered, but not with a reply.
    pub status: Option<u16>,
    /// The JSON-RPC error in the body.
    pub rpc: Option<RpcError>,
    /// Whether that error carried an id, and so is about the request and not the MCP session.
    pub names_request: bool,
    /// The token that a 401 refused.
    pub token: Option<Arc<Secret>>,
}

impl Fault {
    pub fn answered(status: u16, failure: impl Into<Failure>) -> Self {
        Self {
            status: Some(status),
            ..Self::from(failure.into())
        }
    }

    /// Whether this is a 401 with no challenge, which some servers send for an unknown MCP session.
    pub fn is_bare_401(&self) -> bool {
        self.status == Some(401) && self.failure.challenge.is_none()
    }

    /// Whether this is a 401 that a new token has yet to be tried against.
    pub fn wants_new_token(&self) -> bool {
        self.status == Some(401) && self.failure.error.code() == Code::SignInRequired
    }

    /// Whether the server rejected this kind of request. An outage, a rate limit or a demand for
    /// credentials says nothing about which protocol it speaks.
    pub fn is_rejection(&self) -> bool {
        !matches!(self.status, None | Some(401 | 403 | 408 | 429 | 502..))
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self {
            failure: Box::new(failure),
            status: None,
            rpc: None,
            names_request: false,
            token: None,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Failure::from(error).into()
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        *fault.failure
    }
}
