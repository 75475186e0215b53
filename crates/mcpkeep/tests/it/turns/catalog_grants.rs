//! Whose credentials a server gets when the model enables it.

use mcpkeep::{Agent, EventKind, ManagerBuilder, NoticeKind};
use serde_json::json;

use super::stage::*;
use crate::world::{World, spec};

/// Another agent of the tenant, whose owner has signed in to `docs`.
async fn signed_in_sibling(stage: &Stage) -> Agent {
    let sibling = stage.tenant.agent("sibling").unwrap();
    let status = sibling.add("docs", spec(&stage.docs)).await.unwrap();
    stage.sign_in(status.state.link().unwrap().url()).await;
    sibling
}

#[tokio::test(start_paused = true)]
async fn a_server_that_the_model_enables_has_a_grant_of_its_own_for_this_agent() {
    let stage = Stage::new().await;
    signed_in_sibling(&stage).await;
    let third = stage.tenant.agent("third").unwrap();

    for model in [stage.model(), third.toolset().with_catalog(stage.catalog())] {
        stage.sign_in(&link_in(&enable(&model, "docs").await)).await;
        assert_outcome(&enable(&model, "docs").await, "connected", &[]);
    }

    assert_eq!(stage.issuer.grants().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_entry_with_a_key_in_another_header_does_not_borrow_the_users_grant_either() {
    let variables = |builder: ManagerBuilder| builder.variables(|_| Some("the-key".to_owned()));
    let stage = Stage::of(World::in_memory(), variables).await;
    signed_in_sibling(&stage).await;
    let entry = json!({"id": "docs", "url": stage.docs.url(), "headers": {"X-Key": "${DOCS_KEY}"}});

    let result = enable(
        &stage.toolset().with_catalog(catalog_of(json!([entry]))),
        "docs",
    )
    .await;

    assert_outcome(&result, "sign_in_needed", &[]);
}

#[tokio::test(start_paused = true)]
async fn with_sharing_allowed_it_uses_the_users_grant_which_the_model_cannot_reset() {
    let stage = Stage::new().await;
    let sibling = signed_in_sibling(&stage).await;
    let model = stage
        .toolset()
        .with_catalog(stage.catalog().share_grants(true));

    assert_outcome(&enable(&model, "docs").await, "connected", &[]);
    assert_refused(
        &run(&model, "mcp_reset_auth", "docs").await,
        &["not_allowed"],
    );
    assert!(!run(&model, "mcp_disable_server", "docs").await.is_error());

    stage.let_pass(31 * DAY).await;
    echo(&sibling, "docs").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn mcp_reset_auth_forgets_only_the_models_own_grant_and_starts_a_new_sign_in() {
    for lists_to_anyone in [false, true] {
        let stage = Stage::new().await;
        let sibling = signed_in_sibling(&stage).await;
        let model = stage.model();
        stage.sign_in(&link_in(&enable(&model, "docs").await)).await;
        if lists_to_anyone {
            stage
                .docs
                .reconfigure(|server| server.challenge_only_calls());
        }

        let result = run(&model, "mcp_reset_auth", "docs").await;

        assert_outcome(&result, "sign_in_needed", &[]);
        assert!(stage.issuer.counters().revocations > 0);
        assert!(!stage.status("docs").await.unwrap().signed_in);
        echo(&sibling, "docs").await.unwrap();
        stage.sign_in(&link_in(&result)).await;
        echo(&stage, "docs").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn mcp_reset_auth_is_told_once() {
    let stage = Stage::new().await;
    let model = stage.model();
    stage.sign_in(&link_in(&enable(&model, "docs").await)).await;
    let before = told(&stage).await.len();

    link_in(&run(&model, "mcp_reset_auth", "docs").await);

    idle().await;
    assert_eq!(told(&stage).await[before..], [NoticeKind::SignInNeeded]);
}

#[tokio::test(start_paused = true)]
async fn mcp_reset_auth_claims_nothing_of_a_server_that_has_no_sign_in() {
    let stage = Stage::new().await;
    let model = stage.model();
    enable(&model, "notes").await;

    let result = run(&model, "mcp_reset_auth", "notes").await;

    let advice = ["give a token for notes", "will not help"];
    assert_refused(&result, &advice);
    for event in stage.events(0).await.unwrap() {
        assert_ne!(event.kind, EventKind::SignedOut);
        assert!(!event.message.contains("is needed"), "{event:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn mcp_reset_auth_leaves_an_owners_server_signed_in() {
    let stage = Stage::new().await;
    stage.apply_signed_in().await;

    assert_refused(
        &run(&stage.model(), "mcp_reset_auth", "docs").await,
        &["set up by its owner"],
    );

    echo(&stage, "docs").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_dropped_entry_keeps_its_grant() {
    let stage = Stage::new().await;
    let model = stage.model();
    stage.sign_in(&link_in(&enable(&model, "docs").await)).await;

    assert!(!run(&model, "mcp_disable_server", "docs").await.is_error());
    assert!(tools(&stage).await.is_empty());
    stage.let_pass(29 * DAY).await;

    assert_outcome(&enable(&model, "docs").await, "connected", &[]);
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_an_api_key_variable_is_for_tenant_default_and_others_give_a_token() {
    let lookup = |name: &str| (name == "NOTES_KEY").then(|| "operators-key".to_owned());
    let stage = Stage::of(World::in_memory(), |builder| builder.variables(lookup)).await;
    let entry = json!({"id": "notes", "url": stage.notes.url(), "api_key_variable": "NOTES_KEY"});
    let catalog = catalog_of(json!([entry]));
    let guest = stage
        .manager
        .tenant("guest")
        .unwrap()
        .agent("default")
        .unwrap();
    let (guests, own) = (
        guest.toolset().with_catalog(catalog.clone()),
        stage.toolset().with_catalog(catalog),
    );

    stage
        .notes
        .reconfigure(|server| server.bearer_token("guests-key"));
    assert_outcome(
        &enable(&guests, "notes").await,
        "sign_in_needed",
        &["needs a token"],
    );
    guest.set_token("notes", "guests-key").await.unwrap();
    assert_outcome(&enable(&guests, "notes").await, "connected", &[]);
    let leaked = stage
        .notes
        .requests_where(|request| request.bearer() == Some("operators-key"));
    assert!(leaked.is_empty());

    stage
        .notes
        .reconfigure(|server| server.unprotected().bearer_token("operators-key"));
    assert_outcome(&enable(&own, "notes").await, "connected", &[]);
    assert!(!stage.world.unsealed().await.contains("operators-key"));
}
