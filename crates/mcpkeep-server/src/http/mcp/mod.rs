//! Streamable HTTP, in both eras on the same routes.

mod headers;
mod path;
mod post;
mod reply;
mod sessions;

use std::sync::Arc;

use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hyper::body::Incoming;
use mcpkeep::internal::mirror;
use mcpkeep::protocol::{Revision, RpcError};
use mcpkeep::{ApiKey, Code, Json, Result};

use self::headers::Accept;
use self::path::Names;
pub(super) use self::path::is_ours;
use self::reply::Running;
pub(super) use self::sessions::Sessions;
use super::auth::Principal;
use super::guard;
use super::limits::Meter;
use super::problem::Problem;
use super::router::{App, wrong_method};
use crate::bridge::errors;
use crate::request::refusal;
use crate::route::Route;
use crate::session::Session;

/// One HTTP request whose caller is known, and may use its route.
struct Visit<'a> {
    app: &'a App,
    route: Arc<Route>,
    key: Option<Arc<ApiKey>>,
    meter: Arc<Meter>,
    headers: &'a HeaderMap,
    accept: Accept,
}

/// A message that is turned away before it runs.
struct Refusal(StatusCode, RpcError);

impl Refusal {
    fn bad_request(error: RpcError) -> Self {
        Self(StatusCode::BAD_REQUEST, error)
    }

    fn saying(status: StatusCode, message: &str) -> Self {
        Self(status, errors::invalid_request(message))
    }

    fn of(self, id: Option<Json>) -> Response {
        reply::json(self.0, refusal(id, self.1).encode())
    }
}

pub(super) async fn handle(app: &App, request: Request<Incoming>) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    guard::check(&app.site, &head.headers)?;
    if !matches!(
        head.method,
        Method::POST | Method::GET | Method::HEAD | Method::DELETE
    ) {
        return Ok(([("allow", "POST,GET,DELETE")], wrong_method()).into_response());
    }
    let names = Names::in_path(head.uri.path()).map_err(|_| {
        Problem::invalid(
            "a name in the path is not UTF-8",
            "percent-encode its UTF-8",
        )
    })?;
    let visit = Visit::admit(app, &names, &head.headers).await?;
    let outcome = match head.method {
        Method::POST => visit.post(body).await,
        // Without an MCP session there is nothing to stream or to end.
        _ if !head.headers.contains_key(mirror::SESSION_ID) => Ok(only_post()),
        Method::GET => Box::pin(visit.meter.clone().stream(visit.open_stream())).await,
        Method::DELETE => visit.end_session().await,
        _ => Ok(only_post()),
    };
    Ok(outcome.unwrap_or_else(|refusal| refusal.of(None)))
}

/// For a message that has no reply, and that other replicas may have had to hear of.
fn acknowledge(status: StatusCode, passed_on: Result<()>) -> Response {
    match passed_on {
        Ok(()) => status.into_response(),
        Err(error) if error.code() == Code::MessageTooLarge => {
            Refusal(StatusCode::PAYLOAD_TOO_LARGE, errors::ours(error)).of(None)
        }
        Err(error) => Problem::from(error).into_response(),
    }
}

fn only_post() -> Response {
    (StatusCode::METHOD_NOT_ALLOWED, [("allow", "POST")]).into_response()
}

impl<'a> Visit<'a> {
    async fn admit(
        app: &'a App,
        names: &Names<'_>,
        headers: &'a HeaderMap,
    ) -> Result<Self, Problem> {
        let principal = match &app.keyless_tenant {
            Some(tenant) => Principal::keyless(tenant, headers)?,
            None => Principal::authenticate(app.manager(), headers).await?,
        };
        let agent = principal.agent(names.agent.as_deref())?;
        let tenant = app.manager().tenant(&principal.tenant)?;
        let meter = app.limiter.charge(tenant.name())?;
        let agent = tenant.agent(agent)?;
        let only = match &names.server {
            Some(server) => Some(agent.offer(server).await?.server().clone()),
            None => None,
        };
        let service = app.service.clone();
        Ok(Self {
            app,
            route: Arc::new(Route {
                service,
                agent,
                only,
            }),
            key: principal.key,
            meter,
            headers,
            accept: Accept::read(headers),
        })
    }

    fn version_header(&self) -> Option<&'a str> {
        let version = self.headers.get(mirror::PROTOCOL_VERSION)?;
        Some(version.to_str().unwrap_or_default())
    }

    async fn session(&self) -> Result<Arc<Session>, Refusal> {
        if let Some(version) = self.version_header()
            && Revision::parse(version).is_none()
        {
            return Err(Refusal::bad_request(errors::unsupported_version(version)));
        }
        let Some(id) = self.headers.get(mirror::SESSION_ID) else {
            let message = "this needs an Mcp-Session-Id, which `initialize` gives";
            return Err(Refusal::saying(StatusCode::BAD_REQUEST, message));
        };
        let id = id.to_str().unwrap_or_default();
        self.app
            .sessions
            .find(id, &self.route)
            .await
            .ok_or_else(|| {
                let message = "this MCP session is unknown or over: `initialize` begins a new one";
                Refusal::saying(StatusCode::NOT_FOUND, message)
            })
    }

    async fn open_stream(self) -> Result<Response, Refusal> {
        if !self.accept.events {
            let message = "GET needs `Accept: text/event-stream`";
            return Err(Refusal::saying(StatusCode::NOT_ACCEPTABLE, message));
        }
        let session = self.session().await?;
        // After a restart, this may be the first that we hear of the agent.
        let connecting = self.route.connect().await;
        connecting
            .map_err(|error| Refusal(StatusCode::SERVICE_UNAVAILABLE, errors::ours(error)))?;
        let heard = self.route.agent.notifications();
        let running = Running::start(|out| session.stream(heard, out).map(|()| None));
        Ok(running.stream(self.key))
    }

    async fn end_session(&self) -> Result<Response, Refusal> {
        let session = self.session().await?;
        Ok(acknowledge(
            StatusCode::OK,
            Box::pin(session.delete()).await,
        ))
    }
}
