//! Batches, which a host of revision 2025-03-26 may send.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use mcpkeep::ListKind;
use mcpkeep::protocol::{Malformed, Message, RpcError};

use super::Session;
use crate::compat::errors;
use crate::mcp::outbox::Outbox;
use crate::mcp::request::{Request, error_response};
use crate::telemetry::Origin;

pub(crate) type Batch = Vec<Result<Message, Malformed>>;

pub(crate) fn refused() -> RpcError {
    errors::invalid_request("only revision 2025-03-26 has batches")
}

/// The array of replies, unless nothing in the batch gets one.
pub async fn answer(
    session: Arc<Session>,
    batch: Batch,
    out: Outbox,
    origin: Origin,
) -> Option<Bytes> {
    let each = batch
        .into_iter()
        .map(|part| answer_part(&session, part, &out, &origin));
    let replies = Vec::from_iter(join_all(each).await.into_iter().flatten());
    (!replies.is_empty()).then(|| [b"[", &replies.join(&b',')[..], b"]"].concat().into())
}

async fn answer_part(
    session: &Arc<Session>,
    part: Result<Message, Malformed>,
    out: &Outbox,
    origin: &Origin,
) -> Option<Bytes> {
    let reply = match part {
        Ok(Message::Request { id, method, params }) => {
            let is_list = ListKind::fetched_by(&method).is_some();
            let request = Request::in_session(session, id.clone(), out.clone(), origin.clone());
            let reply = request.answer_unless_cancelled(&session.in_flight, method, params);
            match out.hold(reply.await?.encode(), is_list) {
                Ok(text) => return Some(text),
                Err(error) => error_response(Some(id), errors::ours(error)),
            }
        }
        Err(malformed) if !malformed.is_response => malformed.into_response(),
        other => error_response(None, errors::ours(session.receive(other).await.err()?)),
    };
    Some(reply.encode())
}
