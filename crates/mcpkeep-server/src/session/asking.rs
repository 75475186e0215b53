//! Our requests to a host of the handshake era, and its answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::protocol::{Malformed, Message, Notification, Object, RpcError, ServerRequest};
use mcpkeep::{Code, Json, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::Session;
use super::sharing::News;
use crate::bridge::{errors, questions};
use crate::outbox::Outbox;

const MAX_OPEN: usize = 256;
/// For telling a host that is slow to read that a question is withdrawn.
const WITHDRAWAL_TIMEOUT: Duration = Duration::from_secs(30);

type Answer = Result<Json, RpcError>;

pub(super) struct OpenQuestions {
    /// Tells the ids of our questions from those of another process.
    prefix: String,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    asked: u64,
    waiting: HashMap<Json, oneshot::Sender<Answer>>,
}

impl OpenQuestions {
    pub fn new(prefix: String) -> Self {
        Self {
            prefix,
            table: Mutex::default(),
        }
    }

    fn open(&self) -> Option<(Json, oneshot::Receiver<Answer>)> {
        let mut table = self.table.lock();
        if table.waiting.len() >= MAX_OPEN {
            return None;
        }
        table.asked += 1;
        let id = Json::of(&format!("{}-{}", self.prefix, table.asked));
        let (answer, answered) = oneshot::channel();
        table.waiting.insert(id.clone(), answer);
        Some((id, answered))
    }

    fn is_anothers(&self, id: &Json) -> bool {
        id.string().is_some_and(|id| !id.starts_with(&self.prefix))
    }

    fn close(&self, id: &Json) -> Option<oneshot::Sender<Answer>> {
        self.table.lock().waiting.remove(id)
    }
}

/// A question that the host has. Dropping it before the answer withdraws it.
pub(crate) struct Asked {
    session: Arc<Session>,
    id: Json,
    answered: oneshot::Receiver<Answer>,
    out: Outbox,
}

impl Asked {
    /// `None` if the session ends first.
    pub async fn answer(&mut self) -> Option<Answer> {
        let answered = self.session.ended.run_until_cancelled(&mut self.answered);
        answered.await?.ok()
    }
}

impl Drop for Asked {
    fn drop(&mut self) {
        if self.session.questions.close(&self.id).is_some()
            && !self.session.ended.is_cancelled()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let params = Object::new().with("requestId", self.id.clone());
            let out = self.out.clone();
            runtime.spawn(async move {
                let withdrawal = Notification::new("notifications/cancelled", params);
                let _ = timeout(WITHDRAWAL_TIMEOUT, out.send(withdrawal)).await;
            });
        }
    }
}

impl Session {
    /// `None` if the host cannot be asked.
    pub async fn ask(
        self: &Arc<Self>,
        method: &str,
        mut params: Object,
        out: &Outbox,
    ) -> Option<Asked> {
        if questions::is_visit(method, &params) {
            self.name_visit(&mut params);
        }
        let (id, answered) = self.questions.open()?;
        let asked = Asked {
            session: self.clone(),
            id: id.clone(),
            answered,
            out: out.clone(),
        };
        let method = method.to_owned();
        let request = Message::Request { id, method, params };
        out.send(request).await.then_some(asked)
    }

    /// Puts a server's question to the host. It may outlast the call that it came with, since a
    /// server on a shared channel does not say which call it is for.
    pub async fn pass_on(self: &Arc<Self>, mut question: ServerRequest, out: &Outbox) {
        let asking = self.ask(&question.method, question.params.clone(), out);
        let Some(mut asked) = asking.await else {
            return;
        };
        tokio::spawn(async move {
            tokio::select! {
                answer = asked.answer() => {
                    if let Some(answer) = answer {
                        question.answer(answer);
                    }
                }
                () = question.withdrawn() => {}
            }
        });
    }

    /// Fails if another replica asked the question, and cannot be given the answer.
    pub async fn on_answer(&self, id: Option<Json>, answer: Answer) -> Result<()> {
        let Some(id) = id else { return Ok(()) };
        if !self.questions.is_anothers(&id) {
            self.settle_question(&id, answer);
            return Ok(());
        }
        let told = self.tell_replicas(News::Answer(id.clone(), answer)).await;
        // Sending it again cannot help, so the server is not left waiting.
        if let Err(error) = &told
            && error.code() == Code::MessageTooLarge
        {
            let refusal = Err(errors::ours(error.clone()));
            self.tell_replicas(News::Answer(id, refusal)).await?;
        }
        told
    }

    pub(super) fn settle_question(&self, id: &Json, answer: Answer) {
        if let Some(waiting) = self.questions.close(id) {
            let _ = waiting.send(answer);
        }
    }

    /// The server must not be left waiting for an answer that cannot be read.
    pub async fn on_malformed_answer(&self, malformed: &Malformed) -> Result<()> {
        self.on_answer(malformed.id.clone(), Err(malformed.error.clone()))
            .await
    }
}
