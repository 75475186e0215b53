//! Credentials: sending them, replacing them, and keeping them out of errors.

use http::HeaderMap;
use mcpkeep_core::{Code, Error};
use mcpkeep_testkit::{Reply, Request};
use mcpkeep_wire::ListKind;
use serde_json::json;

use crate::client::{DEADLINE, Kind, Tokens, call, verdict};

#[tokio::test(start_paused = true)]
async fn a_rejected_token_is_replaced_and_the_call_runs_once() {
    for kind in Kind::HTTP {
        let tokens = Tokens::new(Some("old-token"), Ok(Some("new-token")));
        let setup = kind.setup_with(|b| b.bearer_token("old-token"));
        let client = setup.with_tokens(&tokens).open().await;
        client
            .server
            .reconfigure(|b| b.unprotected().bearer_token("new-token"));
        assert_eq!(client.call("count").await.unwrap(), "1");
        assert_eq!(*tokens.rejections.lock(), [Some("old-token".into())]);
        assert_eq!(client.count("tools/call"), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bare_401_about_the_token_keeps_the_session() {
    let tokens = Tokens::new(Some("old-token"), Ok(Some("new-token")));
    let client = Kind::Http.setup().with_tokens(&tokens).open().await;
    let is_stale = |request: &Request| request.bearer() == Some("old-token");
    client.server.intercept(is_stale).reply(Reply::status(401));
    assert_eq!(client.call("count").await.unwrap(), "1");
    assert_eq!(tokens.rejections.lock().len(), 1);
    assert_eq!(client.count("notifications/initialized"), 1);
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_401_has_its_own_code_and_the_challenge() {
    let outage = Error::new(Code::IssuerUnavailable, "down");
    let cases = [
        (None, Code::CredentialRejected, 1),
        (Some(Tokens::new(None, Ok(None))), Code::SignInRequired, 1),
        (
            Some(Tokens::new(Some("a"), Ok(None))),
            Code::SignInRequired,
            1,
        ),
        (
            Some(Tokens::new(Some("a"), Ok(Some("b")))),
            Code::NewTokenRejected,
            2,
        ),
        (
            Some(Tokens::new(Some("a"), Err(outage))),
            Code::IssuerUnavailable,
            1,
        ),
    ];
    for (tokens, code, requests) in cases {
        let mut setup = Kind::Http.setup_with(|b| b.bearer_token("right").challenge_scope("read"));
        if let Some(tokens) = &tokens {
            setup = setup.with_tokens(tokens);
        }
        let failure = setup.try_open().await.unwrap_err();
        assert_eq!((failure.error.code(), failure.refused), (code, true));
        assert_eq!(failure.challenge.unwrap().scope.unwrap(), "read");
        assert_eq!(setup.server.rpcs("initialize").len(), requests);
        assert_eq!(setup.server.requests().len(), requests + 1, "one probe");
    }
}

#[tokio::test(start_paused = true)]
async fn a_403_spends_no_token_and_says_whether_scope_would_help() {
    let tokens = Tokens::new(Some("the-token"), Ok(Some("another")));
    let client = Kind::Http.setup().with_tokens(&tokens).open().await;
    let challenge = r#"Bearer error="insufficient_scope", scope="write""#;
    for reply in [
        Reply::status(403).header("www-authenticate", challenge),
        Reply::status(403),
    ] {
        client
            .server
            .intercept(Request::is_call)
            .once()
            .reply(reply);
    }
    let failure = client.call("count").await.unwrap_err();
    assert_eq!(failure.error.code(), Code::InsufficientScope);
    assert_eq!(failure.challenge.unwrap().scope.unwrap(), "write");
    assert_eq!(verdict(client.call("count").await), (Code::Forbidden, true));
    assert!(tokens.rejections.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_stream_whose_401_persists_loses_the_connection() {
    for kind in [Kind::Http, Kind::StatelessHttp] {
        for challenge in [Some("Bearer"), None] {
            let tokens = Tokens::new(Some("the-token"), Ok(None));
            let client = kind.setup().with_tokens(&tokens).open().await;
            let refusal = challenge
                .into_iter()
                .fold(Reply::status(401), |reply, challenge| {
                    reply.header("www-authenticate", challenge)
                });
            client.server.intercept(|_| true).reply(refusal);
            client.server.close_streams();
            assert_eq!(client.lost().await.error.code(), Code::SignInRequired);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_401_for_the_stream_alone_is_no_fault() {
    let setup = Kind::Http.setup();
    let rule = setup.server.intercept(Request::is_stream);
    rule.reply(Reply::status(401));
    let client = setup.open().await;
    tokio::time::sleep(DEADLINE).await;
    assert_eq!(client.call("count").await.unwrap(), "1");
    assert_eq!(client.server.requests_where(Request::is_stream).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn new_headers_apply_to_the_next_request() {
    let client = Kind::Http.setup().with_header("x-team", "a").open().await;
    let requests = client.server.requests();
    assert!(requests.iter().all(|r| r.header("x-team") == Some("a")));
    let mut headers = HeaderMap::new();
    headers.insert("x-team", "b".parse().unwrap());
    client.set_headers(headers);
    client.call("count").await.unwrap();
    let sent = &client.server.rpcs("tools/call")[0];
    assert_eq!(sent.header("x-team"), Some("b"));
}

#[tokio::test(start_paused = true)]
async fn secrets_that_a_server_echoes_are_hidden() {
    const ECHO: &str = "bad token-marker or key-marker";
    const HIDDEN: &str = "bad [redacted] or [redacted]";
    let tokens = Tokens::new(Some("token-marker"), Ok(None));
    let setup = Kind::Http.setup().with_header("x-key", "Key key-marker");
    let client = setup.with_tokens(&tokens).open().await;
    let once = || client.server.intercept(Request::is_call).once();
    for reply in [
        Reply::text(500, ECHO),
        Reply::json(500, json!({"why": ECHO})),
        Reply::html(200, ECHO),
    ] {
        once().reply(reply);
        let message = client.call("count").await.unwrap_err().to_string();
        assert!(message.contains(HIDDEN), "{message}");
    }
    once().error_with(422, -32602, ECHO, json!(ECHO));
    let reply = client.request(call("count", json!({}))).reply().await;
    let error = reply.unwrap().unwrap_err();
    assert_eq!(
        json!(error),
        json!({"code": -32602, "message": HIDDEN, "data": HIDDEN})
    );

    client
        .server
        .intercept_rpc("tools/list")
        .error(-32000, ECHO);
    let failure = client.list(ListKind::Tools, DEADLINE).await.unwrap_err();
    assert!(failure.to_string().contains(HIDDEN), "{failure}");
}
