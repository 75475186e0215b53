//! Guarantee 8: a call that may have run is never sent again, and its caller is told which it is.

use std::time::Duration;

use mcpkeep_core::Code;
use mcpkeep_testkit::{Reply, Request};
use serde_json::json;

use crate::client::{Kind, call, finish, next_server_request, verdict};

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_an_unknown_outcome_and_the_tool_ran_once() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        client.server.intercept(Request::is_call).drop_reply();
        let (_, refused) = verdict(client.call("count").await);
        assert!(!refused, "{kind:?}");
        assert_eq!(client.count("tools/call"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_gateway_error_is_an_unknown_outcome() {
    for kind in Kind::HTTP {
        for status in [408, 500, 502, 503, 504] {
            let client = kind.open().await;
            let rule = client.server.intercept(Request::is_call);
            rule.reply(Reply::status(status));
            assert!(!verdict(client.call("count").await).1, "{kind:?} {status}");
            assert_eq!(client.count("tools/call"), 1);
            assert!(!client.is_lost());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_to_a_server_that_is_gone_is_refused() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        client.server.stop().await;
        client.lost().await;
        assert!(verdict(client.call("count").await).1, "{kind:?}");
        assert!(!client.is_lost(), "the loss is reported once");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_refused_and_says_how_long_to_wait() {
    let client = Kind::Http.open().await;
    let reply = Reply::text(429, "slow\x1b[2J down").header("retry-after", "30");
    client.server.intercept(Request::is_call).reply(reply);
    let failure = client.call("count").await.unwrap_err();
    assert!(failure.refused);
    assert_eq!(failure.error.retry_after(), Some(Duration::from_secs(30)));
    let expected = "the server answered HTTP 429: slow\u{fffd}[2J down";
    assert_eq!(failure.error.message(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_broken_stream_is_resumed_by_event_id_after_retry() {
    let retry = Duration::from_secs(3);
    let client = Kind::Http.setup_with(|b| b.resumable(retry)).open().await;
    client.server.intercept(Request::is_call).drop_reply();
    assert_eq!(client.call("count").await.unwrap(), "1");
    let [posted] = &client.server.rpcs("tools/call")[..] else {
        panic!("the call was repeated")
    };
    let resumes = |request: &Request| request.header("last-event-id").is_some();
    let resumed = client.server.wait_for(resumes).await;
    // The conformance suite allows 200 ms more than `retry`.
    let allowed = retry..retry + Duration::from_millis(200);
    assert!(allowed.contains(&(resumed.received - posted.received)));
}

#[tokio::test(start_paused = true)]
async fn a_404_while_resuming_does_not_repeat_the_call() {
    let setup = Kind::Http.setup_with(|b| b.resumable(Duration::from_secs(1)));
    let client = setup.open().await;
    let forget = async {
        client.server.wait_for_runs("count", 1).await;
        client.server.forget_sessions(404);
    };
    client.server.intercept(Request::is_call).drop_reply();
    let (outcome, ()) = tokio::join!(client.call("count"), forget);
    assert_eq!(verdict(outcome), (Code::ConnectionLost, false));
    assert_eq!(client.count("tools/call"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_in_a_later_round_is_an_unknown_outcome() {
    let setup = Kind::StatelessHttp.setup().declaring(json!({"roots": {}}));
    let client = setup.open().await;
    let mut exchange = client.request(call("roots", json!({})));
    let asked = next_server_request(&mut exchange).await;
    let rule = client.server.intercept(Request::is_call);
    rule.reply(Reply::status(429));
    asked.answer(Ok(json!({"roots": []}).into()));
    assert_eq!(verdict(finish(exchange).await), (Code::RateLimited, false));
}

#[tokio::test(start_paused = true)]
async fn closing_fails_calls_in_flight_and_cleans_up_without_an_event() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        let close = async {
            client.server.wait_for_runs("gate", 1).await;
            client.close().await;
        };
        let (outcome, ()) = tokio::join!(client.call("gate"), close);
        assert_eq!(verdict(outcome), (Code::ConnectionLost, false));
        assert!(verdict(client.call("count").await).1);
        assert_eq!(client.spawner.running(), 0);
        let deletes = client.server.requests_where(|r| r.method == "DELETE");
        assert_eq!(deletes.len(), usize::from(kind == Kind::Http));
        assert!(!client.is_lost());
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_that_could_not_be_ended_is_ended_later() {
    let client = Kind::Http.open().await;
    let outage = mcpkeep_testkit::Reply::status(503);
    client
        .server
        .intercept(|r| r.method == "DELETE")
        .times(3)
        .reply(outage);
    client.close().await;
    assert_eq!(client.server.sessions(), 1);
    mcpkeep_testkit::wait_until("the session to end", || client.server.sessions() == 0).await;
    assert_eq!(
        client.server.requests_where(|r| r.method == "DELETE").len(),
        4
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_before_the_first_step() {
    let client = Kind::Pipe.open().await;
    drop(client.request(call("count", json!({}))));
    assert_eq!(client.call("count").await.unwrap(), "1");
    assert_eq!(client.count("notifications/cancelled"), 0);
}
