//! A call that was refused is repeated once, and one that may have run never is.

use futures_util::future::join_all;
use mcpkeep::Code;
use mcpkeep_testkit::{Reply, Request, Tool};
use serde_json::json;

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn at_most_once_a_forgotten_session_costs_one_handshake_and_no_call() {
    for status in [404, 400, 401] {
        let scene = Scene::new(Shape::Http).await;
        let process = scene.ready().await;
        scene.server.forget_sessions(status);

        join_all((0..5).map(|_| assert_echoes(&process))).await;

        let counts = (scene.server.run_count("echo"), scene.handshakes());
        assert_eq!(counts, (5, 2), "after {status}");
        assert_ready(&process.status(NAME).await.unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn at_most_once_a_call_that_found_no_connection_is_sent_after_the_repair() {
    let scene = Scene::with(Shape::Http, |server| server.without_get_stream()).await;
    let process = scene.ready().await;
    scene.server.restart().await;
    pass(SECOND).await;
    // The name fails to resolve once, and then works again.
    let address = scene.world.network.dialled()[0].ip().to_string();
    let network = &scene.world.network;
    network.set_answers("docs.test", &[&[], &[&address]]);

    assert_echoes(&process).await;

    assert_eq!(scene.server.rpcs("tools/call").len(), 1);
    assert_eq!(scene.handshakes(), 2);
}

#[tokio::test(start_paused = true)]
async fn at_most_once_a_call_that_is_refused_again_is_given_up() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.ready().await;
    let calls = scene.server.intercept(Request::is_call);
    let refusals = calls.reply(Reply::status(404));

    let error = call(&process, "count").await.unwrap_err();

    assert_ne!(error.code(), Code::OutcomeUnknown);
    assert_eq!(refusals.hits(), 2);
}

#[tokio::test(start_paused = true)]
async fn at_most_once_a_lost_reply_is_an_unknown_outcome_and_the_next_call_works() {
    for shape in Shape::ALL {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;
        scene.server.intercept(Request::is_call).once().drop_reply();

        fails_with(Code::OutcomeUnknown, call(&process, "count").await);

        assert_eq!(call(&process, "count").await.unwrap().text(), "2");
        pass(5 * MINUTE).await;
        assert_eq!(scene.server.run_count("count"), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn at_most_once_a_gateways_error_is_an_unknown_outcome() {
    for status in [500, 502, 503, 504] {
        let scene = Scene::new(Shape::Http).await;
        let process = scene.ready().await;
        let calls = scene.server.intercept(Request::is_call);
        calls.replace_reply(Reply::status(status));

        fails_with(Code::OutcomeUnknown, call(&process, "count").await);

        pass(MINUTE).await;
        assert_eq!(scene.server.run_count("count"), 1, "after {status}");
        assert_ready(&process.status(NAME).await.unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_caller_who_saw_the_connection_die_never_reads_ready() {
    for shape in [Shape::Sse, Shape::Child, Shape::StatelessChild] {
        let scene = Scene::new(shape).await;
        let process = scene.ready().await;
        scene.server.intercept(Request::is_call).drop_reply();

        fails_with(Code::OutcomeUnknown, call(&process, "count").await);

        let status = process.status(NAME).await.unwrap();
        assert_eq!(status.state.as_str(), "retrying");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limited_call_is_not_repeated_and_says_how_long_to_wait() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.ready().await;
    let slow_down = Reply::status(429).header("retry-after", "60");
    let limit = scene.server.intercept(Request::is_call).reply(slow_down);

    let error = fails_with(Code::RateLimited, call(&process, "count").await);

    assert_eq!((limit.hits(), error.retry_after()), (1, Some(MINUTE)));
    assert_ready(&process.status(NAME).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn at_most_once_a_header_mismatch_is_repeated_with_the_new_schema() {
    let scene = Scene::new(Shape::StatelessHttp).await;
    let process = scene.ready().await;
    let mirrored = json!({"text": {"type": "string", "x-mcp-header": "Text"}});
    let changed = Tool::echo().properties(mirrored);
    scene.server.set_tools_silently([changed]);

    assert_echoes(&process).await;

    let calls = scene.server.rpcs("tools/call");
    let sent: Vec<_> = calls.iter().map(|it| it.header("mcp-param-text")).collect();
    assert_eq!(sent, [None, Some("hello")]);
    assert_eq!(scene.server.run_count("echo"), 1);
}
