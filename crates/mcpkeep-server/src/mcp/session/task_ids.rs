//! The ids under which a handshake host knows its tasks. Sealing an id twice gives two different
//! texts, so a message that mentions a task is rewritten from this table.

use std::collections::VecDeque;

use mcpkeep::Json;
use mcpkeep::protocol::{Notification, Object, tasks};
use parking_lot::Mutex;

const MAX_TASKS: usize = 256;

struct Known {
    server: String,
    own: Json,
    exposed: String,
}

#[derive(Default)]
pub(crate) struct TaskIds(Mutex<VecDeque<Known>>);

impl TaskIds {
    pub fn add(&self, server: &str, own: &Json, exposed: &str) {
        let mut known = self.0.lock();
        known.retain(|task| task.server != server || task.own != *own);
        known.push_back(Known {
            server: server.to_owned(),
            own: own.detached(),
            exposed: exposed.to_owned(),
        });
        if known.len() > MAX_TASKS {
            known.pop_front();
        }
    }

    pub fn all(&self) -> Vec<String> {
        self.0
            .lock()
            .iter()
            .map(|task| task.exposed.clone())
            .collect()
    }

    fn exposed(&self, server: &str, own: &Json) -> Option<Json> {
        let known = self.0.lock();
        let task = known
            .iter()
            .find(|task| task.server == server && task.own == *own)?;
        Some(Json::of(&task.exposed))
    }

    /// Rewrites the task that a message says it belongs to, or removes that if the task is not this
    /// host's. Says whether the message is left with a task.
    pub fn expose_related(&self, server: &str, params: &mut Object) -> bool {
        let Some(own) = tasks::related(params) else {
            return false;
        };
        let exposed = self.exposed(server, &own);
        tasks::relate(params, exposed.clone());
        exposed.is_some()
    }

    /// Rewrites a notification, and says whether it is about one of this host's tasks.
    pub fn expose(&self, server: &str, notification: &mut Notification) -> bool {
        let params = &mut notification.params;
        let is_related = self.expose_related(server, params);
        if !is_status(&notification.method) {
            return is_related;
        }
        let exposed = params
            .get(tasks::ID)
            .and_then(|own| self.exposed(server, own));
        exposed
            .map(|exposed| params.set(tasks::ID, exposed))
            .is_some()
    }
}

/// Whether a notification with this method gives a task's status, in either form.
pub(crate) fn is_status(method: &str) -> bool {
    method.starts_with("notifications/tasks")
}
