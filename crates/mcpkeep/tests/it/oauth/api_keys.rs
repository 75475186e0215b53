//! A server that answers 401, and has no OAuth provider.

use mcpkeep::Code;
use mcpkeep_testkit::{Reply, Request, TestServer};

use super::scene::*;
use crate::world::{World, spec};

#[tokio::test(start_paused = true)]
async fn a_rejected_key_is_reported_in_the_servers_words_and_the_hint_names_the_header() {
    let world = World::in_memory();
    let server = world.server("mcp", TestServer::builder()).await;
    server
        .intercept(|request| request.header("x-api-key") == Some("mistyped-key"))
        .reply(Reply::text(401, "no such key as mistyped-key"));
    let process = world.open().await;
    let with_key = |key: &str| spec(&server).with_header("X-Api-Key", key);

    let status = process.add(NAME, with_key("mistyped-key")).await.unwrap();

    let error = assert_state(&status, "needs_auth", Code::OAuthUnavailable);
    assert_says(&error, "HTTP 401: no such key");
    assert_says(&error, "<headers>");
    assert_says(&error, "<GiveToken docs>");
    assert!(!error.message().contains("mistyped-key"), "{error}");
    process.add(NAME, with_key("right-key")).await.unwrap();
    echo(&process).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_after_one_call_got_a_401_that_no_sign_in_can_mend() {
    for verb in ["reconnect", "enable", "add"] {
        let world = World::in_memory();
        let server = world.server("mcp", TestServer::builder()).await;
        let (host, person) = (world.open().await, world.open().await);
        host.add(NAME, spec(&server)).await.unwrap();
        let refusal = Reply::text(401, "the backend is restarting");
        server.intercept(Request::is_call).once().reply(refusal);

        let error = echo(&host).await.unwrap_err();
        assert_eq!(error.code(), Code::OAuthUnavailable);
        assert_says(&error, "<Reconnect docs>");
        person.wait_for_state(NAME, "needs_auth").await;

        let status = match verb {
            "reconnect" => person.reconnect(NAME).await,
            "enable" => host.enable(NAME).await,
            _ => person.add(NAME, spec(&server)).await,
        };
        assert!(status.unwrap().state.is_ready(), "after {verb}");
        host.wait_for_state(NAME, "ready").await;
        echo(&host).await.unwrap();
    }
}
