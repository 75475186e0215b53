//! The operator can have agents deleted that no process has used for a time.

use std::time::Duration;

use mcpkeep_testkit::eventually;
use tokio::time::{Instant, sleep};

use crate::oauth::scene::{NAME, Scene, echo};
use crate::world::{Process, World};

const UNUSED_FOR: Duration = Duration::from_secs(1200);

async fn operator(world: &World) -> Process {
    (world.open_with(|builder| builder.delete_agents_after(UNUSED_FOR))).await
}

async fn has_agent(world: &World) -> bool {
    !world.rows("server").await.is_empty()
}

#[tokio::test(start_paused = true)]
async fn an_unused_agent_is_deleted_no_sooner_than_asked_and_its_grant_is_kept() {
    let scene = Scene::new().await;
    scene.signed_in().await.manager.shutdown().await;
    let (began, operator) = (Instant::now(), operator(&scene.world).await);

    eventually("the agent to be deleted", || async {
        sleep(Duration::from_secs(10)).await;
        (!has_agent(&scene.world).await).then_some(())
    })
    .await;
    assert!(began.elapsed() >= UNUSED_FOR);
    assert!(scene.world.rows("usage").await.is_empty());
    assert!(scene.add(&operator).await.state.is_ready());
}

#[tokio::test(start_paused = true)]
async fn use_by_any_process_keeps_an_agent_however_briefly_that_process_runs() {
    let scene = Scene::new().await;
    let lasting = scene.signed_in().await;
    let _operator = operator(&scene.world).await;
    for _ in 0..4 {
        sleep(UNUSED_FOR / 2).await;
        lasting.status(NAME).await.unwrap();
    }
    lasting.manager.shutdown().await;

    for _ in 0..4 {
        sleep(UNUSED_FOR / 2).await;
        let brief = scene.world.open().await;
        echo(&brief).await.unwrap();
        brief.manager.shutdown().await;
    }
    assert!(has_agent(&scene.world).await);
}

#[tokio::test(start_paused = true)]
async fn a_change_by_a_process_that_then_crashed_counts_as_use() {
    let scene = Scene::new().await;
    scene.signed_in().await.manager.shutdown().await;
    let _operator = operator(&scene.world).await;
    sleep(UNUSED_FOR).await;

    let crashing = scene.world.open().await;
    crashing.disable(NAME).await.unwrap();
    crashing.kill();
    sleep(UNUSED_FOR).await;
    assert!(has_agent(&scene.world).await);
}

#[tokio::test(start_paused = true)]
async fn use_is_not_recorded_unless_somebody_deletes_agents() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    sleep(UNUSED_FOR).await;
    process.manager.shutdown().await;
    assert!(scene.world.rows("usage").await.is_empty());
}
