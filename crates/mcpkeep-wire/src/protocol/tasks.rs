//! Tasks: requests that a server answers with an id, and whose result is fetched later.
//!
//! In revision 2025-11-25 the client asks for a task with the parameter `task`, and gets the result
//! from `tasks/result`. With the extension the server decides, and `tasks/get` has the result.

use super::{Json, Object};

/// The id of the extension.
pub const EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// In `_meta`, in revision 2025-11-25: the task that a message belongs to.
pub const RELATED: &str = "io.modelcontextprotocol/related-task";
/// The member that identifies a task.
pub const ID: &str = "taskId";
/// Asks for a task's status.
pub const GET: &str = "tasks/get";
/// Asks for a task to stop.
pub const CANCEL: &str = "tasks/cancel";
/// In the extension: answers a task's requests.
pub const UPDATE: &str = "tasks/update";
/// In revision 2025-11-25: waits for a task's result.
pub const RESULT: &str = "tasks/result";
/// In revision 2025-11-25: lists the caller's tasks.
pub const LIST: &str = "tasks/list";
/// In revision 2025-11-25: a task's status has changed.
pub const STATUS: &str = "notifications/tasks/status";
/// An id is kept for as long as its task lasts, and has to fit in an HTTP header.
pub const MAX_ID_BYTES: usize = 1024;

/// A tool's `execution.taskSupport`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Support {
    /// It never runs as a task.
    Forbidden,
    /// It runs as a task if the client asks for one.
    Optional,
    /// It runs only as a task.
    Required,
}

impl Support {
    /// What a tool's definition says.
    pub fn of(tool: &Object) -> Self {
        let execution = tool.object("execution").unwrap_or_default();
        match execution.string("taskSupport").as_deref() {
            Some("optional") => Self::Optional,
            Some("required") => Self::Required,
            _ => Self::Forbidden,
        }
    }
}

/// Whether a result is a task of the extension.
pub fn is_task(result: &Object) -> bool {
    let kind = result.get("resultType").and_then(Json::string);
    kind.is_some_and(|kind| kind == "task")
}

/// Whether an id, or a value that is kept with it, is within [`MAX_ID_BYTES`].
pub fn is_short(value: &Json) -> bool {
    value.as_str().len() <= MAX_ID_BYTES
}

/// The id of the task that `_meta` says a message belongs to.
pub fn related(message: &Object) -> Option<Json> {
    message.object("_meta")?.object(RELATED)?.remove(ID)
}

/// Says in `_meta` that a message belongs to this task, or to none.
pub fn relate(message: &mut Object, id: Option<Json>) {
    let mut fields = message.object("_meta").unwrap_or_default();
    match id {
        Some(id) => {
            let related = fields.object(RELATED).unwrap_or_default();
            fields.set(RELATED, related.with(ID, id).into());
        }
        None => drop(fields.remove(RELATED)),
    }
    match fields.is_empty() {
        true => drop(message.remove("_meta")),
        false => message.set("_meta", fields.into()),
    }
}
