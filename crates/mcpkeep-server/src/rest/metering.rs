//! Counting a request against its tenant until its response has been written.

use std::sync::{Arc, OnceLock};

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use futures_util::future::ready;

use crate::access::meter::Meter;
use crate::access::peers::Peer;
use crate::problem::Problem;

/// Filled once the caller is known, which only an extractor finds out.
type Slot = Arc<OnceLock<Meter>>;

/// Gives the request its [`Meter`]. Several extractors may ask, but it is counted only once.
pub(super) fn admit(
    parts: &mut Parts,
    charge: impl FnOnce(&Arc<Peer>) -> mcpkeep::Result<Meter>,
) -> Result<(), Problem> {
    let extensions = &mut parts.extensions;
    if let (Some(slot), Some(peer)) = (extensions.remove::<Slot>(), extensions.get::<Arc<Peer>>()) {
        let meter = charge(peer)?;
        extensions.insert(slot.get_or_init(|| meter).clone());
    }
    Ok(())
}

pub(super) async fn hold_response(mut request: Request, next: Next) -> Response {
    let (slot, only_reads) = (Slot::default(), request.method() == Method::GET);
    request.extensions_mut().insert(slot.clone());
    let response = next.run(request).await;
    let Some(meter) = slot.get().cloned() else {
        return response;
    };
    let (head, body) = response.into_parts();
    if body.size_hint().exact().is_none() {
        // A stream ends at an event that does not fit.
        let hold = move |chunk| ready(meter.hold(chunk).map_err(axum::Error::new));
        return (
            head,
            Body::from_stream(body.into_data_stream().and_then(hold)),
        )
            .into_response();
    }
    let whole = axum::body::to_bytes(body, usize::MAX).await;
    match meter.hold(whole.unwrap_or_default()) {
        Ok(whole) => Response::from_parts(head, whole.into()),
        Err(error) if only_reads => Problem::from(error).into_response(),
        // A 429 would say that it did not run.
        Err(error) => {
            let problem = Problem::from(error.context("it ran, but its reply was dropped"));
            problem
                .with_status(StatusCode::SERVICE_UNAVAILABLE)
                .into_response()
        }
    }
}
