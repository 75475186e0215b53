//! However many find a token due, one request goes out.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use mcpkeep::Code;
use mcpkeep_testkit::{Request, StoreCall, TestIssuer};
use tokio::time::sleep;

use super::scene::*;

async fn many_callers_meet_expiries(scene: Scene, expiries: usize) {
    scene.signed_in().await.manager.shutdown().await;
    let processes = join_all((0..8).map(|_| scene.world.open())).await;
    for expiry in 1..=expiries {
        if expiry % 2 == 0 {
            scene.expire_token();
        } else {
            scene.issuer.expire_access_tokens();
        }
        let callers = processes.iter().cycle().take(100);
        try_join_all(callers.map(|process| echo(process)))
            .await
            .unwrap();
        assert_eq!(
            scene.issuer.requests_where(Request::is_refresh).len(),
            expiry
        );
    }
    assert_eq!(scene.server.run_count("echo"), 100 * expiries);
}

#[tokio::test(start_paused = true)]
async fn one_refresh_serves_a_hundred_callers_in_eight_processes() {
    many_callers_meet_expiries(Scene::new().await, 6).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn one_refresh_serves_a_hundred_callers_on_sqlite_and_real_threads() {
    many_callers_meet_expiries(Scene::on_disk().await, 4).await;
}

#[tokio::test(start_paused = true)]
async fn one_refresh_comes_ahead_of_each_expiry_and_a_short_token_does_not_loop() {
    for life in [Duration::from_secs(10), TOKEN_LIFE] {
        let scene = Scene::with_issuer(TestIssuer::builder().token_lifetime(life)).await;
        let process = scene.signed_in().await;
        for _ in 0..20 {
            sleep(life / 4).await;
            assert!(scene.issuer.accepts(&scene.issuer.grants()[0].access_token));
        }
        let refreshes = scene.issuer.counters().refreshes;
        assert!(
            (5..=6).contains(&refreshes),
            "{refreshes} in five lifetimes"
        );
        echo(&process).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn one_refresh_is_not_cut_short_by_its_caller_or_by_a_shutdown() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    let held = scene.issuer.intercept(Request::is_refresh).hold_reply();
    scene.expire_token();
    tokio::select! {
        _ = echo(&process) => panic!("it was held"),
        () = held.wait_for_hits(1) => {}
    }
    tokio::join!(process.manager.shutdown(), async {
        sleep(Duration::from_secs(8)).await;
        held.release();
    });
    process.kill();

    echo(&*scene.world.open().await).await.unwrap();
    assert_eq!(scene.issuer.requests_where(Request::is_refresh).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn one_refresh_keeps_its_lease_while_the_issuer_is_slow() {
    let scene = Scene::new().await;
    let (first, second) = (scene.signed_in().await, scene.world.open().await);
    let held = scene.issuer.intercept(Request::is_refresh).hold_reply();
    scene.expire_token();
    let (one, two, ()) = tokio::join!(echo(&first), echo(&second), async {
        sleep(Duration::from_secs(25)).await;
        held.release();
    });
    one.and(two).unwrap();
    assert_eq!(scene.issuer.requests_where(Request::is_refresh).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_with_a_good_token_does_not_touch_the_store() {
    let scene = Scene::new().await;
    let process = scene.signed_in().await;
    sleep(Duration::from_millis(5500)).await;
    let touches = || {
        process
            .store
            .count(|call| matches!(call, StoreCall::Get(_)) || call.is_lease())
    };
    let before = touches();
    echo(&process).await.unwrap();
    assert_eq!(touches(), before);
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_costs_only_a_rotating_grant_and_the_status_says_why() {
    for rotates in [false, true] {
        let issuer = TestIssuer::builder();
        let scene = Scene::with_issuer(if rotates {
            issuer
        } else {
            issuer.without_rotation()
        })
        .await;
        let process = scene.signed_in().await;
        scene
            .issuer
            .intercept(Request::is_refresh)
            .once()
            .drop_reply();
        scene.expire_token();
        let outcome = mcpkeep_testkit::eventually("more than a passing fault", || async {
            Some(echo(&process).await).filter(|outcome| {
                !outcome
                    .as_ref()
                    .is_err_and(|error| error.code() == Code::IssuerUnavailable)
            })
        });
        match outcome.await {
            Ok(()) => assert!(!rotates),
            Err(error) => {
                assert!(rotates, "{error:?}");
                assert_says(&error, "cut short");
                scene.sign_in(&process, error.auth_url().unwrap()).await;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn convergence_when_a_new_token_expires_while_a_slow_store_takes_it() {
    let issuer = TestIssuer::builder().token_lifetime(Duration::from_secs(5));
    let scene = Scene::with_issuer(issuer).await;
    let process = scene.signed_in().await;
    // The first write records the attempt, and the second its reply.
    let writes_grant = |call: &StoreCall| call.writes("grant");
    let slow = process.store.intercept(writes_grant).skip(1).once().hold();
    scene.issuer.expire_access_tokens();

    let (called, ()) = tokio::join!(echo(&process), async {
        slow.wait_for_hits(1).await;
        sleep(Duration::from_secs(6)).await;
        slow.release();
    });

    called.unwrap();
    assert_eq!(scene.issuer.counters().refreshes, 2);
}

#[tokio::test(start_paused = true)]
async fn convergence_when_a_new_token_expires_while_a_slow_server_takes_the_call() {
    let issuer = TestIssuer::builder().token_lifetime(Duration::from_secs(5));
    let scene = Scene::with_issuer(issuer).await;
    let process = scene.signed_in().await;
    let repeat = scene.server.intercept(Request::is_call).skip(1);
    let slow = repeat.once().hold();
    scene.issuer.expire_access_tokens();

    let (called, ()) = tokio::join!(echo(&process), async {
        slow.wait_for_hits(1).await;
        sleep(Duration::from_secs(6)).await;
        slow.release();
    });

    called.unwrap();
    assert_eq!(scene.server.requests_where(Request::is_call).len(), 3);
    assert!(process.status(NAME).await.unwrap().state.is_ready());
}
