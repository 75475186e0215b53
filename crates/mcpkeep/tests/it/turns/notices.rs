//! What the model is told, and how often.

use mcpkeep::Code;
use mcpkeep::NoticeKind::*;
use mcpkeep_testkit::{Reply, Request, StoreCall};
use serde_json::json;

use super::stage::*;
use crate::world::{TIMEOUT, World, spec};

#[tokio::test(start_paused = true)]
async fn attaching_and_detaching_are_told_with_fields_and_text_whoever_does_it() {
    let stage = Stage::new().await;
    stage.add("notes", spec(&stage.notes)).await.unwrap();
    stage.add("notes", spec(&stage.notes)).await.unwrap();
    stage.disable("notes").await.unwrap();
    stage.enable("notes").await.unwrap();
    stage.remove("notes").await.unwrap();

    assert_eq!(told(&stage).await, [Attached, Detached, Attached, Detached]);
    let first = notice(&stage, Attached).await;
    let expected = json!({
        "id": first.id, "at": "2030-01-01T00:00:00Z", "kind": "attached", "server": "notes",
        "code": null, "auth_url": null,
        "text": "The server notes was attached. Its tools start with `notes_`.",
    });
    assert_eq!(json!(first), expected);
}

#[tokio::test(start_paused = true)]
async fn a_cursor_reads_on_from_any_notice_in_any_process_and_only_for_its_agent() {
    let stage = Stage::new().await;
    stage.apply(&["a", "b", "c"]).await;
    stage.apply(&["c", "d"]).await;
    let all = stage.notices(0).await.unwrap();
    let restarted = stage.world.open().await;

    assert_eq!(all.len(), 6);
    for (index, seen) in all.iter().enumerate() {
        assert_eq!(restarted.notices(seen.id).await.unwrap(), all[index + 1..]);
    }
    let never_given_out = restarted.notices(u64::MAX).await.unwrap_err();
    assert_eq!(never_given_out.code(), Code::CursorLost);
    for (tenant, agent) in [("default", "other"), ("other", "default")] {
        let stranger = stage.manager.tenant(tenant).unwrap().agent(agent).unwrap();
        assert_eq!(told(&stranger).await, []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_backlog_comes_in_pages_with_none_lost_or_doubled() {
    let stage = Stage::new().await;
    stage.apply(&["notes"]).await;
    for turn in 1..=510 {
        let desired = stage.notes_with(json!({"disabled": turn % 2 == 1}));
        stage.reconcile(desired).await.unwrap();
    }

    let mut read = stage.notices(0).await.unwrap();
    assert!(read.len() < 511);
    read.extend(stage.notices(read.last().unwrap().id).await.unwrap());

    let kinds: Vec<_> = read.iter().map(|notice| notice.kind).collect();
    assert_eq!(kinds, [Attached, Detached].repeat(256)[..511]);
}

#[tokio::test(start_paused = true)]
async fn a_needed_sign_in_is_told_once_until_someone_asks_again() {
    let stage = Stage::new().await;
    let other = stage.world.open().await;
    other.wait_settled(TIMEOUT).await.unwrap();
    for _ in 0..3 {
        stage.apply(&["docs"]).await;
        stage.start_another_process().await;
        idle().await;
    }
    assert_eq!(told(&stage).await, [Attached, SignInNeeded]);
    let needed = notice(&other, SignInNeeded).await;
    assert_eq!(needed.code, Some(Code::SignInRequired));
    assert_has(&needed.text, &[&stage.link().await]);

    stage.reconnect("docs").await.unwrap();

    idle().await;
    assert_eq!(told(&stage).await, [Attached, SignInNeeded, SignInNeeded]);
}

#[tokio::test(start_paused = true)]
async fn a_finished_sign_in_is_told_to_every_agent_that_waited_for_it() {
    let stage = Stage::new().await;
    stage.apply(&["docs"]).await;
    let sibling = stage.tenant.agent("sibling").unwrap();
    sibling.add("docs", spec(&stage.docs)).await.unwrap();

    stage.sign_in(&stage.link().await).await;

    idle().await;
    for agent in [&stage.agent, &sibling] {
        assert_eq!(told(agent).await, [Attached, SignInNeeded, SignInFinished]);
    }
    let needed = notice(&stage, SignInNeeded).await;
    assert_eq!(needed.auth_url, None);
    assert_has(&needed.text, &["no longer"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_sign_in_is_told_with_its_reason() {
    let stage = Stage::new().await;
    stage.apply(&["docs"]).await;

    stage.refuse(&stage.link().await).await;

    let failed = notice(&stage, SignInFailed).await;
    assert_eq!(failed.code, Some(Code::SignInDeclined));
    assert_has(&failed.text, &["was declined", "Only if the user wants"]);
    idle().await;
    assert_eq!(told(&stage).await, [Attached, SignInNeeded, SignInFailed]);
}

#[tokio::test(start_paused = true)]
async fn a_sign_in_whose_provider_stays_down_is_told_as_expired() {
    let stage = Stage::new().await;
    stage.apply(&["docs"]).await;
    stage
        .issuer
        .intercept(Request::is_exchange)
        .reply(Reply::status(503));
    let callback = stage.world.browser().approve(&stage.link().await).await;
    stage.tenant.complete_sign_in(&callback).await.unwrap_err();

    stage.let_pass(LINK_LIFE).await;

    assert_eq!(told(&stage).await, [Attached, SignInNeeded, SignInFailed]);
    assert_has(&notice(&stage, SignInFailed).await.text, &["expired"]);
}

#[tokio::test(start_paused = true)]
async fn a_grant_that_is_lost_later_is_a_new_need() {
    let stage = Stage::new().await;
    stage.apply_signed_in().await;
    let cursor = stage.notices(0).await.unwrap().last().unwrap().id;

    stage.issuer.revoke_grants();
    echo(&stage, "docs").await.unwrap_err();

    idle().await;
    let notices = json!(stage.notices(cursor).await.unwrap());
    assert_eq!(each(&notices, "kind"), ["sign_in_needed"]);
    assert_eq!(each(&notices, "auth_url"), [stage.link().await]);
}

#[tokio::test(start_paused = true)]
async fn a_need_that_arises_after_the_model_enabled_the_server_is_told() {
    let stage = Stage::new().await;
    enable(&stage.model(), "notes").await;

    stage
        .notes
        .reconfigure(|server| server.protected_by(&stage.issuer));
    stage.notes.restart().await;
    stage.start_another_process().await;

    idle().await;
    assert_eq!(told(&stage).await, [Attached, SignInNeeded]);
}

#[tokio::test(start_paused = true)]
async fn live_links_a_notice_read_late_says_how_to_get_a_new_link() {
    let stage = Stage::new().await;
    stage.apply(&["docs"]).await;
    let dead = stage.link().await;

    stage.world.clock.advance(LINK_LIFE);

    let late = notice(&stage, SignInNeeded).await;
    assert!(
        late.auth_url.is_none() && !late.text.contains("https:"),
        "{late:?}"
    );
    assert_has(
        &late.text,
        &[r#"mcp_force_reconnect with {"server": "docs"}"#],
    );
    let fresh = link_in(&run(&stage.toolset(), "mcp_force_reconnect", "docs").await);
    assert_ne!(fresh, dead);
    stage.sign_in(&fresh).await;
}

#[tokio::test(start_paused = true)]
async fn live_links_a_notice_has_no_link_that_another_process_just_spent() {
    let stage = Stage::new().await;
    stage.apply(&["docs"]).await;
    let deaf = stage.world.open().await;
    deaf.store
        .intercept(|call| matches!(call, StoreCall::Changes))
        .hold();
    idle().await;
    let link = notice(&deaf, SignInNeeded).await.auth_url.unwrap();

    stage.sign_in(&link).await;

    assert_eq!(notice(&deaf, SignInNeeded).await.auth_url, None);
}

#[tokio::test(start_paused = true)]
async fn a_late_notice_claims_no_need_of_a_server_that_is_only_down_or_detached() {
    let stage = Stage::new().await;
    stage.apply_signed_in().await;
    stage.docs.stop().await;
    stage.reconnect("docs").await.unwrap();
    assert_has(
        &notice(&stage, SignInNeeded).await.text,
        &["needed a sign-in", "`retrying`"],
    );

    stage.apply(&[]).await;
    assert_has(
        &notice(&stage, SignInNeeded).await.text,
        &["has been detached since"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_that_takes_only_a_token_does_not_send_the_model_for_a_link() {
    let stage = Stage::new().await;
    stage
        .notes
        .reconfigure(|server| server.bearer_token("the-token"));
    stage.apply(&["notes"]).await;

    let text = notice(&stage, SignInNeeded).await.text;
    assert_has(&text, &["notes needs a token from the user"]);
    assert!(!text.contains("mcp_force_reconnect"), "{text}");

    stage.set_token("notes", "the-token").await.unwrap();
    assert_eq!(told(&stage).await, [Attached, SignInNeeded, SignInFinished]);
}

#[tokio::test]
async fn text_with_a_loopback_link_says_what_to_do_on_another_machine() {
    let stage = Stage::of(World::on_disk().await, |builder| builder).await;
    let agent = stage.tenant.agent("support").unwrap();
    agent.add("docs", spec(&stage.docs)).await.unwrap();
    let model = agent.toolset();

    for text in [
        notice(&agent, SignInNeeded).await.text,
        run(&model, "mcp_force_reconnect", "docs").await.text(),
        model.call("docs_echo", json!({})).await.text(),
    ] {
        assert_has(&text, &["on another machine", "as the sign-in's callback"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_sign_in_does_not_send_the_model_to_reconnect_a_detached_server() {
    let stage = Stage::new().await;
    stage.apply(&["docs"]).await;
    stage.refuse(&stage.link().await).await;

    stage.apply(&[]).await;

    assert_eq!(
        notice(&stage, SignInFailed).await.text,
        "The sign-in to docs was declined, and it has been detached since."
    );
}
