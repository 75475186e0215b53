//! Add, enable and reconnect: a real attempt unless the server is ready, and nothing if it is.

use mcpkeep::{Agent, Code, ServerSpec, Status};
use mcpkeep_testkit::{Reply, StoreCall};

use super::scene::*;
use crate::world::Process;

#[derive(Debug, Clone, Copy)]
enum Ask {
    Add,
    Enable,
    Reconnect,
}

impl Ask {
    const ALL: [Self; 3] = [Self::Add, Self::Enable, Self::Reconnect];

    async fn of(self, scene: &Scene, agent: &Agent) -> Status {
        println!("{self:?}");
        match self {
            Self::Add => scene.add(agent).await,
            Self::Enable => agent.enable(NAME).await.unwrap(),
            Self::Reconnect => agent.reconnect(NAME).await.unwrap(),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_each_way_of_asking_leaves_failed_and_retrying() {
    for ask in Ask::ALL {
        for (status, state) in [(403, "failed"), (503, "retrying")] {
            let scene = Scene::new(Shape::Http).await;
            let refusal = Reply::status(status).header("retry-after", "600");
            let fault = scene.server.intercept(|_| true).reply(refusal);
            let process = scene.world.open().await;
            assert_eq!(scene.add(&process).await.state.as_str(), state);
            let hits = fault.hits();

            assert_eq!(ask.of(&scene, &process).await.state.as_str(), state);
            assert!(fault.hits() > hits);
            fault.release();
            assert_ready(&within(SECOND, ask.of(&scene, &process)).await);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_server_is_left_alone_until_somebody_asks() {
    let scene = Scene::new(Shape::Http).await;
    scene.server.intercept(|_| true).reply(Reply::status(403));
    let process = scene.world.open().await;
    scene.add(&process).await;
    scene.server.clear_requests();

    scene.world.clock.advance(60 * MINUTE);
    pass(10 * MINUTE).await;
    process.wait_settled(MINUTE).await.unwrap();

    fails_with(Code::Forbidden, call(&process, "echo").await);
    assert!(scene.server.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_asking_joins_an_attempt_whose_first_asker_gave_up() {
    for ask in [Ask::Add, Ask::Enable] {
        let scene = Scene::new(Shape::Child).await;
        let slow = scene.server.intercept_rpc("initialize").hold();
        let process = scene.world.open().await;
        let given_up = tokio::time::timeout(SECOND, scene.add(&process)).await;
        assert!(given_up.is_err());

        let (status, ()) = tokio::join!(ask.of(&scene, &process), async {
            pass(SECOND).await;
            slow.release();
        });

        assert_ready(&status);
        assert_eq!(scene.world.spawner.launches().len(), 1);
    }
}

async fn assert_asking_does_nothing(scene: &Scene, process: &Process) {
    pass(5 * SECOND).await;
    let effects = || {
        let commits = process.store.count(StoreCall::is_commit);
        (commits, scene.server.requests().len())
    };
    let (before, mut changes) = (effects(), process.gateway().changes());
    let status = process.status(NAME).await.unwrap();

    for ask in [Ask::Add, Ask::Enable] {
        assert_eq!(ask.of(scene, process).await, status);
    }

    let signal = tokio::time::timeout(MINUTE, changes.next()).await;
    assert_eq!(effects(), before);
    assert!(signal.is_err(), "a change was signalled");
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_adding_or_enabling_a_ready_server_writes_and_signals_nothing() {
    for shape in [Shape::Http, Shape::Child] {
        let scene = Scene::new(shape).await;
        assert_asking_does_nothing(&scene, &scene.ready().await).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_adding_a_server_that_was_switched_back_on_does_nothing() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.ready().await;
    process.disable(NAME).await.unwrap();
    assert_ready(&process.enable(NAME).await.unwrap());

    assert_asking_does_nothing(&scene, &process).await;
}

#[tokio::test(start_paused = true)]
async fn a_reconnect_lets_a_remote_call_finish_and_then_closes_its_connection() {
    for shape in Shape::REMOTE {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;
        let in_flight = scene.gated_call(&process).await;

        assert_ready(&process.reconnect(NAME).await.unwrap());
        assert_echoes(&process).await;
        assert_eq!(scene.server.listeners(), 2);
        scene.server.open_gate();

        assert_eq!(in_flight.await.unwrap().unwrap().text(), "opened");
        within(MINUTE, scene.server.wait_for_listeners(1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn at_most_once_a_reconnect_replaces_a_stuck_child_and_does_not_repeat_its_call() {
    let scene = Scene::new(Shape::Child).await;
    let process = scene.ready().await;
    let in_flight = scene.gated_call(&process).await;

    assert_ready(&process.reconnect(NAME).await.unwrap());

    fails_with(Code::OutcomeUnknown, in_flight.await.unwrap());
    let spawner = &scene.world.spawner;
    assert_eq!((spawner.launches().len(), spawner.running()), (2, 1));
    assert_eq!(scene.server.run_count("gate"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_disabled_server_says_so_and_only_enable_or_add_starts_it() {
    let mut scene = Scene::new(Shape::Child).await;
    scene.spec.disabled = true;
    let process = scene.world.open().await;
    assert_eq!(scene.add(&process).await.state.as_str(), "disabled");

    process.wait_settled(MINUTE).await.unwrap();
    fails_with(Code::Disabled, process.reconnect(NAME).await);
    let error = fails_with(Code::Disabled, call(&process, "echo").await);
    crate::world::assert_says(&error, "<Enable docs>");
    assert!(scene.world.spawner.launches().is_empty());

    assert_ready(&process.enable(NAME).await.unwrap());
    process.disable(NAME).await.unwrap();
    scene.spec.disabled = false;
    assert_ready(&scene.add(&process).await);
}

#[tokio::test(start_paused = true)]
async fn a_refused_add_stores_nothing_and_disturbs_nothing() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.ready().await;
    let (status, stored) = (process.statuses().await, scene.world.unsealed().await);
    let missing = ServerSpec::local("missing", ["--serve"]).trusted();
    let refusals = [
        (
            NAME,
            ServerSpec::remote("https://b.test"),
            Code::ServerExists,
        ),
        ("mcp", scene.spec.clone(), Code::InvalidName),
        ("", scene.spec.clone(), Code::InvalidName),
        ("new", ServerSpec::remote("docs.test"), Code::InvalidSpec),
        ("new", ServerSpec::default(), Code::InvalidSpec),
        ("new", missing, Code::CommandNotFound),
    ];

    for (name, spec, code) in refusals {
        fails_with(code, process.add(name, spec).await);
    }

    assert_eq!(process.statuses().await, status);
    assert_eq!(scene.world.unsealed().await, stored);
}
