//! What passes between every kind of host and every kind of server.

use mcpkeep_testkit::{Outcome, RunState, StoreCall, Tool};
use serde_json::json;

use crate::host::{Way, text};
use crate::world::{World, every_pair, spec, toolbox};

#[tokio::test]
async fn tools_prompts_and_completion_go_by_prefixed_names() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let server = world
            .start("box", server.prompt("greet", "Hello {who}"))
            .await;
        let mut host = world.host(way).await;

        assert_eq!(
            text(&host.call("box_echo", json!({"text": "hi"})).await),
            "hi"
        );
        assert_eq!(host.listed("prompts/list", "name").await, ["box_greet"]);
        let wanted = json!({"name": "box_greet", "arguments": {"who": "you"}});
        let prompt = host.result("prompts/get", wanted).await;
        assert_eq!(prompt["messages"][0]["content"]["text"], "Hello you");

        let begun = json!({
            "ref": {"type": "ref/prompt", "name": "box_greet"},
            "argument": {"name": "who", "value": "y"},
        });
        let completed = host.result("completion/complete", begun).await;
        assert_eq!(completed["completion"]["values"], json!(["y-completed"]));
        assert_eq!(
            server.rpcs("completion/complete")[0].params()["ref"]["name"],
            "greet"
        );
    }
}

#[tokio::test]
async fn progress_streams_under_the_hosts_token_and_cancelling_stops_the_tool() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let server = world.start("box", server).await;
        let mut host = world.host(way).await;

        let call = json!({"name": "box_progress", "arguments": {"gate": true}, "_meta": {"progressToken": "t"}});
        let id = host.begin("tools/call", call).await;
        for step in 1..=3 {
            let progress = host.wait_for("notifications/progress", step).await;
            assert_eq!(progress["params"]["progressToken"], "t");
            assert_eq!(progress["params"]["progress"], step);
        }
        host.cancel(id).await;
        server
            .wait_for_run(|run| run.state == RunState::Cancelled)
            .await;

        assert_eq!(text(&host.call("box_count", json!({})).await), "1");
        assert!(host.heard(|message| message["id"] == id).is_empty());
    }
}

#[tokio::test]
async fn a_call_that_has_sent_nothing_yet_can_be_cancelled() {
    for way in Way::ALL {
        let world = World::new().await;
        let server = world.start("box", toolbox()).await;
        let mut host = world.host(way).await;
        let id = host.begin_call("box_gate", json!({})).await;
        server.wait_for_runs("gate", 1).await;
        host.cancel(id).await;
        server
            .wait_for_run(|run| run.state == RunState::Cancelled)
            .await;
    }
}

#[tokio::test]
async fn logs_arrive_only_at_the_level_that_the_host_asked_for() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let _server = world.start("box", server).await;
        let mut host = world.host(way).await;
        for level in ["error", "debug"] {
            let mut call = json!({"name": "box_log", "arguments": {"text": level}});
            match way.is_stateless() {
                true => call["_meta"] = json!({"io.modelcontextprotocol/logLevel": level}),
                false => drop(
                    host.result("logging/setLevel", json!({"level": level}))
                        .await,
                ),
            }
            host.result("tools/call", call).await;
        }
        let logs = host.all("notifications/message");
        assert_eq!(logs.len(), 1, "{logs:?}");
        assert_eq!(logs[0]["params"]["data"], "debug");
    }
}

#[tokio::test]
async fn a_log_outside_any_call_reaches_a_host_with_a_session() {
    let world = World::new().await;
    let server = world.start("box", toolbox()).await;
    let mut host = world.host(Way::HTTP).await;
    host.listen(&[]).await;
    server.wait_for_listeners(1).await;
    for level in ["debug", "warning"] {
        server.notify(
            "notifications/message",
            json!({"level": level, "data": level}),
        );
    }
    assert_eq!(
        host.wait_for("notifications/message", 1).await["params"]["data"],
        "warning"
    );
}

#[tokio::test]
async fn each_servers_instructions_reach_the_host() {
    for way in Way::ALL {
        let world = World::new().await;
        let _one = world
            .start("one", toolbox().instructions("Be brief."))
            .await;
        let _two = world
            .start("two", toolbox().stateless().instructions("Be kind."))
            .await;
        let instructions = world.host(way).await.introduction["instructions"].to_string();
        assert!(instructions.contains("Be brief.") && instructions.contains("Be kind."));
    }
}

#[tokio::test]
async fn a_servers_own_error_passes_through() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let broken = Tool::named("broken").returns(Outcome::Error(4711, "out of tea".into()));
        let _server = world.start("box", server.tool(broken)).await;
        let error = world
            .host(way)
            .await
            .error("tools/call", json!({"name": "box_broken"}))
            .await;
        assert_eq!(
            (&error["code"], &error["message"]),
            (&json!(4711), &json!("out of tea"))
        );
    }
}

#[tokio::test]
async fn tool_policy_holds_for_lists_and_calls_and_deny_wins() {
    for (way, only) in Way::ALL
        .into_iter()
        .flat_map(|way| [(way, None), (way, Some("box"))])
    {
        let world = World::new().await;
        let server = toolbox().start().await;
        let mut spec = spec(&server);
        spec.allow_tools = vec!["echo".into(), "c*".into()];
        spec.deny_tools = vec!["count".into()];
        world.agent.add("box", spec).await.unwrap();
        let mut host = crate::host::Host::connect(&world, way, only, json!({})).await;

        let prefix = if only.is_some() { "" } else { "box_" };
        let mut tools = host.tools().await;
        tools.retain(|name| !name.starts_with("mcp_"));
        assert_eq!(tools, [format!("{prefix}echo")]);
        for tool in ["count", "fail"] {
            let error = host
                .error("tools/call", json!({"name": format!("{prefix}{tool}")}))
                .await;
            assert_eq!(error["code"], -32602);
            assert_eq!(error["data"]["code"], "tool_denied");
        }
        assert!(server.runs().is_empty());
    }
}

#[tokio::test]
async fn a_call_reads_and_writes_nothing_in_the_store() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let _server = world.start("box", server).await;
        let mut host = world.host(way).await;
        host.call("box_count", json!({})).await;

        // Work in the background may go on. A call that needed the store would never return.
        let _stalled = world.store.intercept(|_: &StoreCall| true).hold();
        assert_eq!(text(&host.call("box_count", json!({})).await), "2");
    }
}

#[tokio::test]
async fn a_reply_alone_is_json_and_one_after_progress_is_a_stream() {
    for way in [Way::HTTP, Way::STATELESS_HTTP] {
        let world = World::new().await;
        let _server = world.start("box", toolbox().sse_replies()).await;
        let mut host = world.host(way).await;
        let call = json!({"name": "box_progress", "_meta": {"progressToken": 1}});

        let alone = host.post("tools/call", json!({"name": "box_count"})).await;
        assert_eq!(alone.header("content-type"), Some("application/json"));
        let streamed = host.post("tools/call", call.clone()).await;
        assert_eq!(streamed.header("content-type"), Some("text/event-stream"));
        assert_eq!(streamed.rest().await.len(), 4);

        host.client = host.client.header("accept", "application/json");
        let unstreamed = host.post("tools/call", call).await;
        assert_eq!(unstreamed.header("content-type"), Some("application/json"));
        assert_eq!(text(&unstreamed.json().await["result"]), "done");
    }
}

#[tokio::test]
async fn a_silent_call_becomes_a_stream_that_is_kept_alive() {
    let world = World::new().await;
    let server = world.start("box", toolbox()).await;
    let mut host = world.host(Way::STATELESS_HTTP).await;
    let (response, ()) = tokio::join!(
        host.post("tools/call", json!({"name": "box_gate"})),
        async {
            server.wait_for_runs("gate", 1).await;
            tokio::time::pause();
            tokio::time::advance(std::time::Duration::from_secs(16)).await;
            tokio::time::resume();
        }
    );
    assert_eq!(response.header("content-type"), Some("text/event-stream"));
    server.open_gate();
    assert_eq!(text(&response.json().await["result"]), "opened");
}
