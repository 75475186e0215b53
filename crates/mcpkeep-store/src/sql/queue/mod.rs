//! A queue in which tenants take turns, and whose jobs are run in groups.
//!
//! Nothing waits for a group to fill. A group is whatever arrived while the last one was running, so
//! a lone job starts at once, and under load many jobs share one round trip and one flush to disk.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mcpkeep_core::{Error, Result};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

/// Keeps a group short when one tenant has a backlog, since others wait for the group to end.
const MAX_OF_TENANT_IN_GROUP: usize = 16;
const MAX_OF_TENANT_WAITING: usize = 16_384;

pub(crate) type Task<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Run<J, T> = dyn Fn(Vec<J>, Instant) -> Task<Result<Vec<T>>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Limits {
    /// How many groups run at once.
    pub workers: usize,
    /// The greatest weight of a group. A heavier job runs alone.
    pub group_weight: usize,
    /// A job that has not started after this long is refused with `busy`, and never runs.
    pub max_wait: Duration,
    pub busy: Error,
}

pub(crate) struct Queue<J, T> {
    limits: Limits,
    run: Box<Run<J, T>>,
    state: Mutex<State<J, T>>,
}

struct State<J, T> {
    by_tenant: HashMap<String, VecDeque<Waiting<J, T>>>,
    /// The keys of `by_tenant`, in the order of their turns.
    turns: VecDeque<String>,
    workers: usize,
    last_id: u64,
}

struct Waiting<J, T> {
    id: u64,
    job: J,
    weight: usize,
    since: Instant,
    reply: oneshot::Sender<Result<T>>,
}

impl<J: Send + 'static, T: Send + 'static> Queue<J, T> {
    /// `run` is given a group and the time at which its oldest job arrived. It answers each job, in
    /// order. It runs in a task of its own, so a caller that is no longer polled delays nobody.
    pub(crate) fn new(
        limits: Limits,
        run: impl Fn(Vec<J>, Instant) -> Task<Result<Vec<T>>> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            limits,
            run: Box::new(run),
            state: Mutex::new(State {
                by_tenant: HashMap::new(),
                turns: VecDeque::new(),
                workers: 0,
                last_id: 0,
            }),
        })
    }

    pub(crate) async fn submit(self: &Arc<Self>, tenant: &str, weight: usize, job: J) -> Result<T> {
        let (id, mut reply) = self.push(tenant, weight, job)?;
        let outcome = match timeout(self.limits.max_wait, &mut reply).await {
            Ok(outcome) => outcome.ok(),
            Err(_) if self.withdraw(tenant, id) => None,
            Err(_) => reply.await.ok(),
        };
        outcome.unwrap_or_else(|| Err(self.limits.busy.clone()))
    }

    fn push(
        self: &Arc<Self>,
        tenant: &str,
        weight: usize,
        job: J,
    ) -> Result<(u64, oneshot::Receiver<Result<T>>)> {
        let (mut state, (reply, receiver)) = (self.state(), oneshot::channel());
        state.last_id += 1;
        let id = state.last_id;
        if !state.by_tenant.contains_key(tenant) {
            state.turns.push_back(tenant.to_owned());
        }
        let waiting = state.by_tenant.entry(tenant.to_owned()).or_default();
        if waiting.len() == MAX_OF_TENANT_WAITING {
            return Err(self.limits.busy.clone());
        }
        waiting.push_back(Waiting {
            id,
            job,
            weight,
            since: Instant::now(),
            reply,
        });
        if state.workers < self.limits.workers {
            state.workers += 1;
            drop(state);
            tokio::spawn(Worker(Some(self.clone())).work());
        }
        Ok((id, receiver))
    }

    /// False if the job has started.
    fn withdraw(&self, tenant: &str, id: u64) -> bool {
        let mut state = self.state();
        state.by_tenant.get_mut(tenant).is_some_and(|waiting| {
            let place = waiting.binary_search_by_key(&id, |waiting| waiting.id);
            place.is_ok_and(|place| waiting.remove(place).is_some())
        })
    }
}

impl<J, T> Queue<J, T> {
    fn state(&self) -> MutexGuard<'_, State<J, T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<J, T> State<J, T> {
    /// Takes one job from each tenant in turn. It is empty only if nothing waits.
    fn take_group(&mut self, max_weight: usize) -> Vec<Waiting<J, T>> {
        let (mut group, mut weight) = (Vec::new(), 0);
        for _ in 0..MAX_OF_TENANT_IN_GROUP {
            for _ in 0..self.turns.len() {
                let Some(waiting) = self.by_tenant.get_mut(&self.turns[0]) else {
                    return group;
                };
                while waiting
                    .pop_front_if(|next| next.reply.is_closed())
                    .is_some()
                {}
                weight += waiting.front().map_or(0, |next| next.weight);
                if weight > max_weight && !group.is_empty() {
                    return group;
                }
                if let Some(next) = waiting.pop_front() {
                    group.push(next);
                    self.turns.rotate_left(1);
                } else if let Some(tenant) = self.turns.pop_front() {
                    self.by_tenant.remove(&tenant);
                }
            }
        }
        group
    }
}

/// Counts as one of its queue's workers until it finds nothing to do, or its runtime drops it.
struct Worker<J, T>(Option<Arc<Queue<J, T>>>);

impl<J, T> Worker<J, T> {
    async fn work(mut self) {
        while let Some(queue) = self.0.clone() {
            let group = {
                let mut state = queue.state();
                let group = state.take_group(queue.limits.group_weight);
                // Under the same lock, so that the next job starts a new worker.
                if group.is_empty() {
                    state.workers -= 1;
                    self.0 = None;
                }
                group
            };
            let Some(oldest) = group.iter().map(|waiting| waiting.since).min() else {
                return;
            };
            let (jobs, replies): (_, Vec<_>) =
                group.into_iter().map(|it| (it.job, it.reply)).unzip();
            let replies = replies.into_iter();
            match (queue.run)(jobs, oldest).await {
                Ok(answers) => (replies.zip(answers)).for_each(|(to, it)| drop(to.send(Ok(it)))),
                Err(error) => replies.for_each(|to| drop(to.send(Err(error.clone())))),
            }
        }
    }
}

impl<J, T> Drop for Worker<J, T> {
    fn drop(&mut self) {
        self.0.iter().for_each(|queue| queue.state().workers -= 1);
    }
}

/// A [`Queue`] for reads that run one by one.
pub(crate) struct Reads(Arc<Queue<Task<()>, ()>>);

impl Reads {
    pub(crate) fn new(limits: Limits) -> Self {
        Self(Queue::new(limits, |reads: Vec<Task<()>>, _| {
            Box::pin(async move {
                let answers = vec![(); reads.len()];
                for read in reads {
                    read.await;
                }
                Ok(answers)
            })
        }))
    }

    /// Reads that name no tenant share one turn.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        tenant: Option<&str>,
        read: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        let read = Box::pin(async move { drop(reply.send(read.await)) });
        let (tenant, limits) = (tenant.unwrap_or_default(), &self.0.limits);
        self.0.submit(tenant, limits.group_weight, read).await?;
        outcome.await.map_err(|_| limits.busy.clone())?
    }
}

#[cfg(test)]
mod tests;
