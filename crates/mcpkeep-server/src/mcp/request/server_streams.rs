//! The part of a `subscriptions/listen` that only servers can serve: the status of tasks, and on a
//! route to one server, whatever an extension adds to the filter.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::{join_all, select_all};
use mcpkeep::protocol::{Notification, Object, Relay, RpcError, Step, tasks};
use mcpkeep::{Json, ListKind};
use tokio::time::timeout;

use super::Request;
use super::listen::{ACKNOWLEDGED, RESOURCES, read_strings};
use super::tasks::Task;
use crate::compat::{EditableResult, LISTEN, errors};
use crate::mcp::feed::Feed;
use crate::mcp::session::task_ids;

const TASK_IDS: &str = "taskIds";
const ACKNOWLEDGE_TIMEOUT: Duration = Duration::from_secs(10);

/// One server's stream, and the tasks that it is about.
pub(super) struct ServerStream {
    relay: Relay,
    tasks: Vec<Task>,
}

/// Opens the streams that `wanted` needs, and adds to `granted` what their servers agree to.
pub(super) async fn open(
    request: &Request,
    wanted: &Object,
    granted: &mut Object,
) -> Result<Vec<ServerStream>, RpcError> {
    let (route, mut unknown) = (&request.route, wanted.clone());
    let mut tasks_by_server = BTreeMap::<String, Vec<Task>>::new();
    let ids = unknown.remove(TASK_IDS).filter(|ids| !ids.is_null());
    if let Some(ids) = &ids {
        if !request.caller.capabilities.has_tasks_extension() {
            return Err(errors::needs_tasks_extension());
        }
        let ids = read_strings(TASK_IDS, ids)?;
        let tasks = ids.iter().filter_map(|id| Task::open(route, id).ok());
        for task in tasks.filter(|task| task.held_elsewhere(route).is_none()) {
            if task.check_allowed(route).await.is_err() {
                continue;
            }
            tasks_by_server
                .entry(task.server.clone())
                .or_default()
                .push(task);
        }
    }
    let is_of_list = |name: &str| {
        ListKind::ALL
            .iter()
            .any(|kind| name.strip_suffix("ListChanged") == Some(kind.capability()))
    };
    unknown.retain(|name, _| route.only.is_some() && name != RESOURCES && !is_of_list(name));
    if let Some(server) = route.only.as_ref().filter(|_| !unknown.is_empty()) {
        tasks_by_server.entry(server.to_string()).or_default();
    }
    let opening = tasks_by_server.into_iter().map(|(server, tasks)| {
        timeout(
            ACKNOWLEDGE_TIMEOUT,
            open_one(request, server, unknown.clone(), tasks),
        )
    });
    let mut streams = Vec::new();
    for (stream, agreed) in join_all(opening).await.into_iter().flatten().flatten() {
        for (name, value) in agreed
            .iter()
            .filter(|(name, _)| unknown.get(name).is_some())
        {
            granted.set(name, value.clone());
        }
        streams.push(stream);
    }
    if ids.is_some() {
        let tasks = streams.iter().flat_map(|stream| &stream.tasks);
        granted.set(
            TASK_IDS,
            Json::array(tasks.map(|task| Json::of(&task.exposed))),
        );
    }
    Ok(streams)
}

/// `None` if the server agrees to nothing.
async fn open_one(
    request: &Request,
    server: String,
    mut filter: Object,
    mut tasks: Vec<Task>,
) -> Option<(ServerStream, Object)> {
    if !tasks.is_empty() {
        filter.set(TASK_IDS, Json::array(tasks.iter().map(|task| &task.id)));
    }
    // The stream ends when the host closes its own.
    let mut caller = request.caller.clone();
    caller.has_own_deadline = true;
    let params = Object::new().with("notifications", filter.into());
    let mut relay = request
        .route
        .agent
        .relay(&server, LISTEN, params, &caller)
        .await
        .ok()?;
    let agreed = loop {
        match relay.next().await.ok()? {
            Step::Notification(first) if first.method == ACKNOWLEDGED => {
                break first.params.object("notifications")?;
            }
            Step::Reply(_) => return None,
            _ => {}
        }
    };
    let ids = agreed.get(TASK_IDS).cloned().unwrap_or(Json::NULL);
    tasks.retain(|task| {
        ids.elements()
            .is_some_and(|mut ids| ids.any(|id| id == task.id))
    });
    (!agreed.is_empty()).then_some((ServerStream { relay, tasks }, agreed))
}

/// Passes notifications on, until a server ends its stream.
pub(super) async fn run(streams: Vec<ServerStream>, feed: &Feed<'_>) {
    if streams.is_empty() {
        return std::future::pending().await;
    }
    select_all(streams.into_iter().map(|stream| Box::pin(stream.run(feed)))).await;
}

impl ServerStream {
    async fn run(mut self, feed: &Feed<'_>) {
        while let Ok(step) = self.relay.next().await {
            let Step::Notification(Notification { method, mut params }) = step else {
                continue;
            };
            if task_ids::is_status(&method) {
                let Some(task) = self
                    .tasks
                    .iter()
                    .find(|task| params.get(tasks::ID) == Some(&task.id))
                else {
                    continue;
                };
                let mut status = EditableResult::from(params);
                task.expose(feed.route, &mut status).await;
                params = Object::clone(&status);
            }
            feed.send(Notification { method, params }).await;
        }
    }
}
