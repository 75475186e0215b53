//! Entries whose key goes in a header of their own, and a registry's variables.

use mcpkeep::{Catalog, Code};
use mcpkeep_testkit::{Reply, Request, TestServer};
use serde_json::{Value, json};

use super::registry::{item_with, samples, start};
use crate::oauth::scene::{NAME, assert_state, echo};
use crate::world::World;

#[tokio::test(start_paused = true)]
async fn a_pasted_key_goes_in_the_headers_that_the_entry_names() {
    type Headers = &'static [(&'static str, &'static str)];
    let table: [(Value, &str, Headers); 3] = [
        (
            json!({"X-Api-Key": "${KEY}"}),
            "right-key",
            &[("x-api-key", "right-key")],
        ),
        (
            json!({"Authorization": "Token ${KEY}"}),
            "right-key",
            &[("authorization", "Token right-key")],
        ),
        (
            json!({"X-App": "${APP}", "X-Key": "${KEY}"}),
            "app,key",
            &[("x-app", "app"), ("x-key", "key")],
        ),
    ];
    for (headers, pasted, wanted) in table {
        let world = World::in_memory();
        let server = world.server("acme", TestServer::builder()).await;
        let lacks_key = move |it: &Request| {
            wanted
                .iter()
                .any(|(name, value)| it.header(name) != Some(value))
        };
        server.intercept(lacks_key).reply(Reply::status(401));
        let process = world.open().await;
        let file = json!({"servers": [{"id": "acme", "url": server.url(), "headers": headers}]});
        let catalog = Catalog::empty().with_json(&file.to_string()).unwrap();
        let spec = catalog.get(&process.manager, "acme").await.unwrap().spec();

        let asking = process.add(NAME, spec).await.unwrap();
        let error = assert_state(&asking, "needs_auth", Code::OAuthUnavailable);
        assert!(
            error.message().to_lowercase().contains(wanted[0].0),
            "{error}"
        );
        let wrong = process.set_token(NAME, "wrong,wrong").await.unwrap();
        assert_state(&wrong, "needs_auth", Code::TokenRejected);
        assert!(
            process
                .set_token(NAME, pasted)
                .await
                .unwrap()
                .state
                .is_ready()
        );
        let kept = process.set_token(NAME, "wrong,again").await.unwrap_err();
        assert_eq!(kept.code(), Code::TokenRejected);

        echo(&process).await.unwrap();
        assert!(server.requests_where(|it| it.bearer().is_some()).is_empty());
    }
}

#[tokio::test]
async fn a_registrys_defaults_are_used_and_its_required_headers_are_asked_for() {
    let (_world, process, registry) = start(&[]).await;
    let url = "https://remote.test/mcp";
    let with_headers = |headers: Value| json!({"url": url, "headers": headers});
    let table = [
        (
            json!({"url": "https://{region}.remote.test:{port}/mcp",
                "variables": {"region": {"default": "eu", "isRequired": true}, "port": {"default": 8443}}}),
            json!({"url": "https://eu.remote.test:8443/mcp"}),
        ),
        (
            with_headers(
                json!([{"name": "X-Key", "isRequired": true, "isSecret": true}, {"name": "X-Optional"}]),
            ),
            json!({"url": url, "token_headers": {"X-Key": "{token}"}}),
        ),
        (
            with_headers(
                json!([{"name": "Authorization", "value": "Token {key}", "variables": {"key": {"isRequired": true}}}]),
            ),
            json!({"url": url, "token_headers": {"Authorization": "Token {token}"}}),
        ),
        (
            with_headers(json!([
                {"name": "X-Region", "isRequired": true, "default": "eu"},
                {"name": "X-Api", "value": "v{n}", "variables": {"n": {"default": "2"}}},
            ])),
            json!({"url": url, "headers": {"X-Api": "v2", "X-Region": "eu"}}),
        ),
        (
            with_headers(json!([
                {"name": "Authorization", "value": "Bearer {key}", "isRequired": true},
                {"name": "Host", "value": "internal"}, {"name": "Bad name", "value": "x"}, 7,
            ])),
            json!({"url": url}),
        ),
        (
            json!({"url": "https://{org}.remote.test", "variables": {"org": {"isRequired": true}}}),
            Value::Null,
        ),
        (
            json!({"url": "{base}/mcp", "variables": {"base": {"default": "http://remote.test"}}}),
            Value::Null,
        ),
    ];
    let mut expected = Vec::new();
    for (number, (mut remote, spec)) in table.into_iter().enumerate() {
        remote["type"] = json!("streamable-http");
        registry.publish(item_with(
            &format!("a/{number}"),
            "remotes",
            json!([remote]),
        ));
        expected.extend(Some(spec).filter(Value::is_object));
    }
    registry.sync(&process).await.unwrap();

    let entries = samples(&process.manager).await;
    assert_eq!(
        Vec::from_iter(entries.iter().map(|it| json!(it.spec()))),
        expected
    );
}
