//! What a caller's spec may not do. Every address and command here exists only in memory.

use mcpkeep::{Catalog, ManagerBuilder, ServerSpec};
use mcpkeep_server::HttpOptions;
use mcpkeep_testkit::TestServer;
use serde_json::{Value, json};

use crate::client::{Client, secret};
use crate::service::{BOX, SERVERS, Service};

const PRIVATE: &str = "10.1.2.3";
const LINK_LOCAL: &str = "169.254.7.7";

fn server_at(service: &Service, name: &str, address: &str) -> TestServer {
    let server = TestServer::builder().in_memory(&format!("https://{name}.test"));
    service
        .network
        .mount_at(format!("{address}:443").parse().unwrap(), &server);
    service
        .network
        .set_name(&format!("{name}.test"), &[address]);
    server
}

fn public(options: &mut HttpOptions) {
    options.public_url = Some("https://keep.test".into());
}

async fn assert_blocked(client: &Client, server: &TestServer) {
    let status: Value = client
        .put(BOX, json!({"url": server.url()}))
        .await
        .in_state("failed");
    assert_eq!(status["error"]["code"], "address_blocked");
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_command_needs_the_operators_leave_even_from_an_admin() {
    let spec = json!({"command": "local"});
    let service = Service::start().await;
    let server = TestServer::builder().build();
    service.spawner.install("local", &server);
    let admin = service.admin().await.with("mcpkeep-tenant", "default");
    for client in [&*service, &admin] {
        client
            .put(BOX, spec.clone())
            .await
            .refused(403, "not_trusted");
        let set = client.put(SERVERS, json!({"servers": {"box": spec}})).await;
        let error = set.refused(400, "invalid_spec");
        assert!(
            error["message"].to_string().contains("not trusted"),
            "{error}"
        );
    }
    assert!(service.spawner.launches().is_empty());

    let lenient = Service::start_with(|_| {}, |builder| builder.allow_commands(true)).await;
    lenient.spawner.install("local", &server);
    lenient.put(BOX, spec).await.in_state("ready");
}

#[tokio::test]
async fn an_in_process_server_cannot_be_named() {
    let (service, spec) = (Service::start().await, json!({"in_process": "inner"}));
    service
        .put(BOX, spec.clone())
        .await
        .refused(403, "not_allowed");
    service
        .put(SERVERS, json!({"servers": {"box": spec}}))
        .await
        .refused(403, "not_allowed");
}

#[tokio::test]
async fn a_variable_is_never_expanded_even_in_place_of_a_trusted_spec() {
    let variables = |builder: ManagerBuilder| builder.variables(|_| Some(secret("variable")));
    let service = Service::start_with(|_| {}, variables).await;
    let server = service.server("box", |it| it);
    let operators = ServerSpec::remote(server.url()).with_header("X-Key", "${KEY}");
    service
        .agent()
        .add("box", operators.trusted())
        .await
        .unwrap();
    assert_eq!(
        server.requests()[0].header("x-key"),
        Some(&*secret("variable"))
    );

    let spec = json!({"url": server.url(), "headers": {"X-Key": "${KEY}"}});
    service.put(BOX, spec).await.in_state("ready");
    assert_eq!(
        server.rpcs("tools/list").last().unwrap().header("x-key"),
        Some("${KEY}")
    );
}

#[tokio::test]
async fn only_the_default_tenant_of_a_local_service_reaches_private_addresses() {
    let service = Service::start().await;
    let inside = server_at(&service, "inside", PRIVATE);
    assert_blocked(&service.tenant("bob").await, &inside).await;
    assert_blocked(&service, &server_at(&service, "near", LINK_LOCAL)).await;
    service
        .put(BOX, json!({"url": inside.url()}))
        .await
        .in_state("ready");

    let named: fn(&mut HttpOptions) = |options| options.allowed_hosts = vec!["keep".into()];
    for reachable in [public, named] {
        let service = Service::start_with(reachable, |builder| builder).await;
        assert_blocked(&service, &server_at(&service, "inside", PRIVATE)).await;
    }
}

#[tokio::test]
async fn the_operator_opens_a_range_of_private_addresses() {
    let allow = |builder: ManagerBuilder| builder.allow_private("10.1.0.0/16".parse().unwrap());
    let service = Service::start_with(public, allow).await;
    assert_blocked(&service, &server_at(&service, "outside", "10.2.0.1")).await;
    let inside = server_at(&service, "inside", PRIVATE);
    service
        .put(BOX, json!({"url": inside.url()}))
        .await
        .in_state("ready");
}

#[tokio::test]
async fn an_entry_of_the_operators_catalog_keeps_its_trust() {
    let entry =
        json!({"id": "inside", "title": "In", "description": "", "url": "https://inside.test/mcp"});
    let catalog = Catalog::empty().with_json(&json!({"servers": [entry]}).to_string());
    let configure = |options: &mut HttpOptions| {
        public(options);
        options.catalog = catalog.unwrap();
    };
    let service = Service::start_with(configure, |builder| builder).await;
    assert_blocked(&service, &server_at(&service, "inside", PRIVATE)).await;
    service
        .put(BOX, json!({"catalog": "inside"}))
        .await
        .in_state("ready");
    let widened = json!({"catalog": "inside", "headers": {"X-Key": "${KEY}"}});
    service.put(BOX, widened).await.is(400);
}
