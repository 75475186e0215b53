//! Running a task to its end, for a caller that expects a result.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Class, Code, digest};
use tokio::time::{sleep, timeout};

use super::call::Call;
use super::input_required;
use super::slot::SessionSlot;
use crate::session::{Inbox, Reply};
use crate::tasks::{self, CANCEL, EXTENSION, GET, ID, RESULT, UPDATE};
use crate::{Capabilities, Failure, Json, Notification, Object, Request, RpcError, has_extension};

const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Each answer renews the call's deadline, so polls must come more often than that passes.
const POLLS_PER_DEADLINE: u32 = 2;
const MAX_INPUT_REQUESTS: usize = 1024;
const REASON_TIMEOUT: Duration = Duration::from_secs(5);

/// For a tool that requires a task of revision 2025-11-25: asks for one, unless the caller has.
pub(super) async fn ask_for_task(
    request: &mut Request,
    slot: &Arc<SessionSlot>,
) -> Result<bool, Failure> {
    let is_needed = !slot.is_stateless()
        && request.params.get("task").is_none_or(Json::is_null)
        && slot.session().await?.declared("tasks").is_some();
    if is_needed {
        request.params.set("task", Json::EMPTY_OBJECT);
    }
    Ok(is_needed)
}

/// Declares the extension if the server refused the request for the lack of it, and says whether
/// it did. A stateless client of this server alone gets the refusal, as the extension requires.
pub(super) fn declare_if_required(
    request: &mut Request,
    error: &RpcError,
    slot: &SessionSlot,
) -> bool {
    let data = error
        .data
        .as_ref()
        .filter(|_| error.code == RpcError::MISSING_CAPABILITY);
    let required = data.and_then(|data| Object::parse(data).ok()?.object("requiredCapabilities"));
    let caller = request.capabilities.as_ref().unwrap_or(&slot.capabilities);
    let is_declared = required.is_some_and(|required| has_extension(&required, EXTENSION))
        && !caller.has_tasks_extension()
        && !(caller.is_transparent() && caller.is_stateless() == Some(true));
    if is_declared {
        request.capabilities = Some(caller.clone().with_tasks(true));
    }
    is_declared
}

/// The task in a result, in either form.
pub(super) fn created(result: &Json) -> Option<Object> {
    let result = Object::parse(result).ok()?;
    let task = if tasks::is_task(&result) {
        result
    } else {
        result.object("task")?
    };
    task.get(ID).is_some().then_some(task)
}

/// Waits for the task's result. If this fails or is dropped, the task is cancelled.
pub(super) async fn run(
    status: Object,
    request: &Request,
    slot: &Arc<SessionSlot>,
    inbox: &Arc<Inbox>,
) -> Result<Reply, Failure> {
    let mut task = Task {
        params: Object::new().with(ID, status.get(ID).cloned().unwrap_or(Json::NULL)),
        client: request
            .capabilities
            .clone()
            .unwrap_or_else(|| slot.capabilities.clone()),
        deadline: request.deadline,
        slot,
        inbox,
        is_over: false,
    };
    let reply = match slot.is_stateless() {
        true => task.poll_for_result(status).await?,
        false => task.wait_for_result(status).await?,
    };
    task.is_over = true;
    Ok(reply)
}

struct Task<'a> {
    /// The parameters that name it.
    params: Object,
    client: Capabilities,
    deadline: Duration,
    slot: &'a Arc<SessionSlot>,
    inbox: &'a Arc<Inbox>,
    is_over: bool,
}

impl Task<'_> {
    /// The extension: the status has the server's requests, and at last the result.
    async fn poll_for_result(&self, mut status: Object) -> Result<Reply, Failure> {
        let (mut answered, mut polls) = (HashSet::new(), 0);
        loop {
            status = match self.poll(&status, &mut polls).await? {
                Ok(status) => status,
                Err(error) => return Ok(Err(error)),
            };
            if let Some(reply) = outcome(&status) {
                return Ok(reply);
            }
            for (key, request) in status.object("inputRequests").unwrap_or_default().iter() {
                if !answered.insert(digest([key])) {
                    continue;
                } else if answered.len() > MAX_INPUT_REQUESTS {
                    let message =
                        format!("the task still wants input after {MAX_INPUT_REQUESTS} answers");
                    return Err(Failure::new(Code::InputRequired, message));
                }
                let answer =
                    Object::new().with(key, input_required::ask(request, self.inbox).await?);
                let params = self.params.clone().with("inputResponses", answer.into());
                if let Err(error) = self.send(UPDATE, params).await? {
                    return Err(Failure::new(
                        Code::InputRequired,
                        format!("the task refused an answer: {error}"),
                    ));
                }
            }
        }
    }

    /// Revision 2025-11-25: `tasks/result` brings the server's requests, and at last the result.
    async fn wait_for_result(&self, mut status: Object) -> Result<Reply, Failure> {
        let polling = async {
            let mut polls = 0;
            while let Ok(Ok(newer)) = self.poll(&status, &mut polls).await {
                status = newer;
            }
            std::future::pending().await
        };
        let mut reply = tokio::select! {
            biased;
            reply = self.send(RESULT, self.params.clone()) => reply?,
            never = polling => never,
        };
        // A task that failed with no result has its reason only in its status.
        if let Err(error) = &mut reply
            && let Ok(Ok(Ok(status))) =
                timeout(REASON_TIMEOUT, self.send(GET, self.params.clone())).await
            && let Some(status) = Object::parse(&status).ok().filter(is_over)
            && let Some(reason) = status.string("statusMessage")
            && !error.message.contains(&reason)
        {
            error.message = format!("{reason} ({})", error.message);
        }
        Ok(reply.map(|result| match Object::parse(&result) {
            Ok(mut members) if tasks::related(&members).is_some() => {
                tasks::relate(&mut members, None);
                members.into()
            }
            _ => result,
        }))
    }

    /// The status after `last`, which is also reported as progress.
    async fn poll(
        &self,
        last: &Object,
        polls: &mut u32,
    ) -> Result<Result<Object, RpcError>, Failure> {
        let millis = last.get("pollIntervalMs").or(last.get("pollInterval"));
        let interval = millis.and_then(|millis| millis.as_str().parse().ok());
        let interval = interval.map_or(DEFAULT_POLL_INTERVAL, Duration::from_millis);
        if *polls > 0 || !is_over(last) {
            sleep(
                interval
                    .min(self.deadline / POLLS_PER_DEADLINE)
                    .max(MIN_POLL_INTERVAL),
            )
            .await;
        }
        let status = self.send(GET, self.params.clone()).await?;
        let status = status.map(|status| Object::parse(&status).unwrap_or_default());
        *polls = polls.saturating_add(1);
        if let Some(status) = status.as_ref().ok().filter(|status| !is_over(status)) {
            // Progress has to rise. Steps this small stay below any that the server reports later.
            let mut params = Object::new().with("progress", Json::of(&(f64::from(*polls) / 1e6)));
            if let Some(message) = status.get("statusMessage").filter(|text| text.is_string()) {
                params.set("message", message.clone());
            }
            self.inbox
                .task_status(Notification::new("notifications/progress", params));
        }
        Ok(status)
    }

    /// A request about a task is safe to repeat, so it outlasts an outage until the call's deadline.
    async fn send(&self, method: &str, params: Object) -> Result<Reply, Failure> {
        let mut request = Request::new(method, params, self.deadline);
        request.capabilities = Some(self.client.clone());
        loop {
            let call = Call::new(request.clone(), Some(self.inbox.clone()));
            match call.round(self.slot).await {
                Err(failure) if is_outage(&failure) => {
                    let asked = failure.error.retry_after().unwrap_or_default();
                    sleep(asked.max(DEFAULT_POLL_INTERVAL)).await;
                }
                outcome => return outcome,
            }
        }
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.slot.current().filter(|_| !self.is_over) {
            session.request_later(CANCEL, self.params.clone(), self.client.clone());
        }
    }
}

fn is_outage(failure: &Failure) -> bool {
    failure.error.class() == Class::Transient
        && !matches!(
            failure.error.code(),
            Code::Protocol | Code::MessageTooLarge | Code::ProcessExited
        )
}

fn is_over(status: &Object) -> bool {
    matches!(
        status.string("status").as_deref(),
        Some("completed" | "failed" | "cancelled")
    )
}

/// What the request would have returned, once a task of the extension is over.
fn outcome(status: &Object) -> Option<Reply> {
    let state = status.string("status").filter(|_| is_over(status))?;
    if let Some(result) = status.get("result").filter(|_| state == "completed") {
        return Some(Ok(result.clone()));
    }
    let error = status.get("error").and_then(|error| error.decode().ok());
    Some(Err(error.unwrap_or_else(|| {
        let reason = status
            .string("statusMessage")
            .map(|reason| format!(": {reason}"));
        let message = format!(
            "the task ended as `{state}`, with no result{}",
            reason.unwrap_or_default()
        );
        RpcError::new(RpcError::INTERNAL_ERROR, message)
    })))
}
