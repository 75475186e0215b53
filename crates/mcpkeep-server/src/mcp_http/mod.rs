//! The Streamable HTTP transport, for handshake and stateless hosts on the same routes.
//!
//! [`handle`] authenticates a request, which makes it an [`Exchange`]. [`post`] starts its work,
//! and [`reply::Running`] turns that into a response.

#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod headers;
#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod path;
mod post;
mod reply;
mod sessions;

use std::sync::Arc;

use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hyper::body::Incoming;
use mcpkeep::protocol::{Revision, RpcError};
use mcpkeep::{Code, Json, Result, Via};
use mcpkeep_wire::mirror;

use self::headers::Accept;
use self::path::Names;
use self::reply::Running;
pub(crate) use self::sessions::Sessions;
use crate::access::auth;
use crate::access::key::ApiKey;
use crate::access::limits::Limiter;
use crate::access::meter::Meter;
use crate::access::peers::Peer;
use crate::access::resource::{METADATA_PATH, Resources};
use crate::access::site::Site;
use crate::compat::errors;
use crate::mcp::Service;
use crate::mcp::route::Route;
use crate::mcp::session::{Session, get_stream};
use crate::problem::Problem;
use crate::telemetry::Origin;

/// What the MCP routes share.
pub(crate) struct McpHttp {
    pub service: Arc<Service>,
    pub site: Site,
    pub resources: Resources,
    pub sessions: Sessions,
    pub limiter: Arc<Limiter>,
    /// The tenant whose MCP routes need no key.
    pub keyless_tenant: Option<String>,
}

/// One authenticated HTTP request.
struct Exchange<'a> {
    mcp: &'a McpHttp,
    route: Arc<Route>,
    key: Option<Arc<ApiKey>>,
    meter: Meter,
    headers: &'a HeaderMap,
    accept: Accept,
}

/// The HTTP status and JSON-RPC error for a message that is refused before it runs.
struct Rejection(StatusCode, RpcError);

impl Rejection {
    fn bad_request(error: RpcError) -> Self {
        Self(StatusCode::BAD_REQUEST, error)
    }

    fn invalid(status: StatusCode, message: &str) -> Self {
        Self(status, errors::invalid_request(message))
    }

    fn of(self, id: Option<Json>) -> Response {
        reply::json(self.0, reply::error_text(id, self.1).into())
    }
}

pub(crate) async fn handle(
    mcp: &McpHttp,
    request: Request<Incoming>,
    peer: &Arc<Peer>,
) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    mcp.site.check(&head.headers)?;
    if !matches!(
        head.method,
        Method::POST | Method::GET | Method::HEAD | Method::DELETE
    ) {
        return Ok(([("allow", "POST,GET,DELETE")], Problem::wrong_method()).into_response());
    }
    let names = Names::in_path(head.uri.path()).map_err(|_| Problem::path_not_utf8())?;
    let admitted = Exchange::admit(mcp, &names, &head.headers, peer).await;
    let exchange = admitted.map_err(|problem| {
        let (base, path) = (mcp.resources.base_for(&head.headers), head.uri.path());
        problem.with_challenge("resource_metadata", &format!("{base}{METADATA_PATH}{path}"))
    })?;
    let outcome = match head.method {
        Method::POST => post::handle(exchange, body).await,
        // Without an MCP session there is nothing to stream or to end.
        _ if !head.headers.contains_key(mirror::SESSION_ID) => Ok(only_post()),
        Method::GET => Box::pin(exchange.meter.clone().stream(exchange.open_stream())).await,
        Method::DELETE => exchange.end_session().await,
        _ => Ok(only_post()),
    };
    Ok(outcome.unwrap_or_else(|rejection| rejection.of(None)))
}

/// The response to a message that gets no reply. It is an error if the message could not be passed
/// on to other replicas.
fn acknowledge(status: StatusCode, passed_on: Result<()>) -> Response {
    match passed_on {
        Ok(()) => status.into_response(),
        Err(error) if error.code() == Code::MessageTooLarge => {
            Rejection(StatusCode::PAYLOAD_TOO_LARGE, errors::ours(error)).of(None)
        }
        Err(error) => Problem::from(error).into_response(),
    }
}

fn only_post() -> Response {
    (StatusCode::METHOD_NOT_ALLOWED, [("allow", "POST")]).into_response()
}

impl<'a> Exchange<'a> {
    async fn admit(
        mcp: &'a McpHttp,
        names: &Names<'_>,
        headers: &'a HeaderMap,
        peer: &Arc<Peer>,
    ) -> Result<Self, Problem> {
        let mut key = None;
        let tenant = match &mcp.keyless_tenant {
            Some(tenant) => auth::confine(tenant, headers)?,
            None => {
                let (keys, server) = (&mcp.service.keys, names.server.as_deref());
                let key = key.insert(auth::key_or_token_in(keys, headers, server).await?);
                auth::tenant_for(key, headers)?.ok_or_else(auth::no_tenant)?
            }
        };
        let tenant = mcp.service.config.manager.tenant(tenant);
        let agent = auth::agent_for(key.as_deref(), names.agent.as_deref())?;
        let tenant = tenant?;
        let meter = mcp.limiter.admit(&tenant, peer).await?;
        let agent = tenant.agent(agent)?;
        let only = match &names.server {
            Some(server) => Some(agent.offer(server).await?.server().clone()),
            None => None,
        };
        let service = mcp.service.clone();
        Ok(Self {
            mcp,
            route: Arc::new(Route {
                service,
                agent,
                only,
            }),
            key,
            meter,
            headers,
            accept: Accept::read(headers),
        })
    }

    fn version_header(&self) -> Option<&'a str> {
        let version = self.headers.get(mirror::PROTOCOL_VERSION)?;
        Some(version.to_str().unwrap_or_default())
    }

    async fn session(&self) -> Result<Arc<Session>, Rejection> {
        if let Some(version) = self.version_header()
            && Revision::parse(version).is_none()
        {
            return Err(Rejection::bad_request(errors::unsupported_version(version)));
        }
        let Some(id) = self.headers.get(mirror::SESSION_ID) else {
            let message = "this needs an Mcp-Session-Id, which `initialize` gives";
            return Err(Rejection::invalid(StatusCode::BAD_REQUEST, message));
        };
        let id = id.to_str().unwrap_or_default();
        let session = self.mcp.sessions.find(id, &self.route).await;
        session.ok_or_else(|| {
            let message = "this MCP session is unknown or over: `initialize` begins a new one";
            Rejection::invalid(StatusCode::NOT_FOUND, message)
        })
    }

    async fn open_stream(self) -> Result<Response, Rejection> {
        if !self.accept.events {
            let message = "GET needs `Accept: text/event-stream`";
            return Err(Rejection::invalid(StatusCode::NOT_ACCEPTABLE, message));
        }
        let session = self.session().await?;
        // After a restart, this may be the first request for the agent, so its servers are
        // connected.
        let connecting = self.route.connect().await;
        connecting
            .map_err(|error| Rejection(StatusCode::SERVICE_UNAVAILABLE, errors::ours(error)))?;
        let incoming = self.route.agent.gateway().notifications();
        let running = Running::start(self.meter, |out| {
            get_stream::open(session, incoming, out).map(|()| None)
        });
        Ok(running.stream(vec![reply::COMMENT], self.key))
    }

    async fn end_session(&self) -> Result<Response, Rejection> {
        let session = self.session().await?;
        let deleted = Box::pin(session.delete()).await;
        Ok(acknowledge(StatusCode::OK, deleted))
    }

    fn origin(&self) -> Origin {
        Origin::new(Via::Mcp, self.key.clone(), self.headers)
    }

    fn names_stateless_revision(&self) -> bool {
        let revision = self.version_header().and_then(Revision::parse);
        revision.is_some_and(Revision::is_stateless)
    }
}
