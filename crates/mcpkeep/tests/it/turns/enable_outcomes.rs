//! Each outcome of `mcp_enable_server`: what becomes of the entry, and what the model is told.

use std::time::Duration;

use mcpkeep::ElicitationAnswer::{Accept, Cancel, Decline};
use mcpkeep::{EventKind, NoticeKind, Source};
use mcpkeep_testkit::{Reply, Request, StoreCall};
use serde_json::json;

use super::stage::*;
use crate::world::spec;

#[tokio::test(start_paused = true)]
async fn connected_the_entry_stays_and_the_model_gets_the_prefix_and_goes_on_in_the_same_turn() {
    let stage = Stage::new().await;
    let model = stage.model();

    let result = enable(&model, "notes").await;

    assert_outcome(&result, "connected", &["`notes_`", "Carry on"]);
    assert!(offered(&model).await.contains(&"notes_echo".to_owned()));
    assert_eq!(
        model.call("notes_echo", json!({"text": "hi"})).await.text(),
        "hi"
    );
    assert_eq!(stage.status("notes").await.unwrap().source, Source::Catalog);
}

#[tokio::test(start_paused = true)]
async fn already_connected_it_says_the_same_and_does_nothing() {
    let stage = Stage::new().await;
    let first = enable(&stage.model(), "notes").await;
    idle().await;
    let activity = || {
        (
            stage.store.count(StoreCall::is_commit),
            stage.notes.requests().len(),
        )
    };
    let before = activity();

    let again = enable(&stage.model(), "notes").await;

    assert_eq!((again.text(), activity()), (first.text(), before));
}

#[tokio::test(start_paused = true)]
async fn sign_in_needed_the_entry_stays_and_the_model_gets_the_link_and_enables_again() {
    let stage = Stage::new().await;

    let result = enable(&stage.model(), "docs").await;

    assert_outcome(&result, "sign_in_needed", &["call mcp_enable_server again"]);
    assert!(!result.is_error());
    stage.sign_in(&link_in(&result)).await;
    assert_outcome(
        &enable(&stage.model(), "docs").await,
        "connected",
        &["`docs_`"],
    );
    echo(&stage, "docs").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn with_a_handler_it_asks_the_user_and_waits_for_the_sign_in() {
    let (stage, mut person) = Stage::with_person().await;
    let model = stage.model();

    let (result, ()) = tokio::join!(enable(&model, "docs"), async {
        let link = person.answers(Accept(None)).await;
        tokio::time::sleep(Duration::from_secs(20)).await;
        stage.sign_in(&link).await;
    });

    assert_outcome(&result, "connected", &["Carry on"]);
    echo(&stage, "docs").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_sign_in_is_bounded_and_ends_with_the_same_link() {
    let (stage, mut person) = Stage::with_person().await;
    let model = stage.model();

    let (result, link) = tokio::join!(enable(&model, "docs"), person.answers(Accept(None)));

    assert_outcome(
        &result,
        "sign_in_needed",
        &[&link, "call mcp_enable_server again"],
    );
    stage.sign_in(&link).await;
}

#[tokio::test(start_paused = true)]
async fn live_links_a_link_that_expires_during_the_wait_is_not_passed_on() {
    let (stage, mut person) = Stage::with_person().await;
    let model = stage.model().with_sign_in_wait(2 * LINK_LIFE);

    let (result, link) = tokio::join!(enable(&model, "docs"), person.answers(Accept(None)));

    assert_outcome(
        &result,
        "sign_in_needed",
        &["no live link", "call mcp_enable_server again"],
    );
    assert!(!result.json().as_str().contains(&link));
    assert_eq!(servers(&stage).await, ["docs"]);
}

#[tokio::test(start_paused = true)]
async fn cancelled_the_entry_stays_and_prompts_nobody_until_the_model_enables_again() {
    let (stage, mut person) = Stage::with_person().await;
    let model = stage.model();

    let (result, first) = tokio::join!(enable(&model, "docs"), person.answers(Cancel));

    assert_outcome(
        &result,
        "cancelled",
        &["mcp_enable_server again when they are ready"],
    );
    stage.apply(&[]).await;
    stage.start_another_process().await;
    stage.let_pass(LINK_LIFE).await;
    let status = stage.wait_for_state("docs", "needs_auth").await;
    assert!(status.state.link().is_none() && !person.is_being_asked());
    assert_eq!(events_of(&stage, EventKind::SignInStarted).await.len(), 1);

    let (result, ()) = tokio::join!(enable(&model, "docs"), async {
        let second = person.answers(Accept(None)).await;
        assert_ne!(second, first);
        stage.sign_in(&second).await;
    });
    assert_outcome(&result, "connected", &[]);
}

#[tokio::test(start_paused = true)]
async fn declined_the_entry_is_dropped_and_the_model_is_to_ask_before_retrying() {
    for at_the_provider in [false, true] {
        let (stage, mut person) = Stage::with_person().await;
        let model = stage.model();

        let (result, ()) = tokio::join!(enable(&model, "docs"), async {
            match at_the_provider {
                true => stage.refuse(&person.answers(Accept(None)).await).await,
                false => drop(person.answers(Decline).await),
            }
        });

        assert_outcome(
            &result,
            "declined",
            &["Nothing is connected", "Ask them before"],
        );
        assert!(servers(&stage).await.is_empty());
        let (_, link) = tokio::join!(enable(&model, "docs"), person.answers(Accept(None)));
        stage.sign_in(&link).await;
    }
}

#[tokio::test(start_paused = true)]
async fn declined_an_owners_server_stays_and_no_notice_goes_on_offering_its_link() {
    let (stage, mut person) = Stage::with_person().await;
    stage.add("docs", spec(&stage.docs)).await.unwrap();
    let model = stage.model();

    let (result, _) = tokio::join!(enable(&model, "docs"), person.answers(Decline));

    assert_outcome(&result, "declined", &[]);
    assert_eq!(servers(&stage).await, ["docs"]);
    assert_eq!(
        notice(&stage, NoticeKind::SignInNeeded).await.auth_url,
        None
    );
}

#[tokio::test(start_paused = true)]
async fn whatever_the_answer_a_user_who_has_signed_in_is_connected() {
    for answer in [Cancel, Decline] {
        let (stage, mut person) = Stage::with_person().await;
        let model = stage.model();

        let (result, ()) = tokio::join!(enable(&model, "docs"), async {
            let (link, reply) = person.asked().await;
            stage.sign_in(&link).await;
            reply(answer);
        });

        assert_outcome(&result, "connected", &[]);
    }
}

#[tokio::test(start_paused = true)]
async fn failed_the_entry_is_dropped_and_the_model_gets_the_cause() {
    for (status, code) in [(503, "server_error"), (403, "forbidden")] {
        let stage = Stage::new().await;
        let fault = stage.notes.intercept(|_| true).reply(Reply::status(status));

        let result = enable(&stage.model(), "notes").await;

        assert_outcome(
            &result,
            "failed",
            &["is not enabled", code, &status.to_string()],
        );
        assert!(result.is_error() && servers(&stage).await.is_empty());
        let attempts = fault.hits();
        idle().await;
        assert_eq!(fault.hits(), attempts);
        fault.release();
        assert_outcome(&enable(&stage.model(), "notes").await, "connected", &[]);
    }
}

#[tokio::test(start_paused = true)]
async fn failed_a_sign_in_that_the_provider_rejects_drops_the_entry() {
    let (stage, mut person) = Stage::with_person().await;
    let model = stage.model();
    stage
        .issuer
        .intercept(Request::is_exchange)
        .reply(Reply::oauth_error(400, "invalid_grant"));

    let (result, ()) = tokio::join!(enable(&model, "docs"), async {
        let callback = stage
            .world
            .browser()
            .approve(&person.answers(Accept(None)).await)
            .await;
        stage.tenant.complete_sign_in(&callback).await.unwrap_err();
    });

    assert_outcome(&result, "failed", &["invalid_grant"]);
    assert!(servers(&stage).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn failed_an_owners_server_is_not_dropped() {
    let stage = Stage::new().await;
    stage.notes.stop().await;
    stage.apply(&["notes"]).await;

    let result = enable(&stage.model(), "notes").await;

    assert_outcome(&result, "failed", &["not connected (retrying)"]);
    assert_eq!(servers(&stage).await, ["notes"]);
}

#[tokio::test(start_paused = true)]
async fn a_required_variable_is_unset_the_entry_is_never_made_and_the_model_gets_its_name() {
    let world = crate::world::World::in_memory();
    let stage = Stage::of(world, |builder| builder.variables(|_| None)).await;
    let url = stage.notes.url();
    let model = stage.toolset().with_catalog(catalog_of(json!([
        {"id": "by-key", "url": url, "api_key_variable": "NOTES_KEY"},
        {"id": "by-client", "url": url, "oauth": {"client_id": "app", "client_secret": "${NOTES_KEY}"}},
    ])));

    for id in ["by-key", "by-client"] {
        let result = enable(&model, id).await;
        assert_outcome(&result, "variable_unset", &["NOTES_KEY"]);
        assert!(result.is_error());
    }

    assert_eq!(stage.store.count(|call| call.writes("server")), 0);
}
