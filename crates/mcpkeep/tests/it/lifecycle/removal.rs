//! Remove and disable, at every moment of a server's life.

use mcpkeep::{Agent, Code};
use mcpkeep_testkit::{StoreCall, Tool};

use super::scene::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum End {
    Remove,
    Disable,
}

impl End {
    const BOTH: [Self; 2] = [Self::Remove, Self::Disable];

    async fn apply(self, agent: &Agent) {
        println!("{self:?}");
        match self {
            Self::Remove => drop(within(SECOND * 5, agent.remove(NAME)).await.unwrap()),
            Self::Disable => drop(within(SECOND * 5, agent.disable(NAME)).await.unwrap()),
        }
    }

    fn code(self) -> Code {
        match self {
            Self::Remove => Code::UnknownServer,
            Self::Disable => Code::Disabled,
        }
    }

    /// Lets all that was held back arrive, and checks that none of it brings the server back.
    async fn assert_lasts(self, scene: &Scene, agent: &Agent) {
        scene.server.heal();
        pass(MINUTE).await;
        scene.server.clear_requests();
        pass(5 * MINUTE).await;
        for agent in [agent, &*scene.world.open().await] {
            fails_with(self.code(), call(agent, "echo").await);
            assert!(tool_names(agent).await.is_empty());
        }
        assert!(scene.server.requests().is_empty());
        assert_eq!(scene.server.listeners(), 0);
        assert_eq!(scene.world.spawner.running(), 0);
        assert!(scene.world.rows("list").await.is_empty());
        if self == Self::Remove {
            assert_eq!(scene.world.unsealed().await, "");
        }
    }
}

fn each_case() -> impl Iterator<Item = (End, Shape)> {
    let with_shapes = |end| Shape::ALL.map(|shape| (end, shape));
    End::BOTH.into_iter().flat_map(with_shapes)
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_when_it_was_ready_or_retrying() {
    for (end, shape) in each_case() {
        for is_down in [false, true] {
            let scene = Scene::new(shape).await;
            let process = scene.ready().await;
            if is_down {
                scene.server.stop().await;
                process.wait_for_state(NAME, "retrying").await;
                scene.server.start().await;
            }

            end.apply(&process).await;

            assert_eq!(scene.world.spawner.running(), 0);
            end.assert_lasts(&scene, &process).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_during_a_handshake_or_a_first_listing() {
    for (end, shape) in each_case() {
        for only_listing in [false, true] {
            let scene = Scene::new(shape).await;
            scene.ready().await.manager.shutdown().await;
            let held = scene
                .server
                .intercept(move |request| !only_listing || request.is_rpc("tools/list"))
                .hold();
            let process = scene.world.open().await;

            let (waiting, ()) = tokio::join!(call(&process, "count"), async {
                held.wait_for_hits(1).await;
                end.apply(&process).await;
            });

            fails_with(end.code(), waiting);
            end.assert_lasts(&scene, &process).await;
            assert!(scene.server.runs().is_empty());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_that_was_still_starting_is_gone_when_remove_or_disable_returns() {
    for end in End::BOTH {
        let scene = Scene::new(Shape::Child).await;
        scene.ready().await.manager.shutdown().await;
        scene.server.intercept(|_| true).hold();
        let process = scene.world.open().await;
        process.check(NAME, SECOND).await.unwrap();
        assert_eq!(scene.world.spawner.running(), 1);

        end.apply(&process).await;

        assert_eq!(scene.world.spawner.running(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_during_a_later_listing() {
    for (end, shape) in each_case() {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;
        let held = scene.server.intercept_rpc("tools/list").hold_reply();
        scene.server.add_tool(Tool::named("late"));
        within(SECOND, held.wait_for_hits(1)).await;

        end.apply(&process).await;

        end.assert_lasts(&scene, &process).await;
    }
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_during_a_call() {
    for (end, shape) in each_case() {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;
        let in_flight = scene.gated_call(&process).await;

        end.apply(&process).await;

        let ended = within(SECOND, in_flight).await.unwrap();
        fails_with(Code::OutcomeUnknown, ended);
        end.assert_lasts(&scene, &process).await;
        assert_eq!(scene.left_open(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_for_a_call_that_outlived_a_reconnect() {
    for end in End::BOTH {
        let scene = Scene::new(Shape::Http).await;
        let process = scene.ready().await;
        let in_flight = scene.gated_call(&process).await;
        process.reconnect(NAME).await.unwrap();

        end.apply(&process).await;

        let ended = within(SECOND, in_flight).await.unwrap();
        fails_with(Code::OutcomeUnknown, ended);
    }
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_when_another_process_was_about_to_store_its_lists() {
    for end in End::BOTH {
        let scene = Scene::new(Shape::Http).await;
        let late = scene.world.open().await;
        // It hears nothing, so its own write is what has to notice.
        let feed = late.store.intercept(|it| matches!(it, StoreCall::Changes));
        feed.hold_after();
        let write = late.store.intercept(|it| it.writes("list")).hold();

        let _ = tokio::join!(late.add(NAME, scene.spec.clone()), async {
            write.wait_for_hits(1).await;
            end.apply(&*scene.world.open().await).await;
            write.release();
        });

        pass(SECOND).await;
        late.store.heal();
        end.assert_lasts(&scene, &late).await;
    }
}

#[tokio::test(start_paused = true)]
async fn truthful_status_an_add_that_a_remove_overtakes_does_not_say_disabled() {
    let scene = Scene::new(Shape::Http).await;
    let held = scene.server.intercept(|_| true).hold();
    let process = scene.world.open().await;

    let (added, ()) = tokio::join!(process.add(NAME, scene.spec.clone()), async {
        held.wait_for_hits(1).await;
        End::Remove.apply(&process).await;
    });

    fails_with(Code::UnknownServer, added);
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_whatever_is_asked_of_its_name_until_it_is_added_afresh() {
    let scene = Scene::new(Shape::Child).await;
    let process = scene.ready().await;
    process.remove(NAME).await.unwrap();

    fails_with(Code::UnknownServer, process.enable(NAME).await);
    fails_with(Code::UnknownServer, process.disable(NAME).await);
    fails_with(Code::UnknownServer, process.reconnect(NAME).await);
    fails_with(Code::UnknownServer, process.remove(NAME).await);
    assert!(scene.world.rows("server").await.is_empty());

    assert_ready(&scene.add(&process).await);
    assert_eq!(scene.server.rpcs("server/discover").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_a_remove_or_disable_that_is_undone_at_once_still_returns() {
    for end in End::BOTH {
        let scene = Scene::new(Shape::Child).await;
        let (process, rival) = (scene.watcher().await, scene.world.open().await);
        scene.add(&process).await;
        let writes = process.store.intercept(|it| it.writes("server"));
        let slow_answer = writes.once().hold_after();

        tokio::join!(end.apply(&process), async {
            slow_answer.wait_for_hits(1).await;
            scene.add(&rival).await;
            pass(SECOND).await;
            slow_answer.release();
        });

        assert_echoes(&process).await;
    }
}
