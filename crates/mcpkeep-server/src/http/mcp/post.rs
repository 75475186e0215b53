//! A POST: reading its body, telling its era, and starting the work.

use std::time::Duration;

use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use mcpkeep::Json;
use mcpkeep::internal::mirror;
use mcpkeep::protocol::{Caller, Frame, Message, Object, Revision, RpcError};
use tokio::time::timeout;

use super::reply::{Last, Running};
use super::{Refusal, Visit, acknowledge, headers};
use crate::bridge::{COMPLETE, INITIALIZE, PROMPTS_GET, RESOURCES_READ, TOOLS_CALL, errors};
use crate::http::limits::Calls;
use crate::http::problem::Problem;
use crate::request::{Envelope, Meta, Request, welcome};
use crate::session::{Batch, Terms, batch_refused};
use crate::telemetry::{Origin, Via};

const BODY_TIMEOUT: Duration = Duration::from_secs(120);
const LISTEN: &str = "subscriptions/listen";

impl Visit<'_> {
    pub(super) async fn post(self, body: Incoming) -> Result<Response, Refusal> {
        if !headers::is_json(self.headers) {
            let message = "the Content-Type must be application/json";
            return Err(Refusal::saying(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        if !self.accept.json && !self.accept.events {
            let message = "Accept must name application/json and text/event-stream";
            return Err(Refusal::saying(StatusCode::NOT_ACCEPTABLE, message));
        }
        let frame = Frame::parse(self.read(body).await?);
        let count = frame.iter().flat_map(calls_in).count();
        let calls = match self.meter.begin_calls(count) {
            Ok(calls) => calls,
            Err(error) => {
                let origin = self.origin();
                for (method, params) in frame.iter().flat_map(calls_in) {
                    self.route.record_overloaded(&origin, method, params);
                }
                return Ok(Problem::from(error).into_response());
            }
        };
        let passed_on = match frame {
            Ok(Frame::Single(Message::Request { id, method, params })) => {
                let answering = self.request(id.clone(), method, params, calls).await;
                if count > 0 {
                    // Results that are ready together are then written together, and wake their
                    // caller once.
                    tokio::task::yield_now().await;
                }
                return Ok(answering.unwrap_or_else(|refusal| refusal.of(Some(id))));
            }
            Ok(Frame::Batch(batch)) => return Box::pin(self.batch(batch, calls)).await,
            // A stateless host cancels by hanging up, and has nothing else to tell.
            Ok(Frame::Single(Message::Notification(_))) if self.names_stateless_revision() => {
                Ok(())
            }
            Ok(Frame::Single(Message::Notification(notification))) => {
                Box::pin(self.session().await?.on_notification(notification)).await
            }
            Ok(Frame::Single(Message::Response { id, result })) => {
                Box::pin(self.session().await?.on_answer(id, result)).await
            }
            Err(malformed) => {
                if malformed.is_response
                    && let Ok(session) = self.session().await
                {
                    let _ = Box::pin(session.on_malformed_answer(&malformed)).await;
                }
                return Ok(Refusal::bad_request(malformed.error).of(malformed.id));
            }
        };
        Ok(acknowledge(StatusCode::ACCEPTED, passed_on))
    }

    async fn read(&self, body: Incoming) -> Result<Bytes, Refusal> {
        let limit = self.app.service.endpoint.max_message_bytes;
        let too_large = || Refusal(StatusCode::PAYLOAD_TOO_LARGE, errors::too_large(limit));
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        match timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await {
            Ok(Ok(body)) => Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(_)) => Err(Refusal::saying(
                StatusCode::BAD_REQUEST,
                "the body broke off",
            )),
            Err(_) => Err(Refusal::saying(
                StatusCode::REQUEST_TIMEOUT,
                "the body took too long",
            )),
        }
    }

    fn origin(&self) -> Origin {
        Origin::new(Via::Mcp, self.key.clone(), self.headers)
    }

    fn names_stateless_revision(&self) -> bool {
        let revision = self.version_header().and_then(Revision::parse);
        revision.is_some_and(Revision::is_stateless)
    }

    async fn request(
        self,
        id: Json,
        method: String,
        params: Object,
        calls: Calls,
    ) -> Result<Response, Refusal> {
        let meta = Meta::of(&params);
        let names_version = meta.version().is_some();
        if !names_version && method == INITIALIZE {
            return Box::pin(self.initialize(id, &params)).await;
        }
        let has_session = self.headers.contains_key(mirror::SESSION_ID);
        if self.names_stateless_revision() || names_version && !has_session {
            let meter = (method == LISTEN).then(|| self.meter.clone());
            let answering = self.stateless(id, method, params, meta, calls);
            return match meter {
                Some(meter) => Box::pin(meter.stream(answering)).await,
                None => answering.await,
            };
        }
        let session = self.session().await?;
        let running = Running::start(|out| {
            let request = Request::in_session(&session, id, out).coming_from(self.origin());
            let answering = request.answer_unless_cancelled(&session.in_flight, method, params);
            calls
                .until(answering)
                .map(|response| Some(Last::ok(response?.encode())))
        });
        Ok(running
            .outliving_caller()
            .respond(self.accept, self.key)
            .await)
    }

    async fn stateless(
        self,
        id: Json,
        method: String,
        mut params: Object,
        meta: Meta,
        calls: Calls,
    ) -> Result<Response, Refusal> {
        let envelope = self.check_stateless(&method, &mut params, meta).await;
        let envelope = envelope.map_err(Refusal::bad_request)?;
        if method == LISTEN && !self.accept.events {
            let message = "this needs `Accept: text/event-stream`";
            return Err(Refusal::saying(StatusCode::NOT_ACCEPTABLE, message));
        }
        self.route.agent.expect_callers(envelope.capabilities);
        let caller = Caller::new(envelope.capabilities);
        let origin = self.origin();
        let running = Running::start(|out| {
            let request =
                Request::stateless(self.route, id, envelope, caller, out).coming_from(origin);
            calls.until(request.answer(method, params)).map(|response| {
                Some(Last {
                    status: stateless_status(&response),
                    text: response.encode(),
                })
            })
        });
        Ok(running.respond(self.accept, self.key).await)
    }

    async fn check_stateless(
        &self,
        method: &str,
        params: &mut Object,
        meta: Meta,
    ) -> Result<Envelope, RpcError> {
        if let Some(version) = meta.version() {
            headers::check_version(self.headers, &version)?;
        }
        let envelope = meta.take_envelope(params)?;
        let name = mirror::name_field(method).and_then(|field| params.get(field)?.string());
        headers::check_standard(self.headers, method, name.as_deref())?;
        if let Some(name) = name.filter(|_| method == TOOLS_CALL)
            && let Some(tool) = self.route.remembered_tool(&name).await
        {
            headers::check_parameters(self.headers, &tool, params.get("arguments"))?;
        }
        Ok(envelope)
    }

    async fn initialize(self, id: Json, params: &Object) -> Result<Response, Refusal> {
        let refuse = |error: RpcError| match error.code {
            RpcError::INVALID_PARAMS => Refusal::bad_request(error),
            _ => Refusal(StatusCode::SERVICE_UNAVAILABLE, error),
        };
        let terms = Terms::settle(&self.route, params).await.map_err(refuse)?;
        self.route.agent.expect_callers(terms.capabilities);
        let result = welcome(&self.route, terms.revision).await.map_err(refuse)?;
        let (id, result) = (Some(id), Ok(result));
        let mut response = Last::ok(Message::Response { id, result }.encode()).alone(self.accept);
        if let Ok(id) = HeaderValue::try_from(super::sessions::issue(&self.route, terms)) {
            response.headers_mut().insert(mirror::SESSION_ID, id);
        }
        Ok(response)
    }

    async fn batch(self, batch: Batch, calls: Calls) -> Result<Response, Refusal> {
        let session = match self.headers.contains_key(mirror::SESSION_ID) {
            true => Some(self.session().await?),
            false => None,
        };
        let Some(session) = session.filter(|session| session.takes_batches()) else {
            return Err(Refusal::bad_request(batch_refused()));
        };
        let is_request = |part: &_| matches!(part, Ok(Message::Request { .. }));
        let accept = self.accept.with_events_if(batch.iter().any(is_request));
        let running = Running::start(|out| {
            let answering = session.answer_batch(batch, out, self.origin());
            calls.until(answering).map(|replies| replies.map(Last::ok))
        });
        Ok(running.outliving_caller().respond(accept, self.key).await)
    }
}

/// The method and parameters of each of its requests that goes on to a server.
fn calls_in(frame: &Frame) -> impl Iterator<Item = (&str, &Object)> {
    let (single, batch) = match frame {
        Frame::Single(message) => (Some(message), &[][..]),
        Frame::Batch(batch) => (None, &batch[..]),
    };
    let messages = single.into_iter().chain(batch.iter().flatten());
    let requests = messages.filter_map(|message| match message {
        Message::Request { method, params, .. } => Some((method.as_str(), params)),
        _ => None,
    });
    requests
        .filter(|(method, _)| [TOOLS_CALL, PROMPTS_GET, RESOURCES_READ, COMPLETE].contains(method))
}

fn stateless_status(response: &Message) -> StatusCode {
    match response {
        Message::Response {
            result: Err(error), ..
        } => match error.code {
            RpcError::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            RpcError::MISSING_CAPABILITY => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        },
        _ => StatusCode::OK,
    }
}
