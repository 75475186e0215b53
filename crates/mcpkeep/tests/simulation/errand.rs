//! One use of the library's API, running in one process.

use std::collections::BTreeSet;
use std::time::Duration;

use mcpkeep::{
    Agent, Json, Link, Login, LoginOptions, ReconcileOptions, Result, ServerSpec, Status,
};
use tokio::task::AbortHandle;

use crate::cast::{Owner, Slot};
use crate::journal::{Fact, Pid};
use crate::outside::{TOOL, WRITE_TOOL};
use crate::simulation::Simulation;

#[derive(Clone, Debug)]
pub enum Task {
    Add(Slot),
    Remove(Slot),
    Reconcile {
        owner: Owner,
        desired: Vec<Slot>,
        prune: bool,
    },
    Enable(Slot),
    Disable(Slot),
    Reconnect(Slot),
    Login(Slot),
    ForceLogin(Slot),
    Logout(Slot),
    /// Of the link with this number.
    Cancel(Slot, usize),
    /// Brings the callback with this number.
    Complete(Slot, usize),
    Call(Slot),
    /// A call that needs approval, and is the same each time.
    Write(Slot),
    /// Allows or denies all that wait in the tenant.
    Decide(Owner, bool),
    KeepConnected(Owner),
}

impl Task {
    pub fn owner(&self) -> Owner {
        match self {
            Self::Reconcile { owner, .. } | Self::KeepConnected(owner) | Self::Decide(owner, _) => {
                *owner
            }
            Self::Add(slot)
            | Self::Remove(slot)
            | Self::Enable(slot)
            | Self::Disable(slot)
            | Self::Reconnect(slot)
            | Self::Login(slot)
            | Self::ForceLogin(slot)
            | Self::Logout(slot)
            | Self::Cancel(slot, _)
            | Self::Complete(slot, _)
            | Self::Write(slot)
            | Self::Call(slot) => slot.owner,
        }
    }
}

#[derive(Debug, Default)]
pub struct Answer {
    pub status: Option<Status>,
    pub link: Option<Link>,
    pub result: Option<String>,
}

impl From<Login> for Answer {
    fn from(login: Login) -> Self {
        Self {
            status: Some(login.status),
            link: login.link,
            result: None,
        }
    }
}

impl From<Status> for Answer {
    fn from(status: Status) -> Self {
        Login::from(status).into()
    }
}

pub struct Errand {
    pub pid: Pid,
    pub task: Task,
    pub abort: AbortHandle,
    /// At some moment since it began, the store was as the task wants it.
    pub took_effect: bool,
    /// Added or removed by name since it began, which counts as coming after a reconcile.
    pub overtaken: BTreeSet<Slot>,
    /// It brings a callback that was already useless when it began.
    pub must_fail: bool,
}

/// Parsing and writing these again would change them.
pub fn arguments_of(call: usize) -> String {
    format!(r#"{{"z":123456789012345678901234567890,"call":{call},"a":1.50}}"#)
}

impl Simulation {
    /// Gives the errand's number, or nothing if the replica is not up.
    pub fn begin(&mut self, replica: usize, task: Task) -> Option<usize> {
        let process = self.replicas[replica].process.as_ref()?;
        let (pid, agent) = (process.pid, process.agent(task.owner())?);
        self.errands_begun += 1;
        let (number, journal) = (self.errands_begun, self.journal.clone());
        let work = self.work(agent, task.clone(), number);
        let running = process.machine.handle().spawn(async move {
            let answer = work.await;
            journal.record(Fact::Returned(number, Box::new(answer)));
        });
        self.note(format_args!("p{pid} begins #{number} {task:?}"));
        let errand = Errand {
            pid,
            abort: running.abort_handle(),
            took_effect: self.is_in_effect(&task, &BTreeSet::new()),
            overtaken: BTreeSet::new(),
            must_fail: self.brings_useless_callback(&task),
            task,
        };
        self.errands.insert(number, errand);
        Some(number)
    }

    fn work(
        &self,
        agent: Agent,
        task: Task,
        number: usize,
    ) -> impl Future<Output = Result<Answer>> + use<> {
        let spec = |slot: &Slot| (slot.server, self.outside.spec(*slot, self.turn));
        let (mut specs, mut link, mut callback): (Vec<(_, ServerSpec)>, _, _) = Default::default();
        match &task {
            Task::Add(slot) => specs.push(spec(slot)),
            Task::Reconcile { desired, .. } => specs.extend(desired.iter().map(spec)),
            Task::Cancel(_, which) => link = Some(self.links.shown[*which].link.clone()),
            Task::Complete(_, which) => callback = Some(self.links.callbacks[*which].url.clone()),
            _ => {}
        }
        let journal = self.journal.clone();
        async move {
            Ok(match task {
                Task::Add(slot) => agent.add(slot.server, specs.remove(0).1).await?.into(),
                Task::Enable(slot) => agent.enable(slot.server).await?.into(),
                Task::Disable(slot) => agent.disable(slot.server).await?.into(),
                Task::Reconnect(slot) => agent.reconnect(slot.server).await?.into(),
                Task::Login(slot) => agent.login(slot.server).await?.into(),
                Task::ForceLogin(slot) => agent
                    .login_with(slot.server, LoginOptions::forced())
                    .await?
                    .into(),
                Task::Logout(slot) => agent.logout(slot.server).await?.into(),
                Task::Cancel(slot, _) => {
                    let link = link.unwrap();
                    agent.cancel_sign_in(slot.server, &link).await?.into()
                }
                Task::Remove(slot) => {
                    agent.remove(slot.server).await?;
                    Answer::default()
                }
                Task::Reconcile { prune, .. } => {
                    let mut options = ReconcileOptions::default();
                    options.prune = prune;
                    agent.reconcile_with(specs, options).await?;
                    Answer::default()
                }
                Task::KeepConnected(_) => {
                    agent.wait_settled(Duration::from_secs(5)).await?;
                    Answer::default()
                }
                Task::Complete(slot, _) => {
                    let tenant = agent.manager().tenant(slot.owner.tenant)?;
                    let status = tenant.complete_sign_in(&callback.unwrap()).await?.status;
                    Answer {
                        status,
                        ..Answer::default()
                    }
                }
                Task::Write(slot) => {
                    let arguments = serde_json::json!({"write": format!("{slot:?}")});
                    agent.call_tool(slot.server, WRITE_TOOL, arguments).await?;
                    Answer::default()
                }
                Task::Decide(owner, allow) => {
                    let calls = agent.manager().tenant(owner.tenant)?.calls();
                    for approval in calls.approvals().await? {
                        if allow {
                            let write = [approval.tenant, approval.agent, approval.server];
                            journal.record(Fact::Allowing(write.join("/"), approval.id.clone()));
                        }
                        calls.decide(&approval.id, allow).await?;
                    }
                    Answer::default()
                }
                Task::Call(slot) => {
                    let arguments: Json = serde_json::from_str(&arguments_of(number)).unwrap();
                    let result = agent.call_tool(slot.server, TOOL, arguments).await?;
                    Answer {
                        result: Some(result.json().as_str().to_owned()),
                        ..Answer::default()
                    }
                }
            })
        }
    }
}
