use mcpkeep_testkit::{Page, TestIssuer, TestServer, get};
use serde_json::{Value, json};

use crate::client::{Http, call, stateless};
use crate::signing_in::{App, access};

async fn call_with(server: &TestServer, token: &str) -> Page {
    let client = Http::for_stateless_call(server, "echo");
    let client = client.with("authorization", &format!("Bearer {token}"));
    client.post(&stateless(call("echo"), json!({}))).await
}

#[tokio::test]
async fn a_token_is_good_only_at_its_resource_and_until_the_server_moves() {
    let issuer = TestIssuer::builder().start().await;
    let builder = TestServer::builder().stateless().protected_by(&issuer);
    let (server, neighbour) = (builder.clone().start().await, builder.start().await);
    let app = App::register(&issuer).await;
    let tokens = app.sign_in(&[("resource", &server.url())]).await;
    assert_eq!(call_with(&server, access(&tokens)).await.status, 200);
    assert_eq!(call_with(&neighbour, access(&tokens)).await.status, 401);

    let successor = TestIssuer::builder().start().await;
    server.move_to_issuer(&successor);
    let refused = call_with(&server, access(&tokens)).await;
    let challenge = refused.header("www-authenticate").unwrap();
    let (_, metadata_url) = challenge.split_once("resource_metadata=").unwrap();
    let metadata: Value = get(metadata_url.trim_matches('"')).await.1.parse().unwrap();
    assert_eq!(metadata["authorization_servers"], json!([successor.url()]));
    assert_eq!(server.run_count("echo"), 1);
}

#[tokio::test]
async fn a_tool_needs_every_one_of_its_scopes() {
    let builder = TestServer::builder().hosting_issuer(TestIssuer::builder());
    let server = builder.stateless().tool_scope("echo", "a b").start().await;
    let app = App::register(&server.issuer()).await;
    let refused = call_with(&server, access(&app.sign_in(&[("scope", "a")]).await)).await;
    assert_eq!(refused.status, 403);
    let challenge = refused.header("www-authenticate").unwrap();
    assert!(challenge.contains(r#"error="insufficient_scope", scope="a b""#));
    let tokens = app.sign_in(&[("scope", "b a")]).await;
    assert_eq!(call_with(&server, access(&tokens)).await.status, 200);
}

#[tokio::test]
async fn a_server_may_challenge_only_calls() {
    let builder = TestServer::builder().both_eras().bearer_token("right");
    let server = builder.challenge_only_calls().start().await;
    let anonymous = Http::in_session(&server).await;
    assert_eq!(anonymous.post(&call("echo")).await.status, 401);
    assert_eq!(call_with(&server, "wrong").await.status, 401);
    assert_eq!(call_with(&server, "right").await.status, 200);
}
