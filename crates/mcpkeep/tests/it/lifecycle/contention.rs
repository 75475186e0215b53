//! Many callers on real threads, changing one server from two processes at once.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use mcpkeep::{Agent, Code, Random, ServerSpec};
use mcpkeep_testkit::{SeededRandom, wait_until};
use serde_json::json;

use super::scene::*;
use crate::world::TIMEOUT;

/// What a caller may be told when somebody else got there first.
const OVERTAKEN: [Code; 7] = [
    Code::UnknownServer,
    Code::Disabled,
    Code::OutcomeUnknown,
    Code::ConnectionLost,
    Code::NotReady,
    Code::UnknownTool,
    Code::StoreUnavailable,
];

async fn meddle(agent: Agent, spec: ServerSpec, seed: u64) {
    let random = SeededRandom::new(seed);
    for turn in 0..60 {
        let unique = json!({"text": format!("{seed}/{turn}")});
        let outcome = match random.number() % 10 {
            0 => agent.remove(NAME).await.map(drop),
            1 => agent.disable(NAME).await.map(drop),
            2 => agent.reconnect(NAME).await.map(drop),
            3 => agent.enable(NAME).await.map(drop),
            4 | 5 => agent.add(NAME, spec.clone()).await.map(drop),
            _ => agent.call_tool(NAME, "echo", unique).await.map(drop),
        };
        if let Err(error) = outcome {
            assert!(OVERTAKEN.contains(&error.code()), "{error:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn convergence_after_any_interleaving_of_changes_and_no_call_ran_twice() {
    for (shape, children) in [(Shape::Child, 2), (Shape::Http, 0)] {
        let scene = Scene::new(shape).await;
        let processes = [scene.ready().await, scene.watcher().await];

        let callers = (0..6).map(|seed| {
            let agent = processes[seed % 2].agent.clone();
            tokio::spawn(meddle(agent, scene.spec.clone(), seed as u64))
        });
        for caller in within(2 * TIMEOUT, join_all(callers)).await {
            caller.unwrap();
        }

        for process in &processes {
            scene.add(process).await;
        }
        for process in &processes {
            process.wait_for_state(NAME, "ready").await;
            assert_eq!(call(process, "fail").await.unwrap().text(), "failed");
        }
        let spawner = &scene.world.spawner;
        wait_until("one child a process", || spawner.running() == children).await;
        let runs = scene.server.runs();
        let echoed = runs.iter().filter_map(|run| run.arguments["text"].as_str());
        let distinct: BTreeSet<_> = echoed.collect();
        assert_eq!(distinct.len(), scene.server.run_count("echo"));

        processes[0].remove(NAME).await.unwrap();
        let is_quiet = || spawner.running() + scene.server.listeners() == 0;
        wait_until("the connections to end", is_quiet).await;
        assert!(scene.world.rows("list").await.is_empty());
    }
}
