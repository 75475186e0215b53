//! A call that fails on a working connection says what would help.

use std::time::Duration;

use mcpkeep::Code;
use mcpkeep_testkit::{Outcome, Reply, Request, Tool};
use serde_json::json;

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn an_http_refusal_of_one_call_has_advice_that_fits_it() {
    let described = r#"Bearer error_description="no seat is left""#;
    for (reply, code, words) in [
        (Reply::status(402), Code::Forbidden, "this account"),
        (
            Reply::status(403).header("www-authenticate", described),
            Code::Forbidden,
            "no seat is left",
        ),
        (
            Reply::status(413),
            Code::MessageTooLarge,
            "the server's own limit",
        ),
        (Reply::status(422), Code::ServerError, "check its arguments"),
        (
            Reply::status(429).header("retry-after", "12"),
            Code::RateLimited,
            "in 12 s",
        ),
        (
            Reply::events("").then_stall(),
            Code::OutcomeUnknown,
            "<timeout>",
        ),
    ] {
        let scene = Scene::new(Shape::Http).await;
        let process = scene.ready().await;
        scene.server.intercept(Request::is_call).once().reply(reply);

        let error = fails_with(code, call(&process, "count").await);

        assert!(error.hint().is_some());
        crate::world::assert_says(&error, words);
        assert_echoes(&process).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_over_the_limit_fails_its_call_and_not_the_server() {
    const LIMIT: usize = 1 << 16;
    for shape in Shape::ALL {
        let huge = Tool::new("huge", |_| async { Outcome::text("x".repeat(LIMIT)) });
        let scene = Scene::with(shape, |server| server.tools(Tool::builtins()).tool(huge)).await;
        let opening = scene
            .world
            .open_with(|builder| builder.max_message_bytes(LIMIT));
        let process = opening.await;
        assert_ready(&scene.add(&process).await);

        fails_with(Code::MessageTooLarge, call(&process, "huge").await);

        pass(Duration::from_secs(60)).await;
        assert_echoes(&process).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_that_must_be_opened_first_is_shown_if_it_is_on_the_web() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.ready().await;
    let data = json!({"elicitations": [
        {"mode": "url", "url": "javascript:alert(1)", "message": "Run this"},
        {"mode": "url", "url": "https://docs.test/connect?id=1", "message": "Connect\u{1b}[2J"},
    ]});
    let calls = scene.server.intercept(Request::is_call);
    calls.error_with(200, -32042, "no account is connected", data);

    let error = fails_with(Code::InputRequired, call(&process, "count").await);

    let message = error.message();
    assert!(
        message.contains("https://docs.test/connect?id=1"),
        "{message}"
    );
    assert!(!message.contains("javascript") && !message.contains('\u{1b}'));
}
