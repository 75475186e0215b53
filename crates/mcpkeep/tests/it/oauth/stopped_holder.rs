//! A process that dies or stands still while it holds the lease.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use mcpkeep::Code;
use mcpkeep_testkit::{Intercept, MemoryNetwork, Request, StoreCall, eventually};
use tokio::time::sleep;

use super::scene::*;
use crate::world::Process;

const LEASE: Duration = Duration::from_secs(2);

/// From now on the process cannot keep a lease.
fn stop_renewals(process: &Process) -> Intercept {
    process
        .store
        .intercept(|call| matches!(call, StoreCall::Renew(_)))
        .hold()
}

/// While `stop` holds the first process, another refreshes. Then both go on with that token.
async fn overtake(scene: &Scene, holder: &Process, stop: Intercept) {
    let other = scene.world.open().await;
    let (resumed, ()) = tokio::join!(echo(holder), async {
        stop.wait_for_hits(1).await;
        stop_renewals(holder);
        echo(&other).await.unwrap();
        stop.release();
        sleep(Duration::from_millis(100)).await;
        holder.store.heal();
    });
    resumed.unwrap();
    assert_eq!(scene.issuer.requests_where(Request::is_refresh).len(), 1);
    scene.expire_token();
    echo(&other).await.unwrap();
    assert_eq!(scene.issuer.counters().reuses, 0);
}

async fn expired_scene() -> Scene {
    let scene = Scene::new().await;
    scene.signed_in().await.kill();
    scene.expire_token();
    scene
}

#[tokio::test(start_paused = true)]
async fn one_refresh_when_the_holder_stops_at_any_store_call_before_it_sends() {
    for step in ["acquire", "before mark", "after mark", "confirm"] {
        let scene = expired_scene().await;
        let holder = scene.world.open_with(|b| b.lease_ttl(LEASE)).await;
        let at = holder.store.intercept(move |call| match step {
            "acquire" => matches!(call, StoreCall::Acquire(_)),
            "confirm" => matches!(call, StoreCall::Renew(_)),
            _ => call.writes("grant"),
        });
        let stop = if step == "before mark" {
            at.once().hold()
        } else {
            at.once().hold_after()
        };
        overtake(&scene, &holder, stop).await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_refresh_when_the_holder_stops_while_it_dials() {
    let scene = expired_scene().await;
    let own = MemoryNetwork::new();
    own.mount(&scene.server);
    let stop = own.hold(own.mount(&scene.issuer));
    let holder = scene
        .world
        .open_with(|b| b.lease_ttl(LEASE).network(own))
        .await;
    overtake(&scene, &holder, stop).await;
}

#[tokio::test(start_paused = true)]
async fn one_refresh_when_the_holder_is_killed_before_it_sends() {
    let scene = expired_scene().await;
    let holder = scene.world.open().await;
    let stop = holder
        .store
        .intercept(|call| call.writes("grant"))
        .hold_after();
    tokio::select! {
        _ = echo(&holder) => panic!("it was held"),
        () = stop.wait_for_hits(1) => {}
    }
    holder.kill();
    echo(&*scene.world.open().await).await.unwrap();
    assert_eq!(scene.issuer.requests_where(Request::is_refresh).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn one_refresh_whose_reply_comes_late_does_not_overwrite_a_new_sign_in() {
    let scene = expired_scene().await;
    let holder = scene.world.open_with(|b| b.lease_ttl(LEASE)).await;
    let other = scene.world.open().await;
    let late = scene.issuer.intercept(Request::is_refresh).hold_reply();
    let _ = tokio::join!(echo(&holder), async {
        late.wait_for_hits(1).await;
        stop_renewals(&holder);
        other
            .set_token(NAME, scene.issuer.grant("new", &[]).access_token)
            .await
            .unwrap();
        late.release();
    });
    sleep(LEASE).await;
    let (stored, grants) = (scene.world.unsealed().await, scene.issuer.grants());
    assert!(!stored.contains(&grants[0].access_token));
    assert!(stored.contains(&grants[1].access_token));
}

#[tokio::test(start_paused = true)]
async fn live_links_a_code_is_not_sent_again_by_a_holder_that_stopped_just_before_sending() {
    let scene = Scene::new().await;
    let holder = scene.world.open_with(|b| b.lease_ttl(LEASE)).await;
    let link = link_of(&scene.add(&holder).await);
    let confirming = holder
        .store
        .intercept(|call| matches!(call, StoreCall::Renew(_)));
    let stop = confirming.once().hold_after();
    let (_, other) = tokio::join!(scene.complete(&holder, link.url()), async {
        stop.wait_for_hits(1).await;
        stop_renewals(&holder);
        let other = scene.world.open().await;
        let is_signed_in = || async { other.status(NAME).await.unwrap().signed_in.then_some(()) };
        eventually("another process to finish the sign-in", is_signed_in).await;
        stop.release();
        sleep(Duration::from_millis(100)).await;
        holder.store.heal();
        other
    });
    assert_eq!(scene.issuer.requests_where(Request::is_exchange).len(), 1);
    echo(&other).await.unwrap();
}

/// The holder's exchange is answered only after it has lost its lease and `meanwhile` is done.
async fn late_exchange(scene: &Scene, meanwhile: impl AsyncFn(&Process)) {
    let holder = scene.world.open_with(|b| b.lease_ttl(LEASE)).await;
    let link = link_of(&scene.add(&holder).await);
    let late = scene
        .issuer
        .intercept(Request::is_exchange)
        .once()
        .hold_reply();
    let (outcome, ()) = tokio::join!(scene.complete(&holder, link.url()), async {
        late.wait_for_hits(1).await;
        stop_renewals(&holder);
        meanwhile(&scene.world.open().await).await;
        holder.store.heal();
        late.release();
    });
    outcome.unwrap_err();
    sleep(LEASE).await;
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_when_a_stopped_process_finishes_its_exchange() {
    let scene = Scene::new().await;
    late_exchange(&scene, async |other| {
        drop(other.remove(NAME).await.unwrap())
    })
    .await;
    assert_eq!(scene.world.unsealed().await, "");
    assert!(!scene.issuer.grants()[0].alive);
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_when_a_process_stops_as_it_saves_a_new_grant() {
    // Once it goes on, its store fails at one call after another, and in the last runs at none.
    for failing in 0..16 {
        let scene = Scene::new().await;
        let (holder, link) = scene.pending().await;
        let saving = holder.store.intercept(|call| call.writes("grant"));
        let stop = saving.once().hold();
        let (outcome, ()) = tokio::join!(scene.complete(&holder, link.url()), async {
            stop.wait_for_hits(1).await;
            stop_renewals(&holder);
            scene.world.open().await.remove(NAME).await.unwrap();
            sleep(Duration::from_secs(5)).await;
            holder.store.heal();
            let calls = AtomicUsize::new(0);
            let is_failing = move |_: &StoreCall| calls.fetch_add(1, Relaxed) == failing;
            holder.store.intercept(is_failing).fail();
        });
        outcome.unwrap_err();
        sleep(LEASE).await;
        assert_eq!(scene.world.unsealed().await, "", "call {failing}");
        assert!(!scene.issuer.grants()[0].alive, "call {failing}");
    }
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_when_a_stopped_process_finds_its_grant_void_and_the_issuer_down() {
    let scene = Scene::new().await;
    let (holder, link) = scene.pending().await;
    let saving = holder.store.intercept(|call| call.writes("grant"));
    let stop = saving.once().hold_after();
    let (outcome, _other) = tokio::join!(scene.complete(&holder, link.url()), async {
        stop.wait_for_hits(1).await;
        stop_renewals(&holder);
        scene.issuer.stop().await;
        let other = scene.world.open().await;
        other.remove(NAME).await.unwrap();
        sleep(Duration::from_secs(5)).await;
        holder.store.heal();
        other
    });
    assert_eq!(outcome.unwrap_err().code(), Code::SignInCancelled);
    scene.issuer.start().await;
    let is_purged = || async { scene.world.unsealed().await.is_empty().then_some(()) };
    eventually("the grant to be deleted", is_purged).await;
    assert!(!scene.issuer.grants()[0].alive);
}

#[tokio::test(start_paused = true)]
async fn a_late_exchange_does_not_overwrite_the_sign_in_that_followed_a_logout() {
    let scene = Scene::new().await;
    late_exchange(&scene, async |other| {
        other.logout(NAME).await.unwrap();
        scene.sign_in(other, login(other).await.url()).await;
    })
    .await;
    echo(&*scene.world.open().await).await.unwrap();
    assert!(
        scene
            .world
            .unsealed()
            .await
            .contains(&scene.issuer.grants()[1].access_token)
    );
}

#[tokio::test(start_paused = true)]
async fn one_refresh_a_save_that_is_tried_again_does_not_overwrite_a_later_sign_in() {
    let scene = Scene::new().await;
    let (holder, link) = scene.pending().await;
    let saving = holder.store.intercept(|call| call.writes("grant"));
    let unacknowledged = saving.once().fail_after();
    let (outcome, other) = tokio::join!(scene.complete(&holder, link.url()), async {
        unacknowledged.wait_for_hits(1).await;
        holder.store.intercept(|_| true).fail();
        let other = scene.world.open().await;
        let is_signed_in = || async { other.status(NAME).await.unwrap().signed_in.then_some(()) };
        eventually("another process to finish the sign-in", is_signed_in).await;
        scene.expire_token();
        echo(&other).await.unwrap();
        let later = scene.issuer.grant("later", &[]).access_token;
        other.set_token(NAME, later).await.unwrap();
        holder.store.heal();
        other
    });
    outcome.unwrap();
    let stored = scene.world.unsealed().await;
    assert!(stored.contains(&scene.issuer.grants()[1].access_token));
    sleep(LEASE).await;
    echo(&other).await.unwrap();
    assert_eq!(scene.issuer.counters().refreshes, 1);
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_when_a_stopped_clean_up_goes_on_after_a_new_sign_in() {
    for step in [StoreCall::reads, StoreCall::writes] {
        let scene = Scene::new().await;
        scene.signed_in().await.kill();
        let holder = scene.world.open_with(|b| b.lease_ttl(LEASE)).await;
        let at = holder.store.intercept(move |call| step(call, "grant"));
        let stop = at.once().hold();
        let (removed, ()) = tokio::join!(holder.remove(NAME), async {
            stop.wait_for_hits(1).await;
            stop_renewals(&holder);
            let _other = scene.world.open().await;
            eventually("another process to finish the removal", || async {
                scene.world.rows("account").await.is_empty().then_some(())
            })
            .await;
            scene.signed_in().await;
            holder.store.heal();
        });
        removed.unwrap();
        sleep(LEASE).await;
        echo(&*scene.world.open().await).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_grant_saved_just_before_a_crash_counts_after_its_link_has_expired() {
    let scene = Scene::new().await;
    let (holder, link) = scene.pending().await;
    let saves = holder.store.intercept(|call| call.writes("grant"));
    let stop = saves.hold_after();
    tokio::select! {
        _ = scene.complete(&holder, link.url()) => panic!("it was held"),
        () = stop.wait_for_hits(1) => {}
    }
    holder.kill();
    scene.world.clock.advance(LINK_LIFE * 2);
    let other = scene.world.open().await;
    sleep(Duration::from_secs(5)).await;
    assert!(other.status(NAME).await.unwrap().signed_in);
    echo(&other).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_removal_seen_ahead_of_the_feed_is_not_taken_for_damage() {
    let scene = Scene::new().await;
    let (behind, loading) = (scene.signed_in().await, scene.world.open().await);
    let polls = behind
        .store
        .intercept(|call| matches!(call, StoreCall::Changes));
    polls.hold().wait_for_hits(1).await;
    let is_account =
        |call: &StoreCall| matches!(call, StoreCall::Get(key) if key.kind == "account");
    let stop = loading.store.intercept(is_account).once().hold();
    let (loaded, ()) = tokio::join!(loading.statuses(), async {
        stop.wait_for_hits(1).await;
        scene.world.open().await.remove(NAME).await.unwrap();
        stop.release();
    });
    assert_eq!(loaded.unwrap(), []);
    assert_eq!(echo(&behind).await.unwrap_err().code(), Code::UnknownServer);
    assert_eq!(behind.statuses().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_when_a_stopped_process_learns_late_that_an_old_grant_has_ended() {
    let scene = expired_scene().await;
    scene.issuer.revoke_grants();
    let holder = scene.world.open_with(|b| b.lease_ttl(LEASE)).await;
    let other = scene.world.open().await;
    let refusal = scene.issuer.intercept(Request::is_refresh).hold_reply();
    let _ = tokio::join!(echo(&holder), async {
        refusal.wait_for_hits(1).await;
        let saves = holder.store.intercept(|call| call.writes("grant"));
        let closed_attempt = saves.once().hold_after();
        refusal.release();
        closed_attempt.wait_for_hits(1).await;
        let reads = holder.store.intercept(|call| call.reads("grant"));
        let last_look = reads.once().hold_after();
        closed_attempt.release();
        last_look.wait_for_hits(1).await;

        stop_renewals(&holder);
        let token = scene.issuer.grant("new", &[]).access_token;
        other.set_token(NAME, token).await.unwrap();
        sleep(LEASE).await;
        holder.store.heal();
    });
    sleep(LEASE).await;
    echo(&*scene.world.open().await).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_when_a_grant_that_came_after_the_removal_is_left_behind() {
    let scene = Scene::new().await;
    let (holder, link) = scene.pending().await;
    let saves = holder.store.intercept(|call| call.writes("grant"));
    let save = saves.once().hold();
    let dying = async {
        save.wait_for_hits(1).await;
        stop_renewals(&holder);
        scene.world.open().await.remove(NAME).await.unwrap();
        sleep(Duration::from_secs(5)).await;
        let _stopped = holder.store.intercept(StoreCall::is_read).hold();
        save.release();
        eventually("the late grant to be saved", || async {
            scene.world.rows("grant").await.pop()
        })
        .await;
    };
    tokio::select! {
        _ = scene.complete(&holder, link.url()) => panic!("it was held"),
        () = dying => {}
    }
    holder.kill();
    let added_again = scene.add(&scene.world.open().await).await;
    assert_state(&added_again, "needs_auth", Code::SignInRequired);
}
