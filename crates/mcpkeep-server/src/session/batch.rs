//! Batches, which a host of revision 2025-03-26 may send.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use mcpkeep::protocol::{Malformed, Message, RpcError};

use super::Session;
use crate::bridge::errors;
use crate::outbox::Outbox;
use crate::request::{Request, refusal};
use crate::telemetry::Origin;

pub(crate) type Batch = Vec<Result<Message, Malformed>>;

pub(crate) fn batch_refused() -> RpcError {
    errors::invalid_request("only revision 2025-03-26 has batches")
}

impl Session {
    /// The array of replies, unless nothing in the batch gets one.
    pub async fn answer_batch(
        self: Arc<Self>,
        batch: Batch,
        out: Outbox,
        origin: Origin,
    ) -> Option<Bytes> {
        let each = batch
            .into_iter()
            .map(|part| self.answer_part(part, &out, &origin));
        let replies = join_all(each).await.into_iter().flatten();
        let replies: Vec<_> = replies.map(|reply| reply.encode()).collect();
        (!replies.is_empty()).then(|| [b"[", &replies.join(&b',')[..], b"]"].concat().into())
    }

    async fn answer_part(
        self: &Arc<Self>,
        part: Result<Message, Malformed>,
        out: &Outbox,
        origin: &Origin,
    ) -> Option<Message> {
        let passed_on = match part {
            Ok(Message::Request { id, method, params }) => {
                let request =
                    Request::in_session(self, id, out.clone()).coming_from(origin.clone());
                return request
                    .answer_unless_cancelled(&self.in_flight, method, params)
                    .await;
            }
            Ok(Message::Notification(notification)) => self.on_notification(notification).await,
            Ok(Message::Response { id, result }) => self.on_answer(id, result).await,
            Err(malformed) if malformed.is_response => self.on_malformed_answer(&malformed).await,
            Err(malformed) => return Some(malformed.into_response()),
        };
        Some(refusal(None, errors::ours(passed_on.err()?)))
    }
}
