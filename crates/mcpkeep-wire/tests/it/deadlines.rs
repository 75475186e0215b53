//! Deadlines, progress and cancellation.

use std::time::Duration;

use mcpkeep_core::Code;
use mcpkeep_testkit::{Outcome, Run, RunState, Tool, wait_until};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::client::{
    DEADLINE, Kind, call, finish, next_server_request, notifications, verdict, watched_call,
};

/// Reports progress twice per deadline.
fn plodding() -> Tool {
    Tool::new("plod", |call| async move {
        let steps = call.arguments()["steps"].as_u64().unwrap();
        for step in 0..steps {
            sleep(DEADLINE / 2).await;
            call.progress(step, steps).await;
        }
        Outcome::text("done")
    })
}

#[tokio::test(start_paused = true)]
async fn a_silent_call_times_out_and_is_cancelled_upstream() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        assert_eq!(verdict(client.call("gate").await), (Code::Timeout, false));
        let cancelled = |run: &Run| run.state == RunState::Cancelled;
        client.server.wait_for_run(cancelled).await;
        let notices = client.count("notifications/cancelled");
        assert_eq!(
            notices,
            usize::from(kind != Kind::StatelessHttp),
            "{kind:?}"
        );
        assert_eq!(client.call("count").await.unwrap(), "1");
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_step_can_be_abandoned_but_dropping_the_exchange_cancels() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        let mut exchange = client.request(call("gate", json!({})));
        for _ in 0..3 {
            assert!(
                timeout(Duration::from_secs(1), exchange.next())
                    .await
                    .is_err()
            );
        }
        let states = || Vec::from_iter(client.server.runs().iter().map(|run| run.state));
        assert_eq!(states(), [RunState::Running]);
        drop(exchange);
        wait_until("the cancellation", || states() == [RunState::Cancelled]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn closing_does_not_end_the_session_before_a_slow_cancellation_has_arrived() {
    for kind in [Kind::Http, Kind::Sse] {
        let client = kind.open().await;
        let slow = client
            .server
            .intercept_rpc("notifications/cancelled")
            .hold();
        let abandoned = timeout(Duration::from_secs(1), client.call("gate"));
        assert!(abandoned.await.is_err());
        tokio::join!(client.close(), async {
            sleep(Duration::from_secs(1)).await;
            assert_eq!(client.server.sessions(), 1, "{kind:?}");
            slow.release();
        });
        let cancelled = |run: &Run| run.state == RunState::Cancelled;
        client.server.wait_for_run(cancelled).await;
    }
}

#[tokio::test(start_paused = true)]
async fn progress_extends_the_deadline_even_unasked_up_to_a_cap() {
    for kind in Kind::ALL {
        let client = kind.setup_with(|b| b.tool(plodding())).open().await;
        let exchange = client.request(call("plod", json!({"steps": 10})));
        assert!(notifications(exchange).await.is_empty());
        let exchange = client.request(call("plod", json!({"steps": 1000})));
        assert_eq!(verdict(finish(exchange).await), (Code::Timeout, false));
    }
}

#[tokio::test(start_paused = true)]
async fn callers_with_the_same_progress_token_each_get_their_own_progress() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        let watch = |steps| {
            let request = watched_call("progress", json!({"steps": steps}));
            notifications(client.request(request))
        };
        let expected = |total: u64| {
            let each = |step| json!({"progressToken": "mine", "progress": step, "total": total});
            Vec::from_iter((1..=total).map(each))
        };
        assert_eq!(tokio::join!(watch(2), watch(3)), (expected(2), expected(3)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_deadline_does_not_run_while_a_server_request_is_open() {
    for kind in Kind::ALL {
        let client = kind.setup().declaring(json!({"roots": {}})).open().await;
        let mut exchange = client.request(call("roots", json!({})));
        let asked = next_server_request(&mut exchange).await;
        let ponder = async {
            sleep(DEADLINE * 3).await;
            asked.answer(Ok(json!({"roots": []}).into()));
        };
        let (outcome, ()) = tokio::join!(finish(exchange), ponder);
        assert_eq!(outcome.unwrap(), r#"{"roots":[]}"#);
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_finds_an_unresponsive_server_and_takes_any_answer() {
    for kind in Kind::ALL {
        let client = kind.open().await;
        let rule = client.server.intercept(|_| true).once();
        rule.error(-32601, "no such method");
        client.check().await.unwrap();
        let _held = client.server.intercept(|_| true).hold();
        assert_eq!(verdict(client.check().await).0, Code::Timeout);
    }
}

#[tokio::test(start_paused = true)]
async fn opening_has_a_deadline_and_leaves_no_child() {
    for kind in Kind::ALL {
        let setup = kind.setup();
        let _held = setup.server.intercept(|_| true).hold();
        assert_eq!(verdict(setup.try_open().await).0, Code::Timeout);
        assert!(timeout(DEADLINE / 2, setup.try_open()).await.is_err());
        wait_until("the children to end", || setup.spawner.running() == 0).await;
    }
}
