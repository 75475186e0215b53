//! A server's requests and log messages go to the caller that caused them, and to nobody else.

use futures_util::FutureExt;
use futures_util::future::join_all;
use mcpkeep_core::Code;
use mcpkeep_testkit::{Outcome, Reply, Tool, wait_until};
use mcpkeep_wire::{Event, LogLevel, Request, ServerRequest, Step};
use serde_json::{Value, json};

use crate::client::{
    Client, DEADLINE, Kind, call, capabilities, finish, next_server_request, notifications, verdict,
};

fn declaring(declared: Value, tool: &str) -> Request {
    Request {
        capabilities: Some(capabilities(declared)),
        ..call(tool, json!({}))
    }
}

fn by(caller: u64, request: Request) -> Request {
    Request { caller, ..request }
}

fn reporting_capabilities() -> Tool {
    Tool::new("declared", |call| async move {
        Outcome::text(call.client_capabilities().to_string())
    })
}

async fn unrouted_server_request(client: &Client) -> ServerRequest {
    match client.event(|e| matches!(e, Event::Request(_))).await {
        Event::Request(asked) => asked,
        _ => unreachable!(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_request_is_answered_in_either_era() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        let mut exchange = client.request(declaring(json!({"elicitation": {}}), "elicit"));
        let asked = next_server_request(&mut exchange).await;
        assert_eq!(asked.method, "elicitation/create");
        assert_eq!(
            asked.params.string("message").unwrap(),
            "What is your name?"
        );
        asked.answer(Ok(json!({"action": "decline"}).into()));
        assert_eq!(finish(exchange).await.unwrap(), r#"{"action":"decline"}"#);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_server_request_is_refused() {
    for kind in Kind::ALL {
        let client = kind.setup().declaring(json!({"roots": {}})).open().await;
        let outcome = client.call("roots").await;
        if Kind::HANDSHAKE.contains(&kind) {
            assert!(outcome.unwrap().contains("-32601"));
        } else {
            assert_eq!(verdict(outcome), (Code::InputRequired, false));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_its_callers_answer_ends_with_its_connection() {
    let questions = [("elicitation", "elicit"), ("roots", "roots")];
    for (kind, (capability, tool)) in Kind::ALL.iter().flat_map(|it| questions.map(|q| (it, q))) {
        let client = kind.open().await;
        let mut exchange = client.request(declaring(json!({capability: {}}), tool));
        let _unanswered = next_server_request(&mut exchange).await;
        client.close().await;
        let outcome = finish(exchange).now_or_never().expect("it is over at once");
        assert_eq!(verdict(outcome).0, Code::ConnectionLost);
    }
}

#[tokio::test(start_paused = true)]
async fn with_two_callers_only_a_stream_can_say_whose_server_request_it_is() {
    for kind in Kind::HANDSHAKE {
        let client = kind.setup().declaring(json!({"roots": {}})).open().await;
        let mut other = client.request(by(1, call("gate", json!({}))));
        let asker = async {
            client.server.wait_for_runs("gate", 1).await;
            let mut exchange = client.request(by(2, call("roots", json!({}))));
            let asked = tokio::select! {
                asked = next_server_request(&mut exchange) => (asked, true),
                asked = unrouted_server_request(&client) => (asked, false),
            };
            assert_eq!(asked.1, kind == Kind::Http);
            asked.0.answer(Ok(json!({"roots": []}).into()));
            assert_eq!(finish(exchange).await.unwrap(), r#"{"roots":[]}"#);
            client.server.open_gate();
        };
        let (step, ()) = tokio::join!(other.next(), asker);
        assert!(matches!(step, Ok(Step::Reply(Ok(_)))), "{step:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_request_that_names_no_call_goes_to_the_only_caller() {
    for kind in Kind::HANDSHAKE {
        let client = kind.open().await;
        let mut exchange = client.request(call("gate", json!({})));
        let ask = async {
            client.server.wait_for_runs("gate", 1).await;
            client.server.ask("roots/list", json!({})).await
        };
        let answer = async {
            let asked = next_server_request(&mut exchange).await;
            asked.answer(Ok(json!({"roots": []}).into()));
        };
        assert_eq!(tokio::join!(ask, answer).0, Ok(json!({"roots": []})));
    }
}

#[tokio::test(start_paused = true)]
async fn a_ping_is_answered_here_and_a_cancelled_server_request_is_withdrawn() {
    for kind in Kind::HANDSHAKE {
        let client = kind.open().await;
        assert_eq!(client.server.ask("ping", json!({})).await, Ok(json!({})));
    }
    let client = Kind::Pipe.open().await;
    let ask = json!({"jsonrpc": "2.0", "id": "q", "method": "roots/list"});
    let rule = client.server.intercept_rpc("tools/call");
    rule.reply(Reply::json(200, ask));
    let mut exchange = client.request(call("count", json!({})));
    let mut asked = next_server_request(&mut exchange).await;
    let cancelled = json!({"requestId": "q"});
    client.server.notify("notifications/cancelled", cancelled);
    tokio::time::timeout(DEADLINE, asked.withdrawn())
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn each_set_of_capabilities_gets_one_session_unless_the_server_is_stateless() {
    for kind in Kind::ALL {
        let setup = kind.setup_with(|b| b.tool(reporting_capabilities()));
        let client = setup.open().await;
        let sets = [
            json!({}),
            json!({"roots": {}}),
            json!({"sampling": {"tools": {}}}),
        ];
        let calls = sets.iter().cycle().take(12).map(|set| async {
            let exchange = client.request(declaring(set.clone(), "declared"));
            assert_eq!(finish(exchange).await.unwrap(), set.to_string());
        });
        join_all(calls).await;
        client.roots_changed().await;
        client.check().await.unwrap();
        let is_handshake = usize::from(Kind::HANDSHAKE.contains(&kind));
        assert_eq!(client.count("notifications/initialized"), 3 * is_handshake);
        let told = || client.count("notifications/roots/list_changed") == is_handshake;
        wait_until("the session with roots to be told", told).await;
    }
}

#[tokio::test(start_paused = true)]
async fn lists_can_come_from_a_callers_own_session() {
    let client = Kind::Http.open().await;
    let roots = mcpkeep_wire::Capabilities::relayable(&json!({"roots": {}}).into());
    let list = || {
        client.list(
            mcpkeep_wire::ListKind::Tools,
            std::time::Duration::from_secs(30),
        )
    };
    list().await.unwrap();
    client.list_as(&roots).await;
    list().await.unwrap();
    let lists = client.server.rpcs("tools/list");
    assert_ne!(
        lists[0].header("mcp-session-id"),
        lists[1].header("mcp-session-id")
    );
    assert_eq!(
        client.server.rpcs("initialize")[1].params()["capabilities"],
        json!({"roots": {}})
    );
}

#[tokio::test(start_paused = true)]
async fn extra_sessions_are_bounded_and_their_loss_is_not_the_connections() {
    let client = Kind::Pipe.open().await;
    for elicitation in [json!(null), json!({}), json!({"url": {}})] {
        for sampling in [json!({}), json!({"tools": {}}), json!({"context": {}})] {
            for roots in [json!(null), json!({})] {
                let set = json!({"elicitation": elicitation, "sampling": sampling, "roots": roots});
                finish(client.request(declaring(set, "count")))
                    .await
                    .unwrap();
            }
        }
    }
    assert_eq!(client.spawner.launches().len(), 19);
    wait_until("idle children to end", || client.spawner.running() == 9).await;

    let extra = || finish(client.request(declaring(json!({"roots": {}}), "count")));
    let rule = client.server.intercept_rpc("tools/call").once();
    rule.drop_connection();
    assert_eq!(verdict(extra().await), (Code::ProcessExited, false));
    extra().await.unwrap();
    assert!(!client.is_lost());
}

#[tokio::test(start_paused = true)]
async fn input_required_can_be_returned_as_it_is() {
    let client = Kind::StatelessHttp.open().await;
    let request = Request {
        return_input_required: true,
        ..declaring(json!({"roots": {}}), "roots")
    };
    let result = client.request(request).reply().await.unwrap().unwrap();
    assert_eq!(json!(result)["resultType"], "input_required");
    assert_eq!(client.count("tools/call"), 1);
}

#[tokio::test(start_paused = true)]
async fn state_is_echoed_exactly_for_one_round_and_rounds_are_bounded() {
    const WITH_STATE: &str = r#"{"resultType":"input_required","requestState":"\u0041"}"#;
    const WITHOUT: &str =
        r#"{"resultType":"input_required","inputRequests":{"k":{"method":"roots/list"}}}"#;
    let client = Kind::StatelessPipe.open().await;
    let answer_with = |result: &'static str| {
        let rule = client.server.intercept_rpc("tools/call");
        let text = move |request: &mcpkeep_testkit::Request| {
            let id = request.raw(&["id"]).unwrap();
            let line = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
            Reply::text(200, line)
        };
        (rule, text)
    };
    for result in [WITH_STATE, WITHOUT] {
        let (rule, text) = answer_with(result);
        rule.once().reply_with(text);
    }
    let mut exchange = client.request(call("count", json!({})));
    next_server_request(&mut exchange)
        .await
        .answer(Ok(json!({}).into()));
    assert_eq!(finish(exchange).await.unwrap(), "1");
    let sent = client.server.requests();
    let [.., second, third] = &sent[..] else {
        panic!("too few rounds")
    };
    assert!(second.body.contains(r#""requestState":"\u0041""#));
    assert!(!second.body.contains("inputResponses"));
    assert_eq!(third.params().get("requestState"), None);
    assert_eq!(third.params()["inputResponses"], json!({"k": {}}));

    let (rule, text) = answer_with(r#"{"resultType":"input_required","requestState":"again"}"#);
    rule.reply_with(text);
    assert_eq!(
        verdict(client.call("count").await),
        (Code::InputRequired, false)
    );
}

#[tokio::test(start_paused = true)]
async fn each_call_gets_the_log_messages_of_its_own_level() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        for (level, heard) in [
            (Some("error"), 0),
            (Some("debug"), 1),
            (Some("info"), 1),
            (Some("error"), 0),
            (None, 0),
        ] {
            let request = Request {
                log_level: level.and_then(LogLevel::parse),
                ..call("log", json!({"text": "hi"}))
            };
            let messages = notifications(client.request(request)).await;
            assert_eq!(messages.len(), heard, "{kind:?} at {level:?}");
        }
        let is_handshake = usize::from(Kind::HANDSHAKE.contains(&kind));
        assert_eq!(client.count("logging/setLevel"), 2 * is_handshake);
        let is_for_the_log = |event: &Event| matches!(event, Event::Log(_, text) if text == "hi");
        assert!(client.events.lock().iter().all(is_for_the_log));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_kind_of_caller_takes_no_tool_from_one_that_has_called() {
    use mcpkeep_wire::{Capabilities, ListKind};

    let client = Kind::Http.open().await;
    let list = || client.list(ListKind::Tools, std::time::Duration::from_secs(30));
    let mut request = call("echo", json!({"text": "hi"}));
    request.tool = list().await.unwrap().items.pop();
    finish(client.request(request)).await.unwrap();
    let first = client.server.rpcs("tools/call").remove(0);
    let listing = client.server.intercept_rpc("tools/list");
    listing.result_with(move |request| {
        let is_first = request.header("mcp-session-id") == first.header("mcp-session-id");
        let name = if is_first { "first" } else { "second" };
        json!({"tools": [{"name": name, "inputSchema": {"type": "object"}}]})
    });

    let second = Capabilities::relayable(&json!({"elicitation": {}}).into());
    client.list_as(&second).await;

    let tools = list().await.unwrap().items;
    assert_eq!(
        Vec::from_iter(tools.iter().map(|it| &*it.key)),
        ["second", "first"]
    );
    assert!(!client.was_listed_for(ListKind::Tools, &second));
}
