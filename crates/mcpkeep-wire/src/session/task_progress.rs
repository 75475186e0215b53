//! Progress of the tasks of revision 2025-11-25, whose tokens outlive their requests.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Inbox;
use crate::{Json, Notification, Object, meta, tasks};

const MAX_TASKS: usize = 1024;

struct Task {
    id: Json,
    /// Alive for as long as we run the task for its caller.
    inbox: Weak<Inbox>,
    callers_token: Option<Json>,
}

/// A session's latest tasks, by the progress token that we gave the server.
#[derive(Default)]
pub(super) struct TaskProgress(Mutex<BTreeMap<u64, Task>>);

impl TaskProgress {
    /// Takes the result of a request that asked for a task.
    pub fn add(&self, token: u64, result: &Json, inbox: &Arc<Inbox>) {
        let created = Object::parse(result)
            .ok()
            .and_then(|result| result.object("task"));
        let Some(id) = created
            .and_then(|mut task| task.remove(tasks::ID))
            .filter(tasks::is_short)
        else {
            return;
        };
        let task = Task {
            id: id.detached(),
            inbox: Arc::downgrade(inbox),
            callers_token: inbox
                .callers_token
                .as_ref()
                .filter(|it| tasks::is_short(it))
                .map(Json::detached),
        };
        let mut all = self.0.lock();
        all.insert(token, task);
        if all.len() > MAX_TASKS {
            all.pop_first();
        }
    }

    /// Gives progress to the call that waits for its task. If the caller took the task itself, this
    /// returns the notification, with the caller's token and the task's id.
    pub fn route(&self, token: u64, mut notice: Notification, size: usize) -> Option<Notification> {
        let (id, inbox, callers_token) = {
            let all = self.0.lock();
            let task = all.get(&token)?;
            (
                task.id.clone(),
                task.inbox.upgrade(),
                task.callers_token.clone(),
            )
        };
        if tasks::related(&notice.params).is_some_and(|related| related != id) {
            return None;
        }
        if let Some(inbox) = inbox {
            inbox.progress(notice, size);
            return None;
        }
        notice.params.set(meta::PROGRESS_TOKEN, callers_token?);
        tasks::relate(&mut notice.params, Some(id));
        Some(notice)
    }
}
