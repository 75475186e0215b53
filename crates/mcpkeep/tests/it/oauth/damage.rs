//! A damaged row is reported as that, affects one server, and can be got past.

use mcpkeep::Code;

use super::scene::*;
use crate::world::{Process, TIMEOUT};

/// A new process, after this kind of row was damaged for one of two servers.
async fn damaged(kind: &str) -> (Scene, Process) {
    let scene = Scene::new().await;
    let first = scene.signed_in().await;
    let row = scene.world.rows(kind).await.remove(0);
    let link = link_of(&first.add("whole", scene.spec.clone()).await.unwrap());
    scene.sign_in(&first, link.url()).await;
    first.kill();
    scene.world.damage(row).await;

    let process = scene.world.open().await;
    let statuses = process.check_all(TIMEOUT).await.unwrap();
    assert_says(
        &assert_state(&statuses[0], "failed", Code::UnreadableRecord),
        kind,
    );
    assert!(statuses[1].state.is_ready(), "{statuses:?}");
    assert_eq!(
        echo(&process).await.unwrap_err().code(),
        Code::UnreadableRecord
    );
    (scene, process)
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_since_login_gets_past_a_damaged_account_or_grant() {
    for kind in ["account", "grant"] {
        let (scene, process) = damaged(kind).await;
        assert_says(&echo(&process).await.unwrap_err(), "<SignIn docs>");
        scene.sign_in(&process, login(&process).await.url()).await;
        assert!(scene.issuer.grants()[1].alive);
    }
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_since_a_token_gets_past_a_damaged_account_or_grant() {
    for kind in ["account", "grant"] {
        let (scene, process) = damaged(kind).await;
        let token = scene.issuer.grant("anyone", &[]).access_token;
        assert!(
            process
                .set_token(NAME, token)
                .await
                .unwrap()
                .state
                .is_ready()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_whichever_row_is_damaged() {
    for kind in ["server", "account", "grant"] {
        let (scene, process) = damaged(kind).await;
        assert_eq!(process.remove(NAME).await.unwrap().cleanup_pending, None);
        for kind in ["server", "account", "grant"] {
            assert_eq!(scene.world.rows(kind).await.len(), 1);
        }
        link_of(&scene.add(&process).await);
    }
}
