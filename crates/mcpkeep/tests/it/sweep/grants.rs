//! The operations that spend something at the issuer: a sign-in and a refresh.

use mcpkeep::{Code, EventKind, Result};

use super::case::{Operation, Outcome, retire, settled};
use crate::oauth::scene::{NAME, Scene, assert_says, assert_state, echo, login};
use crate::world::Process;

pub struct SignIn {
    callback: String,
}

impl Operation for SignIn {
    const HAS_WINDOW: bool = true;

    async fn prepare(scene: &Scene) -> Self {
        let (process, link) = scene.pending().await;
        retire(process).await;
        let callback = scene.approve(link.url()).await;
        Self { callback }
    }

    async fn run(&self, _: &Scene, process: &Process) -> Result<()> {
        let completed = process.tenant.complete_sign_in(&self.callback).await;
        completed.map(drop)
    }

    async fn check(&self, scene: &Scene, process: &Process, outcome: &Outcome) {
        let status = settled(process, NAME).await;
        if outcome.died_in_window {
            assert!(!outcome.is_acknowledged);
            assert_state(&status, "needs_auth", Code::SignInFailed);
            return assert_can_sign_in_again(scene, process).await;
        }
        if !status.state.is_ready() {
            // The code never reached the store, so the browser brings it again.
            assert!(!outcome.is_acknowledged, "{status:?}");
            self.run(scene, process).await.unwrap();
        }
        assert_grant_is_whole(scene, process).await;
        assert_eq!(count_events(process, EventKind::SignInFinished).await, 1);
        let replayed = self.run(scene, process).await.unwrap_err();
        assert_eq!(replayed.code(), Code::InvalidCallback);
    }
}

pub struct Refresh;

impl Operation for Refresh {
    const HAS_WINDOW: bool = true;

    async fn prepare(scene: &Scene) -> Self {
        retire(scene.signed_in().await).await;
        scene.expire_token();
        Self
    }

    async fn run(&self, _: &Scene, process: &Process) -> Result<()> {
        echo(process).await
    }

    async fn check(&self, scene: &Scene, process: &Process, outcome: &Outcome) {
        let calls = scene.server.run_count("echo");
        assert!((usize::from(outcome.is_acknowledged)..=1).contains(&calls));
        let status = settled(process, NAME).await;
        if outcome.died_in_window {
            let error = assert_state(&status, "needs_auth", Code::GrantRevoked);
            assert_says(&error, "an earlier refresh was cut short");
            return assert_can_sign_in_again(scene, process).await;
        }
        assert!(status.state.is_ready(), "{status:?}");
        assert_eq!(scene.issuer.counters().refreshes, 1);
        assert_grant_is_whole(scene, process).await;
    }
}

/// The one sign-in still calls and refreshes, and nothing was presented twice.
pub async fn assert_grant_is_whole(scene: &Scene, process: &Process) {
    echo(process).await.unwrap();
    let before = scene.issuer.counters().refreshes;
    scene.expire_token();
    echo(process).await.unwrap();
    let counters = scene.issuer.counters();
    assert_eq!(
        (counters.exchanges, counters.refreshes, counters.reuses),
        (1, before + 1, 0)
    );
}

async fn assert_can_sign_in_again(scene: &Scene, process: &Process) {
    scene.sign_in(process, login(process).await.url()).await;
    echo(process).await.unwrap();
}

pub async fn count_events(process: &Process, kind: EventKind) -> usize {
    let events = process.events(0).await.unwrap();
    events.iter().filter(|event| event.kind == kind).count()
}
