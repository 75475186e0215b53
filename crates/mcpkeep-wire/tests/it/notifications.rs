//! Opening and reopening the notification stream, without disturbing calls.

use std::time::Duration;

use mcpkeep_core::Code;
use mcpkeep_testkit::{Reply, Request, Tool};
use mcpkeep_wire::ListKind;
use serde_json::json;
use tokio::time::sleep;

use crate::client::Kind;

const WITH_STREAM: [Kind; 2] = [Kind::Http, Kind::StatelessHttp];
const HOUR: Duration = Duration::from_secs(60 * 60);

fn opens_stream(request: &Request) -> bool {
    request.is_stream() || request.is_rpc("subscriptions/listen")
}

#[tokio::test(start_paused = true)]
async fn a_change_right_after_opening_is_not_missed() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        assert!(client.events.lock().is_empty());
        client.server.add_tool(Tool::named("new"));
        client.list_changed(ListKind::Tools).await;
        client.server.set_resource("note://1", "a");
        client.list_changed(ListKind::Resources).await;
        client.list_changed(ListKind::Templates).await;
        assert!(client.events.lock().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_opens_late_announces_a_change() {
    for kind in WITH_STREAM {
        let setup = kind.setup();
        let held = setup.server.intercept(opens_stream).hold();
        let client = setup.open().await;
        assert!(client.events.lock().is_empty());
        held.release();
        client.list_changed(ListKind::Tools).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_stream_has_no_time_out_and_causes_no_traffic() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        client.check().await.unwrap();
        client.server.clear_requests();
        sleep(24 * HOUR).await;
        assert!(client.server.requests().is_empty());
        client.server.add_prompt("new", "text");
        client.list_changed(ListKind::Prompts).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_ended_stream_is_reopened_and_the_lists_are_stale() {
    for kind in WITH_STREAM {
        let client = kind.open().await;
        client.server.close_streams();
        client.list_changed(ListKind::Tools).await;
        client.server.drop_streams();
        client.list_changed(ListKind::Tools).await;
        client.reopen_streams();
        client.list_changed(ListKind::Tools).await;
        client.server.wait_for_listeners(1).await;
        assert_eq!(client.server.requests_where(opens_stream).len(), 4);
        assert!(!client.is_lost());
    }
    let client = Kind::StatelessPipe.open().await;
    client.server.end_subscriptions();
    client.list_changed(ListKind::Tools).await;
    assert_eq!(client.count("subscriptions/listen"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_keeps_ending_backs_off_and_leaves_calls_alone() {
    for reply in [Reply::events(": hello\n\n"), Reply::status(500)] {
        let setup = Kind::Http.setup();
        setup.server.intercept(opens_stream).reply(reply);
        let client = setup.open().await;
        sleep(HOUR).await;
        let attempts = client.server.requests_where(opens_stream).len();
        assert!((60..140).contains(&attempts), "{attempts}");
        assert_eq!(client.call("count").await.unwrap(), "1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_resumed_from_its_id_no_sooner_than_asked() {
    let primed = Reply::events("id: 7\nretry: 90000\ndata:\n\n");
    let busy = Reply::status(429).header("retry-after", "90");
    for (reply, id) in [(primed, Some("7")), (busy, None)] {
        let setup = Kind::Http.setup();
        setup.server.intercept(opens_stream).once().reply(reply);
        let client = setup.open().await;
        sleep(HOUR).await;
        let opened = client.server.requests_where(opens_stream);
        assert_eq!(opened[1].header("last-event-id"), id);
        assert!(opened[1].received >= opened[0].received + Duration::from_secs(90));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_with_no_stream_is_asked_once() {
    for kind in WITH_STREAM {
        for reply in [Reply::status(405), Reply::status(404), Reply::status(501)] {
            let setup = kind.setup();
            setup.server.intercept(opens_stream).reply(reply);
            let client = setup.open().await;
            sleep(HOUR).await;
            assert_eq!(client.server.requests_where(opens_stream).len(), 1);
            assert!(client.events.lock().is_empty());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stateless_server_with_nothing_to_announce_gets_no_stream() {
    let setup = Kind::StatelessHttp.setup_with(|b| b.capabilities(json!({"tools": {}})));
    assert_eq!(setup.open().await.count("subscriptions/listen"), 0);
}

#[tokio::test(start_paused = true)]
async fn an_sse_stream_that_ends_is_a_lost_session() {
    let client = Kind::Sse.open().await;
    client.server.close_streams();
    assert_eq!(client.lost().await.error.code(), Code::ConnectionLost);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_lasts_until_it_is_ended() {
    for kind in Kind::ALL {
        let setup = kind.setup_with(|b| b.resource("note://1", "a").resource("note://2", "a"));
        let client = setup.open().await;
        for uri in ["note://1", "note://2"] {
            client.subscribe(uri).await.unwrap().unwrap();
        }
        if WITH_STREAM.contains(&kind) {
            client.server.drop_streams();
            client.list_changed(ListKind::Tools).await;
        }
        client.unsubscribe("note://1").await;
        sleep(HOUR).await;
        client.events.lock().clear();
        client.server.set_resource("note://1", "b");
        client.server.set_resource("note://2", "b");
        let updated = client.notified("notifications/resources/updated").await;
        assert_eq!(updated, json!({"uri": "note://2"}), "{kind:?}");
        sleep(HOUR).await;
        assert!(client.events.lock().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_subscription_is_not_kept() {
    for (kind, method) in [
        (Kind::Http, "resources/subscribe"),
        (Kind::StatelessHttp, "subscriptions/listen"),
    ] {
        let client = kind.open().await;
        client.server.intercept_rpc(method).error(-32602, "no");
        for _ in 0..2 {
            let refusal = client.subscribe("note://1").await.unwrap().unwrap_err();
            assert_eq!(refusal.code, -32602);
        }
        client.server.add_tool(Tool::named("new"));
        client.list_changed(ListKind::Tools).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_may_have_one_message_on_each_line() {
    let setup = Kind::StatelessHttp.setup();
    setup.server.intercept(opens_stream).reply_with(|request| {
        let params = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": request.id()}});
        let lines = ["subscriptions/acknowledged", "tools/list_changed"].map(|name| {
            let method = format!("notifications/{name}");
            format!(
                "{}\n",
                json!({"jsonrpc": "2.0", "method": method, "params": params})
            )
        });
        Reply::json(200, json!({}))
            .body(lines.concat())
            .then_stall()
    });
    let client = setup.open().await;
    client.list_changed(ListKind::Tools).await;
}
