//! One case: an operation, its faults, the recovery, and the check of what is left.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep::{Class, KeyPlace, MasterKey, Result, State, Status};
use mcpkeep_testkit::{TestIssuer, TestServer};
use tokio::runtime::Builder;
use tokio::time::sleep;

use super::disk::{Disk, Space};
use super::fault::{Fault, Kind};
use crate::oauth::scene::Scene;
use crate::world::{Process, TIMEOUT, World, spec};

const LEASE: Duration = Duration::from_secs(2);
/// Time for what an operation leaves to the background.
const AFTERMATH: Duration = Duration::from_millis(100);
/// Time for a lease to expire, and for overdue work to be found and done.
const RECOVERY: Duration = Duration::from_secs(7);

pub trait Operation: Sized {
    /// Whether it spends a code or a refresh token, and so has the window in which a grant is lost.
    const HAS_WINDOW: bool = false;

    /// Brings the store to where the operation starts.
    async fn prepare(scene: &Scene) -> Self;

    /// The operation. `Ok` is its acknowledgement.
    async fn run(&self, scene: &Scene, process: &Process) -> Result<()>;

    /// What follows a crash, beyond a new process that keeps its servers connected.
    async fn resume(&self, _process: &Process) -> Result<()> {
        Ok(())
    }

    /// The master key that opens the store now.
    async fn key(&self, scene: &Scene) -> MasterKey {
        scene.world.key.clone()
    }

    /// Asserts that it is whole or absent, and that it can be finished. No fault strikes any more.
    async fn check(&self, scene: &Scene, process: &Process, outcome: &Outcome);
}

#[derive(Default)]
pub struct Outcome {
    pub is_acknowledged: bool,
    /// A process died between the issuer's reply and the write that would have stored it.
    pub died_in_window: bool,
    /// How many of the faults struck. One that lies past the last write does not.
    pub struck: usize,
    /// How many calls the real store failed.
    pub store_failures: usize,
}

/// Runs the operation under `first`. After a crash, each recovering process meets the next of
/// `later`, until one outlives its fault.
pub fn run<O: Operation>(disk: &Disk, first: Fault, later: impl Iterator<Item = Fault>) -> Outcome {
    let mut builder = Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let bridge = disk.bridge();
    let mut outcome = runtime.block_on(async {
        let mut world = World::in_memory();
        (world.store, world.key) = (bridge.clone(), disk.key.clone());
        let scene = scene_without_tls(world);
        let mut case = Case {
            operation: O::prepare(&scene).await,
            scene,
            space: disk.space.clone(),
            outcome: Outcome::default(),
        };
        let process = case.operate_and_recover(first, later).await;
        let checking = case.operation.check(&case.scene, &process, &case.outcome);
        Box::pin(checking).await;
        case.outcome
    });
    drop(runtime);
    outcome.store_failures = bridge.failures();
    bridge.end_all_leases();
    disk.empty();
    outcome
}

/// TLS would take half of the sweep's time, and only a loopback name may do without it.
fn scene_without_tls(world: World) -> Scene {
    let issuer = TestIssuer::builder().clock(world.clock.clone());
    let issuer = issuer.in_memory("http://localhost:8001");
    let server = TestServer::builder().protected_by(&issuer);
    let server = server.in_memory("http://localhost:8002");
    world.network.mount(&issuer);
    world.network.mount(&server);
    Scene {
        spec: spec(&server),
        world,
        issuer,
        server,
    }
}

struct Case<O> {
    operation: O,
    scene: Scene,
    space: Arc<Space>,
    outcome: Outcome,
}

impl<O: Operation> Case<O> {
    /// Gives the process that is alive at the end.
    async fn operate_and_recover(
        &mut self,
        first: Fault,
        mut later: impl Iterator<Item = Fault>,
    ) -> Process {
        let mut alive = Box::pin(self.live(Some(first), false)).await;
        loop {
            match alive {
                Some(process) => return process,
                None => alive = Box::pin(self.live(later.next(), true)).await,
            }
        }
    }

    /// One process's life. It is given back unless it crashed.
    async fn live(&mut self, fault: Option<Fault>, is_recovering: bool) -> Option<Process> {
        let (operation, scene, outcome) = (&self.operation, &self.scene, &mut self.outcome);
        let key = KeyPlace::Given(operation.key(scene).await);
        let opening = scene
            .world
            .open_with(|b| b.master_key(key).lease_ttl(LEASE));
        let process = opening.await;
        let struck = fault.map(|fault| fault.arm(&process.store, &self.space));
        let struck = struck.unwrap_or_default();
        let working = async {
            if is_recovering {
                operation.resume(&process).await.unwrap();
                process.wait_settled(TIMEOUT).await.unwrap();
                return sleep(RECOVERY).await;
            }
            match operation.run(scene, &process).await {
                Ok(()) => outcome.is_acknowledged = true,
                Err(error) => assert!(
                    struck.is_cancelled() && error.class() == Class::Transient,
                    "the caller should be told to try again, but got {error:?}"
                ),
            }
            sleep(AFTERMATH).await;
        };
        let is_kind = |test: fn(Fault) -> bool| fault.is_some_and(test);
        let (is_crash, fills_disk) = (
            is_kind(Fault::is_crash),
            is_kind(|fault| fault.kind == Kind::DiskFills),
        );
        let freeing = async {
            struck.cancelled().await;
            // Longer than a lease, so that its holder finds it gone.
            sleep(2 * LEASE).await;
            self.space.free();
        };
        let mut freeing = Box::pin(freeing);
        let mut is_full = fills_disk;
        let mut working = Box::pin(working);
        loop {
            tokio::select! {
                biased;
                () = struck.cancelled(), if is_crash => break,
                () = &mut freeing, if is_full => is_full = false,
                () = &mut working => break,
            }
        }
        drop(working);
        if !struck.is_cancelled() {
            process.store.heal();
            return Some(process);
        }
        outcome.struck += 1;
        if !is_crash {
            if is_full {
                freeing.await;
            }
            sleep(RECOVERY).await;
            return Some(process);
        }
        process.kill();
        // A request that it had sent still arrives.
        sleep(Duration::from_millis(1)).await;
        outcome.died_in_window |= O::HAS_WINDOW && has_unstored_reply(scene).await;
        None
    }
}

/// Whether the issuer's newest tokens are not in the store. They must then never have been used.
async fn has_unstored_reply(scene: &Scene) -> bool {
    let Some(grant) = scene.issuer.grants().pop() else {
        return false;
    };
    if scene.world.unsealed().await.contains(&grant.access_token) {
        return false;
    }
    let bears_it =
        |request: &mcpkeep_testkit::Request| request.bearer() == Some(&grant.access_token);
    let uses = scene.server.requests_where(bears_it);
    assert!(uses.is_empty(), "a token was used, and is not stored");
    true
}

/// The status that a server comes to by itself, once no attempt is due.
pub async fn settled(process: &Process, name: &str) -> Status {
    process.wait_settled(TIMEOUT).await.unwrap();
    for _ in 0..TIMEOUT.as_secs() {
        let status = process.status(name).await.unwrap();
        if !matches!(status.state, State::Connecting | State::Retrying { .. }) {
            return status;
        }
        sleep(Duration::from_secs(1)).await;
    }
    panic!("it never settled: {:?}", process.status(name).await);
}

/// Stops a process that prepared the store, once it has written all that it had to.
pub async fn retire(process: Process) {
    sleep(AFTERMATH).await;
    process.manager.shutdown().await;
}
