//! A POST: reading its body, telling handshake from stateless requests, and starting the work.

use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hyper::body::Incoming;
use mcpkeep::Json;
use mcpkeep::protocol::{Caller, Frame, Message, Object, RpcError};
use mcpkeep_wire::mirror;

use super::reply::{FinalReply, Running};
use super::{Exchange, Rejection, acknowledge, headers};
use crate::body;
use crate::compat::{INITIALIZE, LISTEN, TOOLS_CALL, errors, is_for_server};
use crate::mcp::request::{Envelope, Meta, Request, initialize_result};
use crate::mcp::session::Handshake;
use crate::mcp::session::batch::{self, Batch};
use crate::problem::Problem;

pub(super) async fn handle(exchange: Exchange<'_>, body: Incoming) -> Result<Response, Rejection> {
    if !body::is_json(exchange.headers) {
        let message = "the Content-Type must be application/json";
        return Err(Rejection::invalid(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            message,
        ));
    }
    if !exchange.accept.json && !exchange.accept.events {
        let message = "Accept must name application/json and text/event-stream";
        return Err(Rejection::invalid(StatusCode::NOT_ACCEPTABLE, message));
    }
    let limit = exchange.mcp.service.config.max_message_bytes;
    let body = body::read(body, limit, exchange.meter.budget())
        .await
        .map_err(|(status, message)| match status {
            StatusCode::PAYLOAD_TOO_LARGE => Rejection(status, errors::too_large(limit)),
            _ => Rejection::invalid(status, message),
        })?;
    let frame = Frame::parse(body);
    let count = frame.iter().flat_map(calls_in).count();
    if let Err(error) = exchange.meter.begin_calls(count) {
        let origin = exchange.origin();
        for (method, params) in frame.iter().flat_map(calls_in) {
            exchange.route.record_overloaded(&origin, method, params);
        }
        return Ok(Problem::from(error).into_response());
    }
    let passed_on = match frame {
        Ok(Frame::Single(Message::Request { id, method, params })) => {
            let answering = request(exchange, id.clone(), method, params).await;
            return Ok(answering.unwrap_or_else(|rejection| rejection.of(Some(id))));
        }
        Ok(Frame::Batch(batch)) => return Box::pin(answer_batch(exchange, batch)).await,
        // A stateless host cancels by disconnecting, so only a server has use for its notifications.
        Ok(Frame::Single(Message::Notification(notice))) if exchange.names_stateless_revision() => {
            exchange.route.notify(notice, None).await;
            Ok(())
        }
        Ok(Frame::Single(message)) => {
            Box::pin(exchange.session().await?.receive(Ok(message))).await
        }
        Err(malformed) => {
            let rejection =
                Rejection::bad_request(malformed.error.clone()).of(malformed.id.clone());
            if malformed.is_response
                && let Ok(session) = exchange.session().await
            {
                let _ = Box::pin(session.receive(Err(malformed))).await;
            }
            return Ok(rejection);
        }
    };
    Ok(acknowledge(StatusCode::ACCEPTED, passed_on))
}

async fn request(
    exchange: Exchange<'_>,
    id: Json,
    method: String,
    params: Object,
) -> Result<Response, Rejection> {
    let meta = Meta::of(&params);
    let names_version = meta.version().is_some();
    if !names_version && method == INITIALIZE {
        return Box::pin(initialize(exchange, id, &params)).await;
    }
    let has_session = exchange.headers.contains_key(mirror::SESSION_ID);
    if exchange.names_stateless_revision() || names_version && !has_session {
        let meter = (method == LISTEN).then(|| exchange.meter.clone());
        let answering = stateless(exchange, id, method, params, meta);
        return match meter {
            Some(meter) => Box::pin(meter.stream(answering)).await,
            None => answering.await,
        };
    }
    let session = exchange.session().await?;
    let (origin, meter) = (exchange.origin(), exchange.meter.clone());
    // `respond` polls this at once, so the host can cancel it from then on.
    let running = Running::start(exchange.meter, |out| async move {
        let request = Request::in_session(&session, id, out, origin);
        let response = request
            .answer_unless_cancelled(&session.in_flight, method, params)
            .await?;
        Some(FinalReply::new(StatusCode::OK, response, &meter))
    });
    Ok(running
        .outliving_caller()
        .respond(exchange.accept, exchange.key)
        .await)
}

async fn stateless(
    exchange: Exchange<'_>,
    id: Json,
    method: String,
    mut params: Object,
    meta: Meta,
) -> Result<Response, Rejection> {
    let envelope = check_stateless(&exchange, &method, &mut params, meta).await;
    let envelope = envelope.map_err(Rejection::bad_request)?;
    if method == LISTEN && !exchange.accept.events {
        let message = "this needs `Accept: text/event-stream`";
        return Err(Rejection::invalid(StatusCode::NOT_ACCEPTABLE, message));
    }
    exchange
        .route
        .agent
        .gateway()
        .expect_callers(envelope.capabilities.clone());
    let caller = Caller::new(envelope.capabilities.clone());
    let (origin, meter) = (exchange.origin(), exchange.meter.clone());
    let running = Running::start(exchange.meter, |out| async move {
        let request = Request::stateless(exchange.route, id, envelope, caller, out, origin);
        let response = request.answer(method, params).await;
        let status = stateless_status(&response);
        Some(FinalReply::new(status, response, &meter))
    });
    Ok(running.respond(exchange.accept, exchange.key).await)
}

async fn check_stateless(
    exchange: &Exchange<'_>,
    method: &str,
    params: &mut Object,
    meta: Meta,
) -> Result<Envelope, RpcError> {
    if let Some(version) = meta.version() {
        headers::check_version(exchange.headers, &version)?;
    }
    let envelope = meta.take_envelope(&exchange.route, params)?;
    let name = mirror::name_field(method).and_then(|field| params.get(field)?.string());
    headers::check_standard(exchange.headers, method, name.as_deref())?;
    if let Some(name) = name.filter(|_| method == TOOLS_CALL)
        && let Some(tool) = exchange.route.remembered_tool(&name).await
    {
        headers::check_parameters(exchange.headers, &tool, params.get("arguments"))?;
    }
    Ok(envelope)
}

async fn initialize(
    exchange: Exchange<'_>,
    id: Json,
    params: &Object,
) -> Result<Response, Rejection> {
    let refuse = |error: RpcError| match error.code {
        RpcError::INVALID_PARAMS => Rejection::bad_request(error),
        _ => Rejection(StatusCode::SERVICE_UNAVAILABLE, error),
    };
    let handshake = Handshake::negotiate(&exchange.route, params)
        .await
        .map_err(refuse)?;
    exchange
        .route
        .agent
        .gateway()
        .expect_callers(handshake.capabilities(&exchange.route));
    let result = initialize_result(&exchange.route, &handshake)
        .await
        .map_err(refuse)?;
    let (id, result) = (Some(id), Ok(result));
    let mut response = FinalReply::new(
        StatusCode::OK,
        Message::Response { id, result },
        &exchange.meter,
    )
    .alone(exchange.accept);
    if let Ok(id) = HeaderValue::try_from(super::sessions::issue(&exchange.route, handshake)) {
        response.headers_mut().insert(mirror::SESSION_ID, id);
    }
    Ok(response)
}

async fn answer_batch(exchange: Exchange<'_>, batch: Batch) -> Result<Response, Rejection> {
    let session = match exchange.headers.contains_key(mirror::SESSION_ID) {
        true => Some(exchange.session().await?),
        false => None,
    };
    let Some(session) = session.filter(|session| session.takes_batches()) else {
        return Err(Rejection::bad_request(batch::refused()));
    };
    let is_request = |part: &_| matches!(part, Ok(Message::Request { .. }));
    let mut accept = exchange.accept;
    accept.events &= batch.iter().any(is_request);
    let (origin, meter) = (exchange.origin(), exchange.meter.clone());
    let running = Running::start(exchange.meter, |out| {
        let answering = batch::answer(session, batch, out, origin);
        answering.map(move |replies| Some(FinalReply::of_batch(replies?, &meter)))
    });
    Ok(running
        .outliving_caller()
        .respond(accept, exchange.key)
        .await)
}

/// The method and parameters of each message in the frame that is relayed to a server.
fn calls_in(frame: &Frame) -> impl Iterator<Item = (&str, &Object)> {
    let (single, batch) = match frame {
        Frame::Single(message) => (Some(message), &[][..]),
        Frame::Batch(batch) => (None, &batch[..]),
    };
    let messages = single.into_iter().chain(batch.iter().flatten());
    let requests = messages.filter_map(|message| match message {
        Message::Request { method, params, .. } => Some((method.as_str(), params)),
        Message::Notification(notice) => Some((notice.method.as_str(), &notice.params)),
        _ => None,
    });
    requests.filter(|(method, _)| is_for_server(method))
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
