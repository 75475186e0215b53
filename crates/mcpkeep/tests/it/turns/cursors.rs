//! A reader of events or notices misses nothing, or is told.

use std::sync::Arc;

use futures_util::StreamExt;
use mcpkeep::{Code, Result, Update};
use mcpkeep_testkit::MemoryStore;

use super::stage::*;
use crate::world::World;

async fn restorable() -> (Stage, Arc<MemoryStore>) {
    let mut world = World::in_memory();
    let store = MemoryStore::new(world.clock.clone());
    world.store = store.clone();
    (Stage::of(world, |builder| builder).await, store)
}

/// The ids of the last event and the last notice.
async fn cursors(stage: &Stage) -> [u64; 2] {
    idle().await;
    let event = stage.events(0).await.unwrap().pop().unwrap();
    [event.id, stage.notices(0).await.unwrap().pop().unwrap().id]
}

/// How many entries each feed has after these ids: the agent's, the tenant's and all tenants'
/// events, and the notices.
async fn read_on(stage: &Stage, [event, notice]: [u64; 2]) -> [Result<usize, Code>; 4] {
    let counts = [
        stage.events(event).await.map(|page| page.len()),
        stage.tenant.events(event).await.map(|page| page.len()),
        stage.manager.events(event).await.map(|page| page.len()),
        stage.notices(notice).await.map(|page| page.len()),
    ];
    counts.map(|count| count.map_err(|error| error.code()))
}

#[tokio::test(start_paused = true)]
async fn an_id_from_after_the_backup_is_refused_even_once_the_store_has_got_that_far_again() {
    let (stage, store) = restorable().await;
    stage.apply(&["a"]).await;
    let (before_backup, restore) = (cursors(&stage).await, store.back_up());
    stage.apply(&["a", "b"]).await;
    let after_backup = cursors(&stage).await;

    restore();
    idle().await;

    assert_eq!(
        read_on(&stage, after_backup).await,
        [Err(Code::CursorLost); 4]
    );
    stage.apply(&["a", "c"]).await;
    stage.apply(&["a", "c", "d"]).await;
    assert_eq!(
        read_on(&stage, after_backup).await,
        [Err(Code::CursorLost); 4]
    );
    assert_eq!(read_on(&stage, before_backup).await[3], Ok(2));
}

#[tokio::test(start_paused = true)]
async fn a_watch_is_told_of_a_restore_and_then_goes_on() {
    let (stage, store) = restorable().await;
    let restore = store.back_up();
    stage.apply(&["a"]).await;
    idle().await;
    let mut watch = stage.watch().await.unwrap();
    watch.next().await.unwrap().unwrap();

    restore();

    let error = loop {
        if let Err(error) = watch.next().await.unwrap() {
            break error;
        }
    };
    assert_eq!(error.code(), Code::CursorLost);
    idle().await;
    stage.apply(&["b"]).await;
    let event = loop {
        if let Update::Event(event) = watch.next().await.unwrap().unwrap() {
            break event;
        }
    };
    assert_eq!(event.server, "b");
}

#[tokio::test(start_paused = true)]
async fn an_old_id_is_refused_only_if_something_after_it_was_pruned() {
    let stage = Stage::new().await;
    stage.apply(&["a"]).await;
    let fell_behind = cursors(&stage).await;
    stage.apply(&[]).await;
    let read_everything = cursors(&stage).await;

    stage.let_pass(31 * DAY).await;

    assert_eq!(
        read_on(&stage, fell_behind).await,
        [Err(Code::CursorLost); 4]
    );
    assert_eq!(read_on(&stage, read_everything).await, [Ok(0); 4]);
    assert_eq!(read_on(&stage, [0, 0]).await, [Ok(0); 4]);
    stage.apply(&["b"]).await;
    assert_eq!(read_on(&stage, read_everything).await[3], Ok(1));
}

#[tokio::test(start_paused = true)]
async fn a_reader_of_all_tenants_goes_on_from_a_removed_tenants_event() {
    let stage = Stage::new().await;
    stage.apply(&["a"]).await;
    let [last_event, _] = cursors(&stage).await;

    stage
        .manager
        .remove_tenant(stage.tenant.name())
        .await
        .unwrap();

    let events = stage.manager.events(last_event).await.unwrap();
    let kinds = Vec::from_iter(events.iter().map(|event| event.kind));
    assert_eq!(kinds, [mcpkeep::EventKind::TenantRemoved]);
}
