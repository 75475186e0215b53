//! A server that no longer knows our MCP session.

use futures_util::future::join_all;
use mcpkeep_core::Code;
use mcpkeep_testkit::{Reply, Request, wait_until};
use mcpkeep_wire::ListKind;
use serde_json::json;

use crate::client::{Kind, Tokens, call, verdict};

#[tokio::test(start_paused = true)]
async fn all_waiters_share_one_handshake_and_each_call_runs_once() {
    for kind in [Kind::Http, Kind::Sse] {
        for status in [404, 400, 401] {
            let tokens = Tokens::new(Some("the-token"), Ok(None));
            let client = kind.setup().with_tokens(&tokens).open().await;
            client.server.forget_sessions(status);
            client.server.clear_requests();
            for outcome in join_all((0..20).map(|_| client.call("count"))).await {
                outcome.unwrap();
            }
            assert_eq!(client.server.run_count("count"), 20);
            assert_eq!(client.count("initialize"), 1, "{kind:?} {status}");
            assert!(tokens.rejections.lock().is_empty());
            client.list_changed(ListKind::Tools).await;
            assert!(!client.is_lost());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_503_repairs_the_session_but_repeats_only_our_own_requests() {
    let client = Kind::Http.open().await;
    client.server.forget_sessions(503);
    assert_eq!(
        verdict(client.call("count").await),
        (Code::ServerError, false)
    );
    assert_eq!(client.count("tools/call"), 1);
    assert_eq!(client.call("count").await.unwrap(), "1");

    client.server.forget_sessions(503);
    assert_eq!(client.names(ListKind::Tools).await[0], "echo");
    assert_eq!(client.count("initialize"), 3);
}

#[tokio::test(start_paused = true)]
async fn an_error_about_the_request_leaves_the_session_alone() {
    for (status, code) in [(400, -32602), (404, -32601)] {
        let client = Kind::Http.open().await;
        let rule = client.server.intercept(Request::is_call);
        rule.error_with(status, code, "no", json!(null));
        let reply = client.request(call("count", json!({}))).reply().await;
        assert_eq!(reply.unwrap().unwrap_err().code, code);
        assert_eq!(client.count("initialize"), 1);
        assert_eq!(client.count("tools/call"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_is_repeated_only_once() {
    let client = Kind::Http.open().await;
    let rule = client.server.intercept(Request::is_call);
    rule.reply(Reply::status(404));
    assert!(verdict(client.call("count").await).1);
    assert_eq!(client.count("tools/call"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stale_token_and_a_forgotten_session_are_both_repaired() {
    for is_challenged in [true, false] {
        let tokens = Tokens::new(Some("old-token"), Ok(Some("new-token")));
        let client = Kind::Http.setup().with_tokens(&tokens).open().await;
        let mut refusal = Reply::status(401);
        if is_challenged {
            refusal = refusal.header("www-authenticate", "Bearer error=\"invalid_token\"");
        }
        let is_stale = |request: &Request| request.bearer() == Some("old-token");
        client.server.intercept(is_stale).reply(refusal);
        client.server.forget_sessions(401);
        assert_eq!(client.call("count").await.unwrap(), "1");
        assert_eq!(tokens.rejections.lock().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_repairs_the_session_and_restores_subscriptions() {
    let setup = Kind::Http.setup_with(|b| b.resource("note://1", "a"));
    let client = setup.open().await;
    client.subscribe("note://1").await.unwrap().unwrap();
    client.server.forget_sessions(404);
    client.check().await.unwrap();
    assert_eq!(client.count("resources/subscribe"), 2);
    client.server.set_resource("note://1", "b");
    let updated = client.notified("notifications/resources/updated").await;
    assert_eq!(updated["uri"], "note://1");
}

#[tokio::test(start_paused = true)]
async fn the_notification_stream_repairs_the_session_with_no_call() {
    for status in [404, 400, 401] {
        let client = Kind::Http.open().await;
        client.server.forget_sessions(status);
        client.server.close_streams();
        client.list_changed(ListKind::Tools).await;
        assert_eq!(client.server.sessions(), 1);
        assert_eq!(client.count("initialize"), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_that_cannot_be_replaced_loses_the_connection() {
    let client = Kind::Http.open().await;
    client.server.forget_sessions(404);
    let rule = client.server.intercept_rpc("initialize");
    rule.reply(Reply::status(502));
    assert_eq!(
        verdict(client.call("count").await),
        (Code::ServerError, true)
    );
    assert!(client.is_lost());
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_ends_the_session() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        drop(client.connection);
        client.server.wait_for_listeners(0).await;
        wait_until("the child to end", || client.spawner.running() == 0).await;
        if kind == Kind::Http {
            client.server.wait_for(|r| r.method == "DELETE").await;
        }
    }
}
