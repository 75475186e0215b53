//! The tasks that a host follows by itself, in both forms.
//!
//! A new task gets a sealed id, which is a [`Task`]. A request with that id goes to the task's
//! server, through the replica that [holds](holder) the task if no other can reach it. For a host
//! that takes no tasks, the connection to the server runs the task instead.

mod holder;
mod id;

use std::time::Duration;

use futures_util::{StreamExt, stream};
use mcpkeep::protocol::tasks::{self, CANCEL, GET, ID, LIST, RESULT};
use mcpkeep::protocol::{Object, Step, has_extension};
use mcpkeep::{Code, Error, Json, Transport};
use tokio::time::timeout;

pub(crate) use self::holder::HeldTasks;
use self::id::Sealed;
pub(super) use self::id::Task;
use super::call::{Call, Outcome, Target};
use super::forwarding::{self, ToOwner};
use super::{Reply, Request, owner, relay, required};
use crate::compat::{EditableResult, TASKS_PREFIX, TOOLS_CALL, errors};
use crate::mcp::route::Route;

/// How long a task is held if its server sets no limit, and at most.
const DEFAULT_TTL: Duration = Duration::from_secs(3600);
const MAX_TTL: Duration = Duration::from_secs(24 * 3600);
/// A holder that is silent for this long is gone, and the task's server is asked from here.
const HOLDER_TIMEOUT: Duration = owner::HEARTBEAT.saturating_mul(2);
const LISTED_AT_ONCE: usize = 16;
/// A task with a longer status is left out of the list.
const MAX_LISTED_BYTES: usize = 16 << 10;

/// Whether this result of a call is a new task.
pub(super) fn is_created(call: &Call<'_>, result: &Object) -> bool {
    let is_task =
        tasks::is_task(result) || call.params.get("task").is_some() && result.get("task").is_some();
    is_task && !call.method.starts_with(TASKS_PREFIX)
}

/// Gives a new task its sealed id.
pub(super) async fn expose_created(
    call: &Call<'_>,
    target: &Target,
    mut result: EditableResult,
) -> Reply {
    let (request, route, server) = (call.request, &call.request.route, target.server.as_str());
    let nested = result.object("task").filter(|_| !tasks::is_task(&result));
    let status = nested.as_ref().unwrap_or(&result);
    let Some(id) = status.get(ID).map(Json::detached) else {
        return Ok(result);
    };
    if !tasks::is_short(&id) {
        let message = format!(
            "{server} began a task, but its id is over {} bytes",
            tasks::MAX_ID_BYTES
        );
        return Err(errors::ours(Error::new(Code::OutcomeUnknown, message)));
    }
    let tool = target.name.as_ref().filter(|_| call.method == TOOLS_CALL);
    let ttl = status.get("ttlMs").or(status.get("ttl"));
    let ttl = ttl.and_then(|millis| millis.as_str().parse().ok());
    let ttl = ttl.map_or(DEFAULT_TTL, Duration::from_millis).min(MAX_TTL);
    let transport = route
        .agent
        .status(server)
        .await
        .ok()
        .map(|status| status.transport);
    let is_held = transport == Some(Transport::Stdio)
        || !route
            .is_stateless(server, &request.caller.capabilities)
            .await;
    // Only a host on a byte stream has its own deadline, and it reaches no other replica.
    let has_replicas = !request.caller.has_own_deadline;
    let holder = || {
        (
            route.service.suspended.owner.clone(),
            route.manager().db().random_id(),
        )
    };
    let sealed = Sealed {
        server: server.to_owned(),
        tool: tool
            .filter(|tool| tasks::is_short(tool))
            .and_then(Json::string)
            .map(String::from),
        id,
        created_at: status
            .get("createdAt")
            .filter(|at| tasks::is_short(at))
            .map(Json::detached),
        holder: (is_held && has_replicas).then(holder),
    };
    let task = Task::seal(route, sealed);
    if let Some(session) = &request.session {
        session.task_ids.add(server, &task.id, &task.exposed);
        session.store_task(task.exposed.clone());
    }
    if let Some(nested) = nested {
        result.set("task", nested.with(ID, Json::of(&task.exposed)).into());
    }
    task.expose(route, &mut result).await;
    if is_held {
        route.service.held_tasks.hold(request, task, ttl);
    }
    Ok(result)
}

/// If a host's request says that it belongs to a task, gives that the server's own id. Any other id
/// is removed, since it could name another caller's task.
pub(super) fn resolve_related(route: &Route, server: &str, params: &mut Object) {
    if let Some(exposed) = tasks::related(params) {
        let task = exposed.string().and_then(|id| Task::open(route, &id).ok());
        tasks::relate(
            params,
            task.filter(|task| task.server == server)
                .map(|task| task.id.clone()),
        );
    }
}

/// Answers a request whose method begins with `tasks/`.
pub(super) async fn answer(request: &Request, method: &str, params: Object) -> Reply {
    let is_stateless = request.session.is_none();
    if is_stateless && matches!(method, LIST | RESULT) || lacks_tasks(request).await {
        return Err(errors::method_not_found(method));
    } else if is_stateless && !request.caller.capabilities.has_tasks_extension() {
        return Err(errors::needs_tasks_extension());
    } else if method == LIST {
        return list(request, &params).await;
    }
    let task = Task::open(&request.route, &required(&params, ID)?)?;
    let outcome = deliver(request, method, params, &task).await;
    outcome.map_err(|error| errors::ours(request.route.word_hint(error)))?
}

/// Whether the route has one server, and that declares tasks in neither form.
async fn lacks_tasks(request: &Request) -> bool {
    let (gateway, host) = (request.route.agent.gateway(), &request.caller.capabilities);
    let Some(server) = &request.route.only else {
        return false;
    };
    let told = gateway
        .server_for(
            server.as_str(),
            host,
            request.route.service.config.first_list_wait,
        )
        .await;
    let declared = told.and_then(|(told, _)| Object::parse(&told.capabilities).ok());
    declared.is_some_and(|it| it.get("tasks").is_none() && !has_extension(&it, tasks::EXTENSION))
}

/// The host's own tasks. The server's list would have those of its other callers too.
async fn list(request: &Request, params: &Object) -> Reply {
    if params.get("cursor").is_some_and(|cursor| !cursor.is_null()) {
        return Err(errors::invalid_params(
            "this cursor is not ours: the list has a single page",
        ));
    }
    let ids = request.session.iter().flat_map(|session| session.tasks());
    let status = |id: String| async move {
        let task = Task::open(&request.route, &id).ok()?;
        let mut status = deliver(request, GET, Object::new(), &task)
            .await
            .ok()?
            .ok()?;
        tasks::relate(status.members_mut(), None);
        Some(status.finish()).filter(|status| status.as_str().len() <= MAX_LISTED_BYTES)
    };
    let asking: Vec<_> = ids.map(status).collect();
    let found: Vec<_> = stream::iter(asking)
        .buffered(LISTED_AT_ONCE)
        .collect()
        .await;
    Ok(Object::new()
        .with("tasks", Json::array(found.iter().flatten()))
        .into())
}

async fn deliver(request: &Request, method: &str, params: Object, task: &Task) -> Outcome {
    if let Some(topic) = task.held_elsewhere(&request.route)
        && !is_known_here(request, task).await
    {
        let message = |reply_to| ToOwner::Task {
            reply_to,
            method: method.to_owned(),
            params: params.clone(),
        };
        if let Some(outcome) =
            forwarding::ask(request, topic, message, HOLDER_TIMEOUT, None).await?
        {
            return outcome;
        }
    }
    send(request, method, params, task).await
}

/// Whether the server shows the task to this replica too, as one that stores its tasks does.
async fn is_known_here(request: &Request, task: &Task) -> bool {
    let asking = async {
        let params = Object::new().with(ID, task.id.clone());
        let agent = &request.route.agent;
        let mut relay = agent
            .relay(&task.server, GET, params, &request.caller)
            .await
            .ok()?;
        loop {
            if let Step::Reply(reply) = relay.next().await.ok()? {
                return Object::parse(&reply.ok()?).ok();
            }
        }
    };
    let status = timeout(HOLDER_TIMEOUT, asking).await.ok().flatten();
    status.is_some_and(|status| status.get("createdAt") == task.created_at.as_ref())
}

/// Sends the request on this replica's connection.
async fn send(request: &Request, method: &str, params: Object, task: &Task) -> Outcome {
    let (route, mut caller) = (&request.route, request.caller.clone());
    if let Some(session) = &request.session {
        session.task_ids.add(&task.server, &task.id, &task.exposed);
    }
    // The server is silent until the task is over.
    caller.has_own_deadline |= method == RESULT;
    // A tool that has been denied since can be stopped, but gets no input and shows no result.
    if method != CANCEL {
        task.check_allowed(route).await?;
    }
    let mut own_params = params.clone().with(ID, task.id.clone());
    resolve_related(route, &task.server, &mut own_params);
    let relay = route
        .agent
        .relay(&task.server, method, own_params, &caller)
        .await?;
    let target = Target {
        server: task.server.clone(),
        name: None,
        resource: None,
    };
    let call = Call::new(request, method, params);
    let followed = timeout(MAX_TTL, relay::follow(&call, relay, target)).await;
    let mut reply =
        followed.map_err(|_| Error::new(Code::Timeout, "the task is not over yet"))??;
    if let Ok(said) = &mut reply {
        task.expose(route, said).await;
    }
    Ok(reply)
}
