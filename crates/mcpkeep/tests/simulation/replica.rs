//! A replica, and the process that it runs for now.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use mcpkeep::{Agent, Auth, AuthContext, KeyPlace, Manager, Proxy, Result, Status};

use crate::cast::{Owner, Slot};
use crate::clock::OwnClock;
use crate::journal::Pid;
use crate::machine::Machine;
use crate::simulation::Simulation;
use crate::storage::{GatedStore, Vault};

pub const SIGN_IN_LIFE: Duration = Duration::from_secs(60);
pub const REDIRECT_URI: &str = "https://app.test/callback";

pub type View = BTreeMap<Slot, Status>;

pub struct Replica {
    pub clock: Arc<OwnClock>,
    pub process: Option<Process>,
}

pub struct Process {
    pub pid: Pid,
    pub store: Arc<GatedStore>,
    /// What it said after its last turn.
    pub view: View,
    /// Set once it has started.
    agents: Arc<OnceLock<BTreeMap<Owner, Agent>>>,
    pub machine: Machine,
}

impl Process {
    pub fn is_up(&self) -> bool {
        self.agents.get().is_some()
    }

    pub fn agent(&self, owner: Owner) -> Option<Agent> {
        Some(self.agents.get()?[&owner].clone())
    }

    pub fn look(&self) -> View {
        let _inside = self.machine.handle().enter();
        let mut view = View::new();
        for (owner, agent) in self.agents.get().into_iter().flatten() {
            let statuses = agent.statuses().now_or_never();
            for status in statuses.expect("a status reads no store").unwrap() {
                let slot = Slot::named(owner.tenant, owner.agent, status.name.as_str());
                view.insert(slot, status);
            }
        }
        view
    }

    /// Whether it has done all that it can until time passes or news comes.
    pub fn is_at_rest(&self) -> bool {
        self.is_up() && !self.machine.has_work() && self.store.waiting.lock().is_empty()
    }
}

impl Simulation {
    pub fn start(&mut self, replica: usize) {
        let pid = self.disturbed_at.len();
        self.disturbed_at.push(self.now);
        self.note(format_args!("replica {replica} starts as p{pid}"));
        let store = Arc::new(GatedStore {
            pid,
            shared: self.store.clone(),
            journal: self.journal.clone(),
            waiting: Default::default(),
        });
        let (key, random) = (self.key.clone(), self.dice.generator());
        let network = self.outside.line_for(pid, self.journal.clone());
        let (spawner, uses_vault) = (self.outside.spawner.clone(), self.uses_vault);
        let (gated, clock) = (store.clone(), self.replicas[replica].clock.clone());
        let builder = move || {
            let builder = Manager::builder()
                .store(gated.clone())
                .master_key(KeyPlace::Given(key.clone()))
                .clock(clock.clone())
                .random(random.clone())
                .network(network.clone())
                .spawner(spawner.clone())
                .proxy(Proxy::None)
                .variables(move |_| Some(pid.to_string()))
                .redirect_uri(REDIRECT_URI)
                .answer_callbacks(false)
                .sign_in_ttl(SIGN_IN_LIFE);
            let gated = gated.clone();
            let vault = move |context: &AuthContext| {
                let vault = Vault::new(gated.clone(), &context.grant_key);
                Ok(Auth::Provider(Arc::new(vault)))
            };
            match uses_vault {
                true => builder.auth_factory(vault),
                false => builder,
            }
        };

        let (machine, agents) = (Machine::new(), Arc::new(OnceLock::new()));
        let (owners, started) = (self.owners.clone(), agents.clone());
        let keeps_connected = self.dice.one_in(2);
        machine.handle().spawn(async move {
            loop {
                if let Ok(manager) = builder().build().await
                    && let Ok(agents) = load(&manager, &owners, keeps_connected).await
                {
                    return started.set(agents).unwrap();
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        });
        self.replicas[replica].process = Some(Process {
            pid,
            store,
            view: View::new(),
            agents,
            machine,
        });
    }

    pub fn kill(&mut self, replica: usize) {
        let Some(process) = self.replicas[replica].process.take() else {
            return;
        };
        self.disturbed_at[process.pid] = Duration::MAX;
        self.errands.retain(|_, errand| errand.pid != process.pid);
        // Its destructors may spawn, and nothing that they spawn runs.
        let handle = process.machine.handle().clone();
        let _inside = handle.enter();
        drop(process);
    }
}

async fn load(manager: &Manager, owners: &[Owner], keep: bool) -> Result<BTreeMap<Owner, Agent>> {
    let mut agents = BTreeMap::new();
    for owner in owners {
        let agent = owner.agent_in(manager);
        agent.statuses().await?;
        if keep {
            agent.wait_settled(Duration::ZERO).await?;
        }
        agents.insert(*owner, agent);
    }
    Ok(agents)
}
