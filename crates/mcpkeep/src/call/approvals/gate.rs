//! Holding one call until a person has approved it.
//!
//! The request is always stored first. An answer from a host or a handler is then a decision like
//! one from the page, so there is one way by which an approval is used up.

use futures_util::future::BoxFuture;
use mcpkeep_core::hint::Action;
use mcpkeep_core::text::{excerpt, visible};
use mcpkeep_core::{Code, Error, Result, digest, hint};
use mcpkeep_store::Key;
use mcpkeep_wire::{Capabilities, Json, Object, ServerRequest};
use serde_json::json;
use tokio::time::timeout;

use super::{Approval, ApprovalState, arguments, expiry, record};
use crate::db::{Row, Transaction};
use crate::supervisor::Supervisor;
use crate::supervisor::elicitation::{ANSWER_TIMEOUT, METHOD};

const MAX_ARGUMENT_BYTES: usize = 1 << 20;
/// A host may cut a longer message short, and the person must see all of it.
const MAX_ELICITED_BYTES: usize = 8 << 10;
const MAX_PER_AGENT: usize = 50;
/// A call asks again only if an equal call has used up the approval that it got.
const MAX_QUESTIONS: usize = 4;

/// One call's progress towards approval.
#[derive(Default)]
pub(crate) struct Gate {
    question: Option<Question>,
    questions_asked: usize,
    /// The approval that this call has used up. It still holds if the call has to be sent again.
    used: Option<(Key, String)>,
}

struct Question {
    key: Key,
    id: String,
    /// Who answers.
    by: String,
    answer: BoxFuture<'static, Option<bool>>,
}

pub(crate) enum Verdict {
    /// The call may be sent, with these arguments.
    Approved { by: String, arguments: Json },
    /// Someone is being asked: the host, by this request, or else the handler. Call
    /// [`Gate::take_answer`], and check again.
    Asking(Option<ServerRequest>),
}

impl Gate {
    /// Fails if the call was denied, or if it has to wait and nobody can be asked now.
    pub async fn check(
        &mut self,
        server: &Supervisor,
        tool: &str,
        given: Option<&Json>,
        host: &Capabilities,
    ) -> Result<Verdict> {
        let (key, request) = request_for(server, tool, given)?;
        if self.used.as_ref().is_none_or(|(used, _)| *used != key) {
            let claiming = async |tx: &mut Transaction| claim(tx, &key, &request).await;
            let approval = server.services.db.transact(claiming).await?;
            match approval.state {
                ApprovalState::Allowed => {
                    self.used = Some((key, approval.decided_by.unwrap_or_default()));
                }
                ApprovalState::Denied => return Err(denied(server)),
                ApprovalState::Pending => return self.ask(server, key, approval, host),
            }
        }
        let by = self.used.iter().map(|(_, by)| by.as_str()).collect();
        let arguments = request.arguments;
        Ok(Verdict::Approved { by, arguments })
    }

    fn ask(
        &mut self,
        server: &Supervisor,
        key: Key,
        approval: Approval,
        host: &Capabilities,
    ) -> Result<Verdict> {
        self.questions_asked += 1;
        if self.questions_asked > MAX_QUESTIONS {
            return Err(needed(&approval));
        }
        let (id, form) = (approval.id.clone(), form(&approval));
        let can_elicit =
            host.can_answer(METHOD, &form) && approval.arguments_text.len() <= MAX_ELICITED_BYTES;
        let (by, request, answer): (_, _, BoxFuture<'static, _>) =
            match server.services.settings.approval.clone() {
                _ if can_elicit => {
                    let (request, answer) = ServerRequest::new(METHOD.to_owned(), form);
                    let answer = async { decision_in(&answer.await.ok()?.ok()?) };
                    ("host".to_owned(), Some(request), Box::pin(answer))
                }
                Some(handler) => {
                    let by = server.services.settings.actor.to_string();
                    let answer = async move { handler.decide(&approval).await };
                    (by, None, Box::pin(answer))
                }
                None => return Err(needed(&approval)),
            };
        self.question = Some(Question {
            key,
            id,
            by,
            answer,
        });
        Ok(Verdict::Asking(request))
    }

    /// Waits for the answer to any open question, and stores it. Fails if it is no.
    pub async fn take_answer(&mut self, server: &Supervisor) -> Result<()> {
        let Some(question) = self.question.take() else {
            return Ok(());
        };
        let (services, answering) = (&server.services, timeout(ANSWER_TIMEOUT, question.answer));
        let answer = server.env().closing.run_until_cancelled(answering).await;
        let Some(Ok(Some(allow))) = answer else {
            self.questions_asked = MAX_QUESTIONS;
            return Ok(());
        };
        let storing = services.db.transact(async |tx| {
            let stored = tx.read_intact::<Approval>(&question.key).await?;
            // A denial that was given elsewhere meanwhile stands.
            let is_open = |it: &Approval| it.id == question.id && it.state != ApprovalState::Denied;
            if let Some(mut approval) = stored.filter(is_open) {
                record(
                    tx,
                    services,
                    (&question.key, &mut approval),
                    allow,
                    &question.by,
                )?;
                // This call is told now, so the denial need not wait for a repeat.
                if !allow {
                    tx.delete(&question.key);
                }
            }
            Ok(())
        });
        let stored = storing.await;
        if allow { stored } else { Err(denied(server)) }
    }
}

/// The key covers the spec, so an approval never follows a server to another address. The row's
/// random id keeps anyone who reads keys from guessing the arguments.
fn request_for(server: &Supervisor, tool: &str, given: Option<&Json>) -> Result<(Key, Approval)> {
    let empty = Json::EMPTY_OBJECT;
    let given = given.filter(|given| !given.is_null()).unwrap_or(&empty);
    let text = (given.as_str().len() <= MAX_ARGUMENT_BYTES).then(|| arguments::text(given));
    let arguments_text = text
        .filter(|text| text.len() <= MAX_ARGUMENT_BYTES)
        .ok_or_else(|| {
            let message =
                "this call needs approval, and its arguments are too long for a person to read";
            Error::new(Code::InvalidArguments, message).with_hint("send at most 1 MiB in one call")
        })?;
    let (row, agent) = (server.row()?, &server.agent);
    let spec = Json::of(&row.spec_without_header_values());
    let name = digest([&row.id, spec.as_str(), tool, &arguments_text]);
    let approval = Approval {
        id: format!("{:.12}", server.env().random_id()),
        tenant: agent.tenant.clone(),
        agent: agent.name.clone(),
        server: server.name.to_string(),
        tool: tool.to_owned(),
        arguments: arguments::without_repeated_members(given),
        arguments_text,
        state: ApprovalState::Pending,
        decided_by: None,
        created_at: server.env().now(),
        expires_at: expiry(&server.services),
    };
    let key = Key::new(Approval::KIND, &agent.tenant, &agent.name, name);
    Ok((key, approval))
}

/// Uses up a decision, or else finds or makes the pending request.
async fn claim(tx: &mut Transaction, key: &Key, request: &Approval) -> Result<Approval> {
    let (stored, now) = (tx.read_intact::<Approval>(key).await?, tx.db.env.now());
    if let Some(approval) = stored.filter(|approval| now < approval.expires_at) {
        if approval.state != ApprovalState::Pending {
            tx.delete(key);
        }
        return Ok(approval);
    }
    let of_agent = Approval::pending(Some(&key.tenant)).agent(&key.agent);
    if tx.db.store.count_records(&of_agent).await? >= MAX_PER_AGENT {
        let message = format!("{MAX_PER_AGENT} calls of this agent already wait for approval");
        return Err(Error::new(Code::LimitReached, message)
            .with_hint("a person has to decide some of them first"));
    }
    tx.require_tenant(&key.tenant).await?;
    tx.put(key, request)?;
    request.announce(tx)?;
    Ok(request.clone())
}

/// The form has a field, because some hosts accept an empty one without showing it.
fn form(approval: &Approval) -> Object {
    let (tool, server) = (visible(&approval.tool), &approval.server);
    let arguments = &approval.arguments_text;
    let message =
        format!("Allow a call of `{tool}` on {server}, with these arguments?\n{arguments}");
    let allow = json!({"type": "boolean", "title": "Allow this call once", "default": true});
    let schema = json!({"type": "object", "properties": {"allow": allow}, "required": ["allow"]});
    (Object::new().with("message", Json::of(&message))).with("requestedSchema", schema.into())
}

/// `None` if the form was closed or not filled in, as a host does when nobody is there.
fn decision_in(answer: &Json) -> Option<bool> {
    let answer = Object::parse(answer).ok()?;
    let content = answer.object("content").unwrap_or_default();
    match answer.string("action")?.as_str() {
        "accept" => content.get("allow").map(|it| *it == Json::TRUE),
        "decline" => Some(false),
        _ => None,
    }
}

fn needed(approval: &Approval) -> Error {
    let (server, tool, id) = (&approval.server, excerpt(&approval.tool, 128), &approval.id);
    let message =
        format!("{server}: this call of `{tool}` did not run, and waits for approval as {id}");
    let hint = hint![
        Action::Decide,
        ", and then repeat the call with the same arguments"
    ];
    (Error::new(Code::ApprovalNeeded, message).with_approval_id(id)).with_hint(hint)
}

fn denied(server: &Supervisor) -> Error {
    let message = format!(
        "{}: the user denied this call, so it did not run",
        server.name
    );
    Error::new(Code::ApprovalDenied, message).with_hint("do not repeat it unless they ask for that")
}
