//! A server's history, as several processes leave it.

use std::time::Duration;

use mcpkeep::{Agent, EventKind};
use mcpkeep_testkit::Reply;
use serde_json::json;

use super::stage::*;
use crate::world::{World, spec};

const TWO_MINUTES: Duration = Duration::from_secs(120);

async fn states(agent: &Agent) -> Vec<String> {
    each(
        &json!(agent.history("notes").await.unwrap().periods),
        "state",
    )
}

async fn failures(agent: &Agent) -> Vec<String> {
    let events = agent.history("notes").await.unwrap().events;
    let errors = events.into_iter().filter_map(|event| event.error);
    errors.map(|error| error.message().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn routine_use_pushes_no_outage_out() {
    let world = World::in_memory();
    let server = world.server("notes", echoing()).await;
    let outage = server.intercept(|_| true).reply(Reply::status(503));
    let first = world.open().await;
    first.add("notes", spec(&server)).await.unwrap();
    first.manager.shutdown().await;
    outage.release();

    for lasts in [Duration::ZERO, TWO_MINUTES] {
        for _ in 0..105 {
            let command = world.open().await;
            echo(&command, "notes").await.unwrap();
            world.clock.advance(lasts);
            command.manager.shutdown().await;
        }
        let reader = world.open().await;
        assert_eq!(
            states(&reader).await[..4],
            ["retrying", "idle", "ready", "idle"]
        );
        let events = reader.history("notes").await.unwrap().events;
        let kinds = Vec::from_iter(events.iter().map(|event| event.kind));
        assert_eq!(
            kinds,
            [EventKind::Added, EventKind::State, EventKind::State]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_counts_as_connected_only_while_a_process_is_known_to_have_run() {
    let world = World::in_memory();
    let server = world.server("notes", echoing()).await;
    let orderly = world.open().await;
    orderly.add("notes", spec(&server)).await.unwrap();
    world.clock.advance(TWO_MINUTES);
    orderly.manager.shutdown().await;
    world.clock.advance(DAY);
    let killed = world.open().await;
    echo(&killed, "notes").await.unwrap();
    idle().await;
    killed.kill();
    world.clock.advance(DAY);

    let reader = world.open().await;
    echo(&reader, "notes").await.unwrap();

    assert_eq!(states(&reader).await, ["ready", "idle", "ready"]);
    let periods = reader.history("notes").await.unwrap().periods;
    let minutes = |at: usize| {
        periods[at + 1]
            .from
            .duration_since(periods[at].from)
            .as_mins()
    };
    assert_eq!((minutes(0), minutes(1) / 60), (2, 48));
}

#[tokio::test(start_paused = true)]
async fn another_message_is_an_event_but_one_that_changes_at_each_attempt_makes_few() {
    let stage = Stage::new().await;
    let mut seen = Vec::new();
    for status in [503, 500].into_iter().cycle().take(200) {
        let outage = stage.notes.intercept(|_| true).reply(Reply::status(status));
        stage.apply(&["notes"]).await;
        stage.reconnect("notes").await.unwrap();
        tokio::time::sleep(Duration::from_millis(100)).await;
        outage.release();
        seen = failures(&stage).await;
    }

    assert!(
        seen[0].contains("503") && seen[1].contains("500"),
        "{seen:?}"
    );
    assert!(seen.len() < 12, "{seen:?}");
}
