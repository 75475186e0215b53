//! Batches, which a host of revision 2025-03-26 may send.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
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
    let replies = join_all(each).await.into_iter().flatten();
    let replies: Vec<_> = replies.map(|reply| reply.encode()).collect();
    (!replies.is_empty()).then(|| [b"[", &replies.join(&b',')[..], b"]"].concat().into())
}

async fn answer_part(
    session: &Arc<Session>,
    part: Result<Message, Malformed>,
    out: &Outbox,
    origin: &Origin,
) -> Option<Message> {
    match part {
        Ok(Message::Request { id, method, params }) => {
            let request = Request::in_session(session, id, out.clone(), origin.clone());
            request
                .answer_unless_cancelled(&session.in_flight, method, params)
                .await
        }
        Err(malformed) if !malformed.is_response => Some(malformed.into_response()),
        other => Some(error_response(
            None,
            errors::ours(session.receive(other).await.err()?),
        )),
    }
}
