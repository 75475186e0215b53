//! Making the record of one tool call, whichever way it came and however it ends.

use std::sync::{Arc, OnceLock};

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result};
use mcpkeep_wire::{Json, Object, RpcError};
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::ToolResult;
use crate::events::Actor;
use crate::events::calls::{CallDetail, CallLog, CallRecord, Outcome};
use crate::supervisor::AgentContext;

/// The member of a request's `_meta` in which a host can name its request.
const REQUEST_ID: &str = "mcpkeep/request-id";
/// A caller can send a name of any length. No real one is longer.
const MAX_NAME_BYTES: usize = 256;
const MAX_ERROR_CHARS: usize = 1000;
const MAX_CONTENT_BYTES: usize = 16 << 10;

/// Where a call went.
#[derive(Debug)]
pub struct CallTarget {
    /// The server's name.
    pub server: String,
    /// That server's own name for the tool.
    pub tool: String,
    /// Set once a person has approved the call.
    pub approved_by: OnceLock<String>,
    pub(super) arguments: Option<Json>,
}

impl CallTarget {
    /// For a call that has no [`Relay`](super::Relay) in this process.
    pub fn new(server: String, tool: String) -> Self {
        Self {
            server,
            tool,
            approved_by: OnceLock::new(),
            arguments: None,
        }
    }
}

/// How a call ended.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Ending<'a> {
    /// With the members of a result.
    Result(&'a Object),
    /// With the server's error.
    RpcError(&'a RpcError),
    /// With an error of our own.
    Error(&'a Error),
    /// The caller gave up.
    Cancelled,
}

/// Puts one call in the call log. If it is dropped before [`CallRecorder::end`], the call counts as
/// cancelled.
#[derive(derive_more::Debug)]
#[debug("CallRecorder {{ .. }}")]
pub struct CallRecorder {
    log: Arc<CallLog>,
    agent: Arc<AgentContext>,
    /// Taken when the call has ended.
    actor: Option<Actor>,
    /// The name and the arguments, as the caller gave them.
    given: [Option<Json>; 2],
    target: OnceLock<Arc<CallTarget>>,
    began: Instant,
    _running: TaskTrackerToken,
}

impl CallRecorder {
    /// `params` are those of `tools/call`.
    pub(crate) fn start(
        log: &Arc<CallLog>,
        agent: &Arc<AgentContext>,
        mut actor: Actor,
        params: &Object,
    ) -> Self {
        let meta = params.get("_meta");
        if meta.is_some_and(|meta| meta.as_str().contains("request-id")) {
            let own = params.object("_meta").and_then(|it| it.string(REQUEST_ID));
            actor.request_id = own.or(actor.request_id);
        }
        Self {
            _running: log.begin_call(),
            log: log.clone(),
            agent: agent.clone(),
            actor: Some(actor),
            given: ["name", "arguments"].map(|name| params.get(name).cloned()),
            target: OnceLock::new(),
            began: Instant::now(),
        }
    }

    /// Says where the call went. Only the first target counts, and is returned.
    pub fn set_target(&self, target: Arc<CallTarget>) -> &CallTarget {
        self.target.get_or_init(|| target)
    }

    /// Logs the call, after `observe` has seen its record. A second ending does nothing.
    pub fn end(&mut self, ending: Ending<'_>, observe: impl FnOnce(&mut CallRecord)) {
        if let Some(actor) = self.actor.take() {
            let mut record = self.record(actor, ending);
            observe(&mut record);
            self.log.push(record);
        }
    }

    /// As [`CallRecorder::end`], for a call that was run to its result.
    pub fn end_with(
        &mut self,
        outcome: &Result<ToolResult>,
        observe: impl FnOnce(&mut CallRecord),
    ) {
        let members = |result: &ToolResult| Object::parse(result.json()).unwrap_or_default();
        match outcome {
            Ok(result) => self.end(Ending::Result(&members(result)), observe),
            Err(error) => self.end(Ending::Error(error), observe),
        }
    }

    fn record(&self, actor: Actor, ending: Ending<'_>) -> CallRecord {
        let (target, [name, arguments]) = (self.target.get(), &self.given);
        let keeps_contents = self.log.detail(&self.agent.tenant) == CallDetail::Full;
        let (outcome, code, error, result) = match ending {
            Ending::Result(result) => {
                let outcome = outcome_of(result);
                let has_error = keeps_contents && outcome == Outcome::ToolError;
                let error = has_error.then(|| ToolResult::new(result.to_json()).text());
                (outcome, None, error, Some(result))
            }
            Ending::RpcError(error) => {
                let outcome = match error.code {
                    RpcError::URL_ELICITATION_REQUIRED => Outcome::InputRequired,
                    _ => Outcome::RpcError,
                };
                (outcome, None, Some(error.message.clone()), None)
            }
            Ending::Error(error) => {
                let code = Some(error.code()).filter(|code| *code != Code::Rpc);
                (Outcome::of(error), code, Some(error.to_string()), None)
            }
            Ending::Cancelled => (Outcome::Cancelled, None, None, None),
        };
        let tool = match target {
            Some(target) => start_of(&target.tool, MAX_NAME_BYTES).to_owned(),
            None => {
                let name = name.as_ref().and_then(Json::string).unwrap_or_default();
                start_of(&name, MAX_NAME_BYTES).to_owned()
            }
        };
        let arguments = (target.and_then(|it| it.arguments.as_ref())).or(arguments.as_ref());
        let (at, id) = self.log.stamp();
        CallRecord {
            id,
            at,
            tenant: self.agent.tenant.clone(),
            agent: self.agent.name.clone(),
            server: target.map(|target| target.server.clone()),
            tool,
            outcome,
            duration_ms: self.began.elapsed().as_micros() as f64 / 1e3,
            via: actor.via,
            caller: actor.id,
            code,
            error: error.map(|text| excerpt(&text, MAX_ERROR_CHARS)),
            approved_by: target.and_then(|target| target.approved_by.get().cloned()),
            request_id: (actor.request_id).map(|id| start_of(&id, MAX_NAME_BYTES).to_owned()),
            trace_id: None,
            arguments: arguments.filter(|_| keeps_contents).map(kept),
            result: result.filter(|_| keeps_contents).map(kept_members),
        }
    }
}

impl Drop for CallRecorder {
    fn drop(&mut self) {
        self.end(Ending::Cancelled, |_| {});
    }
}

fn outcome_of(result: &Object) -> Outcome {
    let is = |name, text| result.get(name).is_some_and(|it| it.as_str() == text);
    match () {
        _ if is("resultType", r#""input_required""#) => Outcome::InputRequired,
        _ if is("isError", "true") => Outcome::ToolError,
        _ => Outcome::Ok,
    }
}

fn start_of(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// A copy that does not keep its message in memory.
fn kept(content: &Json) -> Json {
    match content.as_str() {
        text if text.len() <= MAX_CONTENT_BYTES => content.detached(),
        text => Json::of(start_of(text, MAX_CONTENT_BYTES)),
    }
}

/// As [`kept`], without putting a large result together first.
fn kept_members(result: &Object) -> Json {
    let bytes = |(name, value): (&str, &Json)| name.len() + value.as_str().len() + 4;
    if result.iter().map(bytes).sum::<usize>() <= MAX_CONTENT_BYTES {
        return result.to_json();
    }
    let mut text = String::new();
    for (name, value) in result.iter() {
        let lead = if text.is_empty() { "{\"" } else { ",\"" };
        for piece in [lead, name, "\":", value.as_str()] {
            text += start_of(piece, MAX_CONTENT_BYTES.saturating_sub(text.len()));
        }
    }
    Json::of(&text)
}
