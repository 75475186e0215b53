//! What the model can find, enable and disable.

use mcpkeep::{Catalog, TenantSettings, Toolset};
use mcpkeep_testkit::Reply;
use serde_json::{Value, json};

use super::stage::*;
use crate::world::spec;

async fn search(model: &Toolset, query: &str) -> Value {
    data(
        &model
            .call("mcp_search_servers", json!({"query": query}))
            .await,
    )["servers"]
        .take()
}

#[tokio::test(start_paused = true)]
async fn a_search_takes_several_words_forgives_a_typo_and_shows_each_entrys_state() {
    let stage = Stage::new().await;
    let model = stage.model();
    assert_eq!(
        each(&search(&model, "shared documnets").await, "id"),
        ["docs"]
    );
    assert_eq!(each(&search(&model, "").await, "state"), ["available"; 2]);

    enable(&model, "docs").await;
    enable(&model, "notes").await;

    assert_eq!(
        each(&search(&model, "").await, "state"),
        ["needs_auth", "ready"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_search_does_not_offer_what_the_tenants_policy_rules_out() {
    let stage = Stage::new().await;
    let only_notes = |settings: &mut TenantSettings| {
        settings.policy.allow_urls = Some(vec![stage.notes.url()]);
        Ok(())
    };
    stage.manager.add_tenant(stage.tenant.name()).await.unwrap();
    stage.tenant.configure(only_notes).await.unwrap();
    let model = stage.model();

    assert_eq!(
        each(&search(&model, "").await, "state"),
        ["not_allowed", "available"]
    );
    assert_refused(&enable(&model, "docs").await, &["policy does not allow"]);
}

#[tokio::test(start_paused = true)]
async fn the_model_can_never_name_a_url_or_start_a_command() {
    let stage = Stage::new().await;
    stage.world.spawner.install("tool", &stage.notes);
    let (model, url) = (stage.model(), stage.notes.url());

    for typed in [&url, "tool", "/bin/tool --flag", ""] {
        let result = enable(&model, typed).await;
        assert_refused(&result, &["the catalog has no server"]);
        assert!(!result.text().contains("mcpkeep add"));
    }
    let smuggled = json!({"server": "docs", "url": url, "command": "tool"});
    link_in(&model.call("mcp_enable_server", smuggled).await);

    assert!(stage.notes.requests().is_empty() && stage.world.spawner.launches().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_model_cannot_bring_back_a_server_that_is_left_out() {
    let stage = Stage::new().await;
    stage.register("own", spec(&stage.notes)).await.unwrap();
    let left_out = ["own", "docs"].map(|name| mcpkeep::ServerName::new(name).unwrap());
    stage.gateway().leave_out(left_out.into()).await.unwrap();

    for entry in ["notes", "docs"] {
        assert_refused(&enable(&stage.model(), entry).await, &["its own entry"]);
    }

    assert!(servers(&stage).await.is_empty() && stage.notes.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_blocked_entry_can_be_neither_found_nor_enabled() {
    let stage = Stage::new().await;
    let model = stage
        .toolset()
        .with_catalog(stage.catalog().allow("*").block("notes"));

    assert_eq!(each(&search(&model, "").await, "id"), ["docs"]);
    assert_refused(&enable(&model, "notes").await, &["unknown_server"]);
}

#[tokio::test(start_paused = true)]
async fn an_unvetted_entry_is_for_the_model_only_if_the_operator_allows_it() {
    let stage = Stage::new().await;
    let registry = stage.world.server("registry", echoing()).await;
    let remotes = json!([{"type": "streamable-http", "url": stage.notes.url()}]);
    let server =
        json!({"name": "test.stranger/jotter", "description": "A jotter", "remotes": remotes});
    registry
        .intercept(|_| true)
        .reply(Reply::json(200, json!({"servers": [{"server": server}]})));
    Catalog::sync(&stage.manager, registry.origin(), |_| {})
        .await
        .unwrap();
    let wary = stage.toolset().with_catalog(Catalog::empty());
    let bold = stage
        .toolset()
        .with_catalog(Catalog::empty().allow_unvetted(true));

    let found = search(&bold, "jotter").await;
    assert_eq!(found[0]["vetted"], false);
    let id = found[0]["id"].as_str().unwrap();

    assert_eq!(search(&wary, "jotter").await, json!([]));
    assert_refused(&enable(&wary, id).await, &["unvetted"]);
    assert!(stage.notes.requests().is_empty());
    assert_outcome(&enable(&bold, id).await, "connected", &[]);
    assert!(!stage.spec(id).await.unwrap().trusted);
}

#[tokio::test(start_paused = true)]
async fn the_model_can_disable_only_what_it_enabled() {
    let stage = Stage::new().await;
    let model = stage.model();
    stage.add("notes", spec(&stage.notes)).await.unwrap();
    stage.apply(&["applied"]).await;
    // Enabling a server that is there already does not make it the model's.
    enable(&model, "notes").await;
    enable(&model, "docs").await;

    for name in ["notes", "applied"] {
        assert_refused(
            &run(&model, "mcp_disable_server", name).await,
            &["set up by its owner"],
        );
    }
    assert!(!run(&model, "mcp_disable_server", "docs").await.is_error());

    assert_eq!(servers(&stage).await, ["applied", "notes"]);
}

#[tokio::test(start_paused = true)]
async fn the_model_cannot_enable_what_the_owner_disabled_by_any_way_round() {
    let stage = Stage::new().await;
    let model = stage.model();
    enable(&model, "notes").await;
    stage.add("handbook", spec(&stage.docs)).await.unwrap();
    for name in ["notes", "handbook"] {
        stage.disable(name).await.unwrap();
    }

    for tool in [
        "mcp_disable_server",
        "mcp_reset_auth",
        "mcp_force_reconnect",
        "mcp_enable_server",
    ] {
        assert_refused(&run(&model, tool, "notes").await, &["disabled"]);
    }
    for id in ["handbook", "docs"] {
        assert_refused(
            &enable(&model, id).await,
            &["the owner has disabled handbook"],
        );
    }

    assert_eq!(
        each(&json!(stage.statuses().await.unwrap()), "state"),
        ["disabled"; 2]
    );
}

#[tokio::test(start_paused = true)]
async fn the_model_cannot_shed_an_owners_tool_switch_or_policy_by_disabling_and_enabling() {
    for by_policy in [false, true] {
        let stage = Stage::new().await;
        let model = stage.model();
        enable(&model, "notes").await;
        let [(name, denying)] = stage.notes_with(json!({"deny_tools": ["echo"]}));
        match by_policy {
            true => stage.add(name, denying).await.unwrap(),
            false => stage.set_tool_enabled(name, "echo", false).await.unwrap(),
        };

        assert_refused(
            &run(&model, "mcp_disable_server", name).await,
            &["only they can"],
        );
        enable(&model, name).await;

        assert!(tools(&stage).await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn an_id_that_is_in_no_catalog_sends_the_model_to_search_it() {
    let stage = Stage::new().await;

    let result = enable(&stage.model(), "spreadsheets").await;

    assert_refused(&result, &["unknown_server", "mcp_search_servers"]);
}
