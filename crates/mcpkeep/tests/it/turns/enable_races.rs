//! Enabling again, twice at once, and against a disable.

use mcpkeep::ElicitationAnswer::{Accept, Cancel, Decline};
use mcpkeep::NoticeKind;
use mcpkeep_testkit::Reply;

use super::stage::*;

#[tokio::test(start_paused = true)]
async fn no_dead_ends_enabling_again_is_a_real_attempt_with_no_second_signal() {
    let stage = Stage::new().await;
    let model = stage.model();
    stage.sign_in(&link_in(&enable(&model, "docs").await)).await;
    let fingerprint = model.fingerprint().await.unwrap();
    stage.issuer.revoke_grants();
    echo(&stage, "docs").await.unwrap_err();
    stage.let_pass(LINK_LIFE).await;
    stage.docs.clear_requests();

    let link = link_in(&enable(&model, "docs").await);

    assert!(!stage.docs.requests().is_empty());
    assert_eq!(model.fingerprint().await.unwrap(), fingerprint);
    stage.sign_in(&link).await;
    assert_outcome(&enable(&model, "docs").await, "connected", &[]);
    assert_eq!(model.fingerprint().await.unwrap(), fingerprint);
    let kinds = told(&stage).await;
    assert_eq!(
        kinds
            .iter()
            .filter(|kind| **kind == NoticeKind::Attached)
            .count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn two_enables_at_once_share_one_attempt() {
    let stage = Stage::new().await;
    let model = stage.model();

    let (first, second) = tokio::join!(enable(&model, "notes"), enable(&model, "notes"));

    assert_outcome(&first, "connected", &[]);
    assert_outcome(&second, "connected", &[]);
    assert_eq!(stage.notes.rpcs("initialize").len(), 1);
    assert_eq!(told(&stage).await, [NoticeKind::Attached]);
}

#[tokio::test(start_paused = true)]
async fn two_enables_at_once_share_one_link_even_in_two_processes() {
    let stage = Stage::new().await;
    let other = stage.world.open().await;
    let (ours, theirs) = (stage.model(), other.toolset().with_catalog(stage.catalog()));

    let (first, second) = tokio::join!(enable(&ours, "docs"), enable(&theirs, "docs"));

    assert_eq!(link_in(&first), link_in(&second));
    assert_eq!(stage.issuer.counters().registrations, 1);
}

#[tokio::test(start_paused = true)]
async fn two_enables_whose_attempt_fails_both_give_its_cause() {
    let stage = Stage::new().await;
    let model = stage.model();
    stage.notes.intercept(|_| true).reply(Reply::status(503));

    let (first, second) = tokio::join!(enable(&model, "notes"), enable(&model, "notes"));

    assert_outcome(&first, "failed", &["503"]);
    assert_eq!(second.text(), first.text());
    assert!(servers(&stage).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn two_enables_both_report_a_decline_of_either() {
    let (stage, mut person) = Stage::with_person().await;
    let model = stage.model();

    let (first, second, ()) = tokio::join!(enable(&model, "docs"), enable(&model, "docs"), async {
        let (one, other) = (person.asked().await.1, person.asked().await.1);
        one(Decline);
        idle().await;
        other(Accept(None));
    });

    assert_outcome(&first, "declined", &[]);
    assert_outcome(&second, "declined", &[]);
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_the_models_disable_during_a_connect_wins() {
    let stage = Stage::new().await;
    let model = stage.model();
    let listing = stage.notes.intercept_rpc("tools/list").hold_reply();

    let (result, ()) = tokio::join!(enable(&model, "notes"), async {
        listing.wait_for_hits(1).await;
        assert!(!run(&model, "mcp_disable_server", "notes").await.is_error());
        listing.release();
    });

    assert_refused(&result, &["disabled while it was connecting"]);
    idle().await;
    assert!(servers(&stage).await.is_empty() && tools(&stage).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_owners_disable_during_a_connect_wins_from_another_process() {
    let stage = Stage::new().await;
    let (model, owner) = (stage.model(), stage.world.open().await);
    let listing = stage.notes.intercept_rpc("tools/list").hold_reply();

    let (result, ()) = tokio::join!(enable(&model, "notes"), async {
        listing.wait_for_hits(1).await;
        owner.disable("notes").await.unwrap();
        listing.release();
    });

    assert_refused(&result, &["the owner has disabled notes"]);
    idle().await;
    assert_eq!(
        stage.status("notes").await.unwrap().state.as_str(),
        "disabled"
    );
    assert!(tools(&stage).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_owners_disable_during_the_question_wins_whatever_the_answer() {
    for answer in [Accept(None), Decline, Cancel] {
        let (stage, mut person) = Stage::with_person().await;
        let model = stage.model();

        let (result, ()) = tokio::join!(enable(&model, "docs"), async {
            let (_, reply) = person.asked().await;
            stage.disable("docs").await.unwrap();
            reply(answer);
        });

        assert_refused(&result, &["the owner has disabled docs"]);
        assert_eq!(
            stage.status("docs").await.unwrap().state.as_str(),
            "disabled"
        );
    }
}
