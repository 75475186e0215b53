//! What passes between a caller and a server arrives as it was sent.

use mcpkeep::protocol::{Caller, Capabilities, Object, Relay, Step};
use mcpkeep::{Agent, Code, Json};
use mcpkeep_testkit::{Outcome, Tool};
use serde_json::{Value, json};

use super::scene::*;

async fn relay(agent: &Agent, method: &str, params: Value, caller: &Caller) -> Relay {
    let params = Object::parse(&params.into()).unwrap();
    agent.relay(NAME, method, params, caller).await.unwrap()
}

async fn reply(relay: &mut Relay) -> Value {
    match relay.next().await.unwrap() {
        Step::Reply(reply) => reply.unwrap().decode().unwrap(),
        other => panic!("not a reply: {other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn faithful_relay_arguments_and_results_keep_their_exact_text() {
    let exact = r#"{"z":123456789012345678901234567890,"a":1.10,"é\u0000":["\ud83d\ude00",-0]}"#;
    for shape in Shape::ALL {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;

        let result = process.call("docs_mirror", Json::parse(exact).unwrap());

        let result = Object::parse(result.await.unwrap().json()).unwrap();
        assert_eq!(result.get("structuredContent").unwrap().as_str(), exact);
    }
}

#[tokio::test(start_paused = true)]
async fn faithful_relay_a_remembered_definition_changes_in_its_name_alone() {
    let definition = |name: &str| {
        let schema = r#"{"type":"object","maximum":123456789012345678901234567890}"#;
        format!(r#"{{"x-new":1.10,"name":"{name}","inputSchema":{schema}}}"#)
    };
    let tool = Tool::raw(definition("odd"));
    let scene = Scene::with(Shape::Http, |server| server.tools([tool])).await;

    for process in [scene.ready().await, scene.world.open().await] {
        let tool = process.tools().await.unwrap().remove(0);
        assert_eq!(tool.original().as_str(), definition("odd"));
        assert_eq!(
            serde_json::to_string(&tool).unwrap(),
            definition("docs_odd")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn faithful_relay_progress_comes_back_under_the_callers_own_token() {
    for shape in Shape::ALL {
        let scene = Scene::new(shape).await;
        let (process, caller) = (scene.ready().await, Caller::new(Capabilities::none()));
        let params = json!({"name": "progress", "_meta": {"progressToken": "mine"}});

        let mut relay = relay(&process, "tools/call", params, &caller).await;

        for step in 1..=3 {
            let Step::Notification(progress) = relay.next().await.unwrap() else {
                panic!("step {step} is missing");
            };
            let wanted = json!({"progressToken": "mine", "progress": step, "total": 3});
            assert_eq!(progress.params.to_json().decode::<Value>(), Ok(wanted));
        }
        assert_eq!(reply(&mut relay).await["content"][0]["text"], "done");
        fails_with(Code::InvalidInput, relay.next().await);
    }
}

#[tokio::test(start_paused = true)]
async fn faithful_relay_a_question_reaches_the_caller_that_declared_it() {
    let caller = Caller::new(Capabilities::relayable(&json!({"roots": {}}).into()));
    for shape in Shape::ALL {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;

        let mut relay = relay(&process, "tools/call", json!({"name": "roots"}), &caller).await;

        let Step::Request(question) = relay.next().await.unwrap() else {
            panic!("no question came");
        };
        let roots = json!({"roots": [{"uri": "file:///project"}]});
        question.answer(Ok(roots.clone().into()));
        let result = reply(&mut relay).await;
        assert_eq!(result["content"][0]["text"], roots.to_string());
    }
}

#[tokio::test(start_paused = true)]
async fn a_tools_failure_is_a_result_and_a_protocol_error_is_bounded_and_escaped() {
    let shout = Outcome::Error(-32000, "\u{1b}[2J".repeat(10_000));
    let tools = [Tool::fail(), Tool::named("shout").returns(shout)];
    let scene = Scene::with(Shape::Http, |server| server.tools(tools)).await;
    let process = scene.ready().await;

    assert!(call(&process, "fail").await.unwrap().is_error());
    let error = fails_with(Code::Rpc, call(&process, "shout").await);
    let not_an_object = process.call("docs_fail", json!([1])).await;

    assert!(error.message().len() < 20_000 && !error.message().contains('\u{1b}'));
    fails_with(Code::InvalidArguments, not_an_object);
    assert_eq!((scene.server.runs().len(), scene.handshakes()), (2, 1));
}
