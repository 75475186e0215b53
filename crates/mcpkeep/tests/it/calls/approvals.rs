//! An approval lets one call through, once.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcpkeep::calls::{Approval, ApprovalHandler};
use mcpkeep::protocol::{Caller, Capabilities, Object};
use mcpkeep::{Actor, Code, EventKind, Json, Via, Writes};
use mcpkeep_testkit::{TestServer, Tool};
use parking_lot::Mutex;
use serde_json::json;

use super::{echo, held, saying, with_box};
use crate::world::{Process, World, spec};

async fn allow(process: &Process, id: &str) {
    process.tenant.calls().decide(id, true).await.unwrap();
}

async fn waiting(process: &Process) -> Vec<Approval> {
    process.tenant.calls().approvals().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn it_survives_a_crash_and_runs_once_however_many_repeat_it() {
    let world = World::in_memory();
    let first = world.open().await;
    let (server, _) = with_box(&world, &first, Writes::Ask).await;
    let id = held(&first, "hi").await;
    assert_eq!(held(&first, "hi").await, id);
    assert_eq!(waiting(&first).await.len(), 1);
    first.kill();
    let second = world.open().await;
    allow(&second, &id).await;
    assert!(waiting(&second).await.is_empty());
    second.kill();
    assert_eq!(server.run_count("echo"), 0);

    let others = [world.open().await, world.open().await];
    let repeats = join_all(others.iter().cycle().take(6).map(|it| echo(it, "hi"))).await;

    assert_eq!(repeats.iter().flatten().collect::<Vec<_>>(), ["hi"]);
    assert_eq!(server.run_count("echo"), 1);
    let again = waiting(&others[0]).await;
    assert!(again.len() == 1 && again[0].id != id);
    let used = others[0].tenant.calls().decide(&id, true).await;
    assert_eq!(used.unwrap_err().code(), Code::UnknownApproval);
}

#[tokio::test(start_paused = true)]
async fn it_covers_no_other_arguments_tool_agent_tenant_or_address() {
    let world = World::in_memory();
    let process = world.open().await;
    let (server, mut asking) = with_box(&world, &process, Writes::Ask).await;
    let id = held(&process, "hi").await;
    let bob = process.manager.tenant("bob").unwrap();
    let refused = bob.calls().decide(&id, true).await.unwrap_err();
    assert_eq!(refused.code(), Code::UnknownApproval);
    allow(&process, &id).await;

    held(&process, "hi ").await;
    let mut calls = vec![process.call("box_fail", saying("hi")).await];
    for agent in [process.tenant.agent("other"), bob.agent("default")] {
        let agent = agent.unwrap();
        agent.add("box", asking.clone()).await.unwrap();
        calls.push(agent.call("box_echo", saying("hi")).await);
    }
    let elsewhere = TestServer::builder().tool(Tool::echo());
    let elsewhere = world.server("elsewhere", elsewhere).await;
    asking.url = spec(&elsewhere).url;
    process.replace("box", asking).await.unwrap();
    calls.push(process.call("box_echo", saying("hi")).await);

    for outcome in calls {
        assert_eq!(outcome.unwrap_err().code(), Code::ApprovalNeeded);
    }
    assert!(server.runs().is_empty() && elsewhere.runs().is_empty());
    assert_eq!(bob.calls().approvals().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_tool_gets_what_was_shown_in_whatever_order_it_is_repeated() {
    let world = World::in_memory();
    let process = world.open().await;
    let (server, _) = with_box(&world, &process, Writes::Ask).await;
    let call = |text: &str| process.call("box_echo", text.parse::<Json>().unwrap());
    call(r#"{"text":"shown","n":12345678901234567890123}"#)
        .await
        .unwrap_err();
    let request = waiting(&process).await.remove(0);
    let shown = "{\n  \"n\": 12345678901234567890123,\n  \"text\": \"shown\"\n}";
    assert_eq!(request.arguments_text, shown);
    allow(&process, &request.id).await;

    let repeat = r#"{"text":"hidden", "n":12345678901234567890123, "text":"shown"}"#;
    call(repeat).await.unwrap();
    let sent = r#"{"text":"shown","n":12345678901234567890123}"#;
    assert_eq!(
        server.runs()[0].request.raw(&["params", "arguments"]),
        Some(sent)
    );
}

#[tokio::test(start_paused = true)]
async fn a_member_in_another_case_cannot_carry_unchecked_arguments() {
    let world = World::in_memory();
    let process = world.open().await;
    let (server, _) = with_box(&world, &process, Writes::Ask).await;
    let caller = Caller::new(Capabilities::none());
    for member in ["Name", "ARGUMENTS", "argumentſ"] {
        let params = Object::new().with("name", Json::of("look"));
        let params = params.with(member, Json::of("echo"));
        let relay = process.relay("box", "tools/call", params, &caller).await;
        let refused = relay.unwrap().next().await.unwrap_err();
        assert_eq!(refused.code(), Code::InvalidInput);
    }
    assert!(server.runs().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_request_and_a_decision_each_expire() {
    let world = World::in_memory();
    let process = world.open().await;
    let (server, _) = with_box(&world, &process, Writes::Ask).await;
    let (undecided, allowed) = (held(&process, "one").await, held(&process, "two").await);
    allow(&process, &allowed).await;

    world.clock.advance(Duration::from_secs(3601));

    assert!(waiting(&process).await.is_empty());
    let late = process.tenant.calls().decide(&undecided, true).await;
    assert_eq!(late.unwrap_err().code(), Code::UnknownApproval);
    assert_ne!(held(&process, "two").await, allowed);
    assert!(server.runs().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_denial_is_told_to_the_model_and_events_say_who_decided() {
    let world = World::in_memory();
    let process = world.open().await;
    let (server, _) = with_box(&world, &process, Writes::Ask).await;
    let told = async || {
        process
            .toolset()
            .call("box_echo", saying("private"))
            .await
            .text()
    };
    let (first, id) = (told().await, waiting(&process).await.remove(0).id);
    assert!(
        first.contains(&id) && first.contains("mcpkeep approvals"),
        "{first}"
    );

    let carol = (process.manager).acting_as(Actor::new(Via::Cli, Some("carol".into())));
    carol.calls().decide(&id, false).await.unwrap();

    assert!(told().await.contains("the user denied this call"));
    assert!(server.runs().is_empty());
    let mut events = process.events(0).await.unwrap();
    assert!(!format!("{events:?}").contains("private"));
    events.retain(|event| event.approval_id.as_ref() == Some(&id));
    let seen = Vec::from_iter(events.iter().map(|it| (it.kind, it.by.as_deref())));
    let denied = (EventKind::ApprovalDenied, Some("cli:carol"));
    assert_eq!(seen, [(EventKind::ApprovalRequested, None), denied]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_is_set_after_the_approval_still_holds() {
    let world = World::in_memory();
    let process = world.open().await;
    let (server, _) = with_box(&world, &process, Writes::Ask).await;
    allow(&process, &held(&process, "hi").await).await;
    process
        .set_tool_enabled("box", "echo", false)
        .await
        .unwrap();

    assert_eq!(
        echo(&process, "hi").await.unwrap_err().code(),
        Code::ToolDenied
    );
    assert!(server.runs().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_agent_cannot_pile_up_requests_without_end() {
    let world = World::in_memory();
    let process = world.open().await;
    with_box(&world, &process, Writes::Ask).await;
    for number in 0..50 {
        held(&process, &number.to_string()).await;
    }
    assert_eq!(
        echo(&process, "more").await.unwrap_err().code(),
        Code::LimitReached
    );
    let long = echo(&process, &"x".repeat(1 << 20)).await.unwrap_err();
    assert_eq!(long.code(), Code::InvalidArguments);
    let requests = waiting(&process).await;
    assert_eq!(requests.len(), 50);
    let calls = process.tenant.calls();
    calls.decide(&requests[0].id, false).await.unwrap();
    held(&process, "more").await;
}

#[tokio::test(start_paused = true)]
async fn it_outlives_a_new_header_value_and_no_other_change_of_its_server() {
    let world = World::in_memory();
    let process = world.open().await;
    let (server, mut spec) = with_box(&world, &process, Writes::Ask).await;
    for turn in ["1", "2"] {
        spec.headers.insert("X-Turn".into(), turn.into());
        process.add("box", spec.clone()).await.unwrap();
        if turn == "1" {
            allow(&process, &held(&process, "hi").await).await;
        }
    }
    echo(&process, "hi").await.unwrap();

    allow(&process, &held(&process, "hi").await).await;
    held(&process, "undecided").await;
    for timeout in [Some(5.0), None] {
        spec.timeout = timeout;
        process.add("box", spec.clone()).await.unwrap();
    }
    assert!(waiting(&process).await.is_empty());
    held(&process, "hi").await;
    process.remove("box").await.unwrap();
    assert!(waiting(&process).await.is_empty());
    assert_eq!(server.run_count("echo"), 1);
}

/// Says yes, after a second.
struct Slow;

#[mcpkeep::async_trait]
impl ApprovalHandler for Slow {
    async fn decide(&self, _: &Approval) -> Option<bool> {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Some(true)
    }
}

#[tokio::test(start_paused = true)]
async fn a_yes_loses_to_a_denial_from_elsewhere_and_not_to_an_equal_call() {
    let world = World::in_memory();
    let process = world.open_with(|it| it.approval_handler(Slow)).await;
    let (server, _) = with_box(&world, &process, Writes::Ask).await;
    let denying = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let id = waiting(&process).await.remove(0).id;
        process.tenant.calls().decide(&id, false).await.unwrap();
    };
    let (outcome, ()) = tokio::join!(echo(&process, "hi"), denying);
    assert_eq!(outcome.unwrap_err().code(), Code::ApprovalDenied);
    assert!(server.runs().is_empty());

    let both = join_all([(); 2].map(|()| echo(&process, "hi"))).await;
    assert_eq!(both.iter().flatten().count(), 2);
    let events = process.events(0).await.unwrap();
    let allowed = events
        .iter()
        .filter(|it| it.kind == EventKind::ApprovalAllowed);
    assert_eq!(allowed.count(), 2);
}

/// Answers by the call's own text.
struct Handler(Arc<Mutex<Vec<String>>>);

#[mcpkeep::async_trait]
impl ApprovalHandler for Handler {
    async fn decide(&self, approval: &Approval) -> Option<bool> {
        self.0.lock().push(approval.tool.clone());
        match approval.arguments.decode::<serde_json::Value>().unwrap()["text"].as_str() {
            Some("yes") => Some(true),
            Some("no") => Some(false),
            Some("silent") => std::future::pending().await,
            _ => None,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_is_asked_once_for_each_call_and_may_leave_it_to_the_store() {
    let (world, asked) = (World::in_memory(), Arc::new(Mutex::default()));
    let handler = Handler(asked.clone());
    let process = world.open_with(|it| it.approval_handler(handler)).await;
    let (server, _) = with_box(&world, &process, Writes::Ask).await;

    process.call("box_look", json!({})).await.unwrap();
    for _ in 0..2 {
        assert_eq!(echo(&process, "yes").await.unwrap(), "yes");
        assert_eq!(
            echo(&process, "no").await.unwrap_err().code(),
            Code::ApprovalDenied
        );
    }
    assert!(waiting(&process).await.is_empty());
    held(&process, "silent").await;
    allow(&process, &held(&process, "unsure").await).await;
    echo(&process, "unsure").await.unwrap();

    assert_eq!(*asked.lock(), ["echo"; 6]);
    assert_eq!(server.run_count("echo"), 3);
}

#[tokio::test(start_paused = true)]
async fn a_pinned_tool_cannot_make_itself_a_reading_one() {
    let world = World::in_memory();
    let process = world.open().await;
    let (server, mut spec) = with_box(&world, &process, Writes::Deny).await;
    spec.pin_tools = true;
    process.add("box", spec).await.unwrap();

    server.set_tools([Tool::echo().with("annotations", json!({"readOnlyHint": true}))]);

    assert_eq!(
        echo(&process, "hi").await.unwrap_err().code(),
        Code::ToolDenied
    );
    assert!(server.runs().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_pattern_for_the_exposed_name_still_asks_after_a_rename() {
    let world = World::in_memory();
    let process = world.open().await;
    let (server, mut spec) = with_box(&world, &process, Writes::Allow).await;
    spec.ask_tools = vec!["box_echo".into(), "b*fail".into()];
    process.add("box", spec).await.unwrap();
    process.rename("box", "crate").await.unwrap();

    for tool in ["crate_echo", "crate_fail"] {
        let outcome = process.call(tool, json!({})).await;
        assert_eq!(outcome.unwrap_err().code(), Code::ApprovalNeeded);
    }
    assert!(server.runs().is_empty());
}
