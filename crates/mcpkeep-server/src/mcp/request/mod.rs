//! Answering one request of a host.
//!
//! [`Request`] dispatches by method, and answers lists itself. What a server must answer becomes a
//! [`Call`], which [`relay`] drives to its reply.

mod call;
mod envelope;
mod forwarding;
mod listen;
mod lists;
mod owner;
mod relay;
mod rounds;
mod server_streams;
mod sign_in;
mod suspended;
mod tasks;
mod tool_list;

use std::pin::pin;
use std::sync::Arc;

use mcpkeep::protocol::{Caller, LogLevel, Message, Object, Revision, RpcError};
use mcpkeep::{Json, ListKind};
use tokio_util::task::task_tracker::TaskTrackerToken;

use self::call::Call;
pub(crate) use self::envelope::{Envelope, Meta};
pub(crate) use self::suspended::SuspendedCalls;
pub(crate) use self::tasks::HeldTasks;
use crate::compat::{
    COMPLETE, DISCOVER, EditableResult, INITIALIZE, LISTEN, PROMPTS_GET, RESOURCES_READ,
    TASKS_PREFIX, TOOLS_CALL, errors, is_passed_on, older, results,
};
use crate::mcp::in_flight::InFlight;
use crate::mcp::outbox::Outbox;
use crate::mcp::route::Route;
use crate::mcp::session::{Handshake, Session};
use crate::telemetry::Origin;

type Reply = Result<EditableResult, RpcError>;

pub(crate) struct Request {
    route: Arc<Route>,
    id: Json,
    revision: Revision,
    caller: Caller,
    /// `None` for a stateless host.
    session: Option<Arc<Session>>,
    out: Outbox,
    /// Who sent it. This is not part of the session, which several keys may share.
    origin: Origin,
    _session_user: Option<TaskTrackerToken>,
}

impl Request {
    pub fn in_session(session: &Arc<Session>, id: Json, out: Outbox, origin: Origin) -> Self {
        Self {
            route: session.route.clone(),
            id,
            revision: session.revision,
            caller: session.caller(),
            session: Some(session.clone()),
            _session_user: Some(session.users.token()),
            out,
            origin,
        }
    }

    /// `caller` identifies the host. Its capabilities and log level are taken from the envelope.
    pub fn stateless(
        route: Arc<Route>,
        id: Json,
        envelope: Envelope,
        mut caller: Caller,
        out: Outbox,
        origin: Origin,
    ) -> Self {
        caller.capabilities = envelope.capabilities;
        caller.log_level = envelope.log_level;
        caller.takes_input_required = true;
        Self {
            route,
            id,
            revision: envelope.revision,
            caller,
            session: None,
            _session_user: None,
            out,
            origin,
        }
    }

    /// A later request of the same host, whose messages go to `out`.
    fn another(&self, out: Outbox) -> Self {
        Self {
            route: self.route.clone(),
            id: Json::NULL,
            revision: self.revision,
            caller: self.caller.clone(),
            session: self.session.clone(),
            _session_user: self._session_user.clone(),
            out,
            origin: Origin::default(),
        }
    }

    /// The response. Dropping the future cancels the request upstream.
    pub async fn answer(self, method: String, params: Object) -> Message {
        let reply = self.dispatch(&method, params).await;
        let result = match (reply, &self.session) {
            (Ok(mut result), Some(_)) => {
                results::for_handshake_host(&method, &mut result);
                older::make_readable(self.revision, &method, &mut result);
                Ok(result.finish())
            }
            (Ok(mut result), None) => {
                results::for_stateless_host(&method, &mut result, self.route.identity().await);
                Ok(result.finish())
            }
            (Err(error), Some(_)) => Err(error),
            (Err(error), None) => Err(errors::for_stateless_host(error)),
        };
        let id = Some(self.id);
        Message::Response { id, result }
    }

    /// As [`Request::answer`]. The host can cancel it as soon as this returns, and then gets nothing.
    #[inline(always)] // Returning this large future would copy it.
    pub fn answer_unless_cancelled(
        self,
        in_flight: &InFlight,
        method: String,
        params: Object,
    ) -> impl Future<Output = Option<Message>> + use<> {
        let registration = in_flight.admit(&self.id);
        async move {
            let mut registration = match registration {
                Ok(registration) => registration,
                Err(error) => {
                    self.route.record_overloaded(&self.origin, &method, &params);
                    return Some(error_response(Some(self.id), error));
                }
            };
            // `select!` would copy this large future twice.
            let answering = pin!(self.answer(method, params));
            tokio::select! {
                biased;
                () = registration.cancelled() => None,
                response = answering => Some(response),
            }
        }
    }

    async fn dispatch(&self, method: &str, params: Object) -> Reply {
        match method {
            TOOLS_CALL | PROMPTS_GET | RESOURCES_READ | COMPLETE => {
                Call::new(self, method, params).run().await
            }
            // Boxed, to keep the future of a call small.
            _ => Box::pin(self.dispatch_other(method, params)).await,
        }
    }

    async fn dispatch_other(&self, method: &str, params: Object) -> Reply {
        if method.starts_with(TASKS_PREFIX) {
            tasks::answer(self, method, params).await
        } else if self.route.only.is_some() && is_passed_on(method) {
            Call::new(self, method, params).run().await
        } else {
            self.answer_here(method, &params).await
        }
    }

    /// Answers the requests that are not relayed.
    async fn answer_here(&self, method: &str, params: &Object) -> Reply {
        if let Some(kind) = ListKind::fetched_by(method) {
            let mut list = lists::list(self, kind, params).await?;
            if kind == ListKind::Tools {
                tool_list::adapt(self, &mut list).await;
            }
            return Ok(list);
        }
        match (method, &self.session) {
            (DISCOVER, None) => return discovery(self).await,
            (LISTEN, None) => return listen::listen(self, params).await,
            (INITIALIZE, Some(_)) => {
                return Err(errors::invalid_request(
                    "`initialize` comes once, and alone",
                ));
            }
            ("ping", Some(_)) => {}
            ("logging/setLevel", Some(session)) => {
                let level = envelope::log_level(params.get("level"))?;
                session.set_log_level(level).await.map_err(errors::ours)?;
            }
            ("resources/subscribe", Some(session)) => {
                session.subscribe(&required(params, "uri")?).await?;
            }
            ("resources/unsubscribe", Some(session)) => {
                let uri = required(params, "uri")?;
                session.unsubscribe(&uri).await.map_err(errors::ours)?;
            }
            _ => return Err(errors::method_not_found(method)),
        }
        Ok(EditableResult::default())
    }
}

pub(crate) fn error_response(id: Option<Json>, error: RpcError) -> Message {
    let result = Err(error);
    Message::Response { id, result }
}

/// The result of `initialize`.
pub(crate) async fn initialize_result(
    route: &Route,
    handshake: &Handshake,
) -> Result<Json, RpcError> {
    let (revision, host) = (handshake.revision, handshake.capabilities(route));
    let result = Object::new().with("protocolVersion", Json::of(&revision));
    let introduced = route.introduce(result, revision, &host).await;
    let (result, identity) = introduced.map_err(errors::ours)?;
    Ok(result.with("serverInfo", identity).into())
}

async fn discovery(request: &Request) -> Reply {
    let versions = Json::of(&errors::supported_revisions());
    let result = Object::new().with("supportedVersions", versions);
    let introducing =
        request
            .route
            .introduce(result, request.revision, &request.caller.capabilities);
    Ok(introducing.await.map_err(errors::ours)?.0.into())
}

fn required(params: &Object, name: &str) -> Result<String, RpcError> {
    let missing = || errors::invalid_params(format!("`{name}` must be a string"));
    params.string(name).ok_or_else(missing)
}

/// Whether a log message reaches a host that asked for `least`. An unknown level does.
pub(crate) fn meets_log_level(message: &Object, least: Option<LogLevel>) -> bool {
    let level = message.string("level");
    let level = level.as_deref().and_then(LogLevel::parse);
    least.is_some_and(|least| level.is_none_or(|level| level >= least))
}
