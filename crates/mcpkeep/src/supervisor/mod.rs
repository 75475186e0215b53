//! One server in this process: the lifecycle machine, and the tasks that carry out its effects.
//!
//! A step is synchronous and made under one lock, so whoever causes one sees its result at once.

mod attempt;
mod challenge;
mod children;
mod lists;
mod live;
mod rest;
mod subscriptions;
mod telling;
mod view;
mod waiting;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use mcpkeep_core::lifecycle::{Effect, Event, Lifecycle, Run};
use mcpkeep_core::{Code, Result, ServerName, Timestamp};
use mcpkeep_store::{Key, Version};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub(crate) use self::attempt::Plan;
pub(crate) use self::live::Live;
pub(crate) use self::subscriptions::Follower;
use crate::auth::Account;
use crate::offer::{Listing, Offer};
use crate::records::{ServerRow, SharedList};
use crate::roster::Roster;
use crate::shared::Shared;

pub(crate) struct Supervisor {
    pub roster: Arc<Roster>,
    pub name: ServerName,
    pub key: Key,
    inner: Mutex<Inner>,
    changed: watch::Sender<()>,
    /// The next attempt starts a child only when these are gone.
    children: TaskTracker,
    /// Keeps a subscribe and an unsubscribe in the order in which they were asked for.
    subscribing: tokio::sync::Mutex<()>,
}

/// A server's row, with what it points at.
#[derive(Clone)]
pub(crate) struct Intent {
    pub version: Version,
    pub row: Result<Arc<ServerRow>>,
    pub account: Option<Arc<Account>>,
    pub remembered: Option<Arc<Listing>>,
    pub approved: Option<Arc<SharedList>>,
}

struct Inner {
    lifecycle: Lifecycle,
    intent: Intent,
    retired: bool,
    /// The attempt, which goes on to watch the connection that it made.
    task: Option<AbortOnDropHandle<()>>,
    timer: Option<(Timestamp, AbortOnDropHandle<()>)>,
    live: Option<Arc<Live>>,
    /// Replaced connections whose calls are still running.
    draining: Vec<Weak<Live>>,
    offer: Arc<Offer>,
    /// Our own listing outranks one that another process stored.
    listed_here: bool,
    progress: Option<String>,
    checked_at: Option<Timestamp>,
    /// The state and error last logged as an event.
    logged: Option<(&'static str, Option<Code>)>,
    /// How many callers follow each resource.
    subscriptions: HashMap<String, usize>,
}

impl Supervisor {
    pub fn new(roster: &Arc<Roster>, name: ServerName, intent: Intent) -> Arc<Self> {
        let shared = &roster.shared;
        let children = TaskTracker::new();
        children.close();
        let inner = Inner {
            lifecycle: Lifecycle::new(intent.facts(), shared.now()),
            offer: intent.offer(&name, intent.remembered.clone(), shared),
            intent: intent.clone(),
            retired: false,
            task: None,
            timer: None,
            live: None,
            draining: Vec::new(),
            logged: None,
            listed_here: false,
            progress: None,
            checked_at: None,
            subscriptions: HashMap::new(),
        };
        let (roster, key) = (roster.clone(), roster.key(&name));
        let changed = watch::Sender::new(());
        let supervisor = Arc::new(Self {
            roster,
            name,
            key,
            inner: Mutex::new(inner),
            changed,
            children,
            subscribing: tokio::sync::Mutex::default(),
        });
        supervisor.watch(intent.account.as_ref());
        supervisor
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.roster.shared
    }

    pub fn intent(&self) -> Intent {
        self.inner.lock().intent.clone()
    }

    pub fn row(&self) -> Result<Arc<ServerRow>> {
        self.inner.lock().intent.row.clone()
    }

    pub fn is_pinned(&self) -> bool {
        self.row().is_ok_and(|row| row.spec.pin_tools)
    }

    pub fn version(&self) -> Version {
        self.inner.lock().intent.version
    }

    pub fn set_intent(self: &Arc<Self>, intent: Intent) {
        if intent.version == self.version() {
            return;
        }
        let account = intent.account.clone();
        let mut inner = self.inner.lock();
        let generation = |intent: &Intent| {
            intent
                .row
                .as_ref()
                .ok()
                .map(|row| (row.id.clone(), row.list_generation))
        };
        let lists_stand = generation(&inner.intent) == generation(&intent);
        inner.listed_here &= lists_stand;
        // Taking another process's lists just before our own arrive could be two changes for one.
        let keep = lists_stand && (inner.listed_here || inner.lifecycle.is_connecting());
        let listing = if keep {
            inner.offer.listing().cloned()
        } else {
            intent.remembered.clone()
        };
        inner.offer = intent.offer(&self.name, listing, self.shared());
        let _before = std::mem::replace(&mut inner.intent, intent);
        let facts = inner.facts();
        self.step_locked(&mut inner, Event::Observed(facts));
        drop(inner);
        self.watch(account.as_ref());
    }

    /// Looks again afterwards, since the account may have changed before we were its watcher.
    fn watch(self: &Arc<Self>, account: Option<&Arc<Account>>) {
        if let Some(account) = account {
            account.add_watcher(self);
            self.observe();
        }
    }

    /// Shows the machine the facts as they are now.
    pub fn observe(self: &Arc<Self>) {
        let mut inner = self.inner.lock();
        let facts = inner.facts();
        self.step_locked(&mut inner, Event::Observed(facts));
    }

    /// Stops for good: the row is gone, or the manager is closing.
    pub fn retire(self: &Arc<Self>) {
        self.inner.lock().retired = true;
        self.observe();
    }

    pub fn step(self: &Arc<Self>, event: Event) {
        if let Event::Demanded(_) = event {
            self.roster.presence.want();
        }
        self.step_locked(&mut self.inner.lock(), event);
    }

    fn step_locked(self: &Arc<Self>, inner: &mut Inner, event: Event) {
        let shared = self.shared();
        let is_demand = matches!(event, Event::Demanded(_));
        let is_outcome = matches!(&event, Event::Broke(run, _) | Event::Connected(run, _) if inner.lifecycle.is_current(*run));
        let effect = inner.lifecycle.step(event, shared.now(), shared.jitter());
        match (effect, &inner.live) {
            (Some(Effect::Connect { run, make_link }), _) => self.connect(inner, run, make_link),
            (Some(Effect::Disconnect), _) => self.disconnect(inner),
            (Some(Effect::Update), Some(live)) => self.take_headers(live, inner.intent.row.clone()),
            (Some(Effect::Check), Some(live)) => {
                live.connection.reopen_streams();
                live.doubt();
            }
            // Every turn and call demands, and nearly always to no effect.
            (None, _) if is_demand => return,
            _ => {}
        }
        if is_outcome {
            inner.checked_at = Some(shared.now());
            self.log_state(inner);
            // Our own attempt brought no lists, so another process's are better than older ones.
            if !inner.listed_here {
                inner.offer =
                    inner
                        .intent
                        .offer(&self.name, inner.intent.remembered.clone(), shared);
            }
        } else if effect.is_some()
            && !is_demand
            && inner.logged.is_some_and(|(state, _)| state != "retrying")
        {
            inner.logged = None;
        }
        self.set_timer(inner);
        self.announce();
    }

    fn announce(&self) {
        self.changed.send_replace(());
        self.roster.changed.send_replace(());
    }

    fn connect(self: &Arc<Self>, inner: &mut Inner, run: Run, make_link: bool) {
        self.disconnect(inner);
        let task = self
            .shared()
            .tasks
            .spawn_on(self.clone().run(run, make_link), &self.shared().runtime);
        inner.task = Some(AbortOnDropHandle::new(task));
    }

    fn disconnect(&self, inner: &mut Inner) {
        (inner.task, inner.progress) = (None, None);
        inner.draining.retain(|live| live.strong_count() > 0);
        let mut closing: Vec<_> = inner.live.take().into_iter().collect();
        if inner.lifecycle.facts().enabled {
            // A remote connection that is only being replaced may finish its calls. It closes when
            // the last of them lets go of it.
            let drains = closing.pop_if(|live| live.plan.remote.is_some() && live.has_calls());
            inner.draining.extend(drains.as_ref().map(Arc::downgrade));
        } else {
            closing.extend(inner.draining.drain(..).filter_map(|live| live.upgrade()));
        }
        for live in closing {
            self.shared()
                .finish(async move { live.connection.close().await });
        }
    }

    fn set_timer(self: &Arc<Self>, inner: &mut Inner) {
        let deadline = inner.lifecycle.deadline();
        if deadline == inner.timer.as_ref().map(|(at, _)| *at) {
            return;
        }
        inner.timer = deadline.map(|at| {
            let supervisor = self.clone();
            let timer = self.shared().runtime.spawn(async move {
                supervisor.shared().sleep_until(at).await;
                let mut inner = supervisor.inner.lock();
                // Forgotten first, so that it is set anew if the clock has just gone back.
                let _own = inner.timer.take();
                supervisor.step_locked(&mut inner, Event::Tick);
            });
            (at, AbortOnDropHandle::new(timer))
        });
    }
}
