use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;
use mcpkeep_testkit::{StdioServer, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::service::{Service, home_with_tools, new_key, request};
use crate::home::{Home, local};

/// These members of each whole line.
fn columns(home: &Home, file: &str, names: &str) -> Value {
    let text = std::fs::read_to_string(home.path(file)).unwrap_or_default();
    let lines = text
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    let pick = |line| {
        let line: Value = serde_json::from_str(line).unwrap();
        assert!(line["duration_ms"].is_number(), "{line}");
        let time = line["time"].as_str().unwrap();
        time.parse::<mcpkeep::Timestamp>().unwrap();
        Value::from_iter(names.split(' ').map(|name| line[name].clone()))
    };
    lines.map(pick).collect()
}

#[tokio::test]
async fn every_way_in_is_logged_with_its_caller_and_never_with_arguments() {
    let (home, _server) = home_with_tools().await;
    let (other_id, other_key) = new_key(&home, "--for-agent default").await;
    let service = Service::start(&home, "--audit-log audit").await;
    let arguments = json!({"text": "hush-hush"});
    let echo = |name: &str| json!({"name": name, "arguments": arguments});

    let echoed = service.mcp(&[], echo("box_echo")).await;
    assert_eq!(echoed["result"]["content"][0]["text"], "hush-hush");
    service.rest("box_echo", &[], arguments.clone()).await;
    service.page("box_fail").await;
    // Another key takes up the MCP session that the first began.
    let terms = json!({"protocolVersion": "2025-03-26", "capabilities": {}});
    let path = "/mcp/default/box";
    let welcome = service.post(path, &[], request("initialize", terms)).await;
    let session = ("mcp-session-id", welcome.header("mcp-session-id").unwrap());
    let call = request("tools/call", echo("echo"));
    service.post(path, &[session], call.clone()).await;
    let as_other = [session, ("authorization", &*other_key)];
    service.post(path, &as_other, call.clone()).await;
    service.post(path, &as_other, json!([call])).await;

    let id = service.key_id.clone();
    let finished = service.stop().await;
    assert_eq!(finished.stderr, "");
    assert_eq!(
        columns(&home, "audit", "via key tenant agent server tool outcome"),
        json!([
            ["mcp", id, "default", "default", "box", "echo", "ok"],
            ["rest", id, "default", "default", "box", "echo", "ok"],
            [
                "page",
                null,
                "default",
                "default",
                "box",
                "fail",
                "tool_error"
            ],
            ["mcp", id, "default", "default", "box", "echo", "ok"],
            ["mcp", other_id, "default", "default", "box", "echo", "ok"],
            ["mcp", other_id, "default", "default", "box", "echo", "ok"],
        ])
    );
    let path = home.path("audit");
    assert!(!std::fs::read_to_string(&path).unwrap().contains("hush"));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn calls_that_reach_no_server_or_take_two_rounds_are_logged_too() {
    let (home, server) = home_with_tools().await;
    home.json(format!("add strict {} --deny-tool echo", server.url()))
        .await;
    let service = Service::start(&home, "--audit-log audit").await;
    for name in ["mcp_list_servers", "nowhere_echo", "strict_echo"] {
        service.mcp(&[], json!({"name": name})).await;
    }
    service.rest("box_echo", &[], json!([])).await;
    let asked = service.mcp(&[], json!({"name": "box_elicit"})).await;
    let answer = json!({
        "name": "box_elicit",
        "requestState": asked["result"]["requestState"],
        "inputResponses": {"mcpkeep-question": {"action": "decline"}},
    });
    service.mcp(&[], answer).await;
    server
        .intercept_rpc("tools/call")
        .once()
        .error(-32000, "no");
    service.mcp(&[], json!({"name": "box_echo"})).await;
    server.intercept_rpc("tools/call").once().drop_reply();
    service.mcp(&[], json!({"name": "box_echo"})).await;

    service.stop().await;
    assert_eq!(
        columns(&home, "audit", "server tool outcome code"),
        json!([
            [null, "mcp_list_servers", "ok", null],
            [null, "nowhere_echo", "invalid", "unknown_tool"],
            ["strict", "echo", "denied", "tool_denied"],
            [null, "box_echo", "invalid", "invalid_arguments"],
            ["box", "elicit", "input_required", null],
            ["box", "elicit", "ok", null],
            ["box", "echo", "rpc_error", null],
            ["box", "echo", "unknown", "outcome_unknown"],
        ])
    );
}

#[tokio::test]
async fn a_call_whose_caller_hangs_up_is_logged_as_cancelled() {
    let (home, server) = home_with_tools().await;
    let service = Service::start(&home, "--audit-log audit").await;
    tokio::select! {
        _ = service.rest("box_gate", &[], json!({})) => panic!("the gate is shut"),
        () = server.wait_for_runs("gate", 1) => {}
    }
    let is_logged = || columns(&home, "audit", "tool outcome") == json!([["gate", "cancelled"]]);
    wait_until("the line", is_logged).await;
}

#[tokio::test]
async fn a_call_that_the_tenants_limit_refuses_is_logged_and_counted_as_limited() {
    let (home, server) = home_with_tools().await;
    let admin = new_key(&home, "--admin").await.1;
    let service = Service::start(&home, "--audit-log audit --max-concurrent-calls 1").await;
    tokio::join!(service.rest("box_gate", &[], json!({})), async {
        server.wait_for_runs("gate", 1).await;
        assert_eq!(service.rest("box_echo", &[], json!({})).await.status, 429);
        service.mcp(&[], json!({"name": "box_count"})).await;
        let read = request("resources/read", json!({"uri": "test://no-tool"}));
        assert_eq!(service.post("/mcp", &[], read).await.status, 429);
        server.open_gate();
    });
    let metrics = service.get("/metrics", &[("authorization", &admin)]).await;
    for count in [r#""limited"} 2"#, r#""cancelled"} 0"#] {
        let series = format!("call_duration_seconds_count{{outcome={count}\n");
        assert!(metrics.body.contains(&series), "{}", metrics.body);
    }

    service.stop().await;
    assert_eq!(
        columns(&home, "audit", "via tool outcome code"),
        json!([
            ["rest", "box_echo", "limited", "overloaded"],
            ["mcp", "box_count", "limited", "overloaded"],
            ["rest", "gate", "ok", null],
        ])
    );
}

#[tokio::test]
async fn a_call_past_the_limit_of_its_mcp_session_is_logged_as_limited() {
    let home = Home::new();
    home.json(format!("add box {}", local(&StdioServer::new())))
        .await;
    let service = Service::start(&home, "--audit-log audit --max-concurrent-calls 0").await;
    let terms = json!({"protocolVersion": "2025-03-26", "capabilities": {}});
    let welcome = service
        .post("/mcp", &[], request("initialize", terms))
        .await;
    let session = [("mcp-session-id", welcome.header("mcp-session-id").unwrap())];
    // One more than the 1,024 that a session may have under way.
    let call = request("tools/call", json!({"name": "box_gate"}));
    let batches = [1000, 25].map(|size| service.post("/mcp", &session, json!(vec![&call; size])));
    let refused = json!([["box_gate", "limited"]]);
    tokio::select! {
        _ = join_all(batches) => panic!("the gate is shut"),
        () = wait_until("the line", || columns(&home, "audit", "tool outcome") == refused) => {}
    }
}

#[tokio::test]
async fn a_call_that_outlasts_the_drain_is_still_logged() {
    let (home, server) = home_with_tools().await;
    let service = Service::start(&home, "--audit-log audit --drain-timeout 0").await;
    let (url, key) = (service.url.clone(), new_key(&home, "").await.1);
    tokio::spawn(async move {
        let url = format!("{url}/v1/agents/default/tools/box_gate/call");
        let headers = [
            ("authorization", &*key),
            ("content-type", "application/json"),
        ];
        let browser = mcpkeep_testkit::Browser::default();
        let _ = browser.try_visit("POST", &url, &headers, "{}").await;
    });
    server.wait_for_runs("gate", 1).await;
    service.stop().await;
    assert_eq!(
        columns(&home, "audit", "tool outcome"),
        json!([["gate", "unknown"]])
    );
}

#[tokio::test]
async fn rotation_under_load_loses_no_line() {
    let (mut home, _server) = home_with_tools().await;
    home.env.insert("MCPKEEP_AUDIT_LOG", "audit".to_owned());
    let service = Service::start(&home, "").await;
    let burst = || join_all([(); 20].map(|()| service.rest("box_echo", &[], json!({}))));
    burst().await;
    std::fs::rename(home.path("audit"), home.path("audit.1")).unwrap();
    service.running.signal(Signal::HUP);
    burst().await;
    wait_until("a new file", || home.path("audit").exists()).await;
    service.rest("box_fail", &[], json!({})).await;
    service.stop().await;

    let tools = |file| columns(&home, file, "tool").as_array().unwrap().clone();
    let (old, new) = (tools("audit.1"), tools("audit"));
    assert!(
        old.len() >= 20 && old.len() + new.len() == 41,
        "{old:?} {new:?}"
    );
    assert_eq!(new.last(), Some(&json!(["fail"])));
}

#[tokio::test]
async fn a_log_that_cannot_be_opened_keeps_serve_from_starting() {
    let home = Home::new();
    for path in ["missing/audit", "."] {
        let refused = home.run(format!("serve --listen 0 --audit-log {path}"));
        assert!(refused.await.exits(2).shows("cannot open the audit log"));
    }
}
