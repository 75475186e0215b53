//! Credentials over plain HTTP.

use mcpkeep_core::Code;
use mcpkeep_core::hint::Part;

use super::world::*;
use crate::http::{AddressPolicy, HttpClient, HttpRequest, Proxy};

fn with_credentials(target: &str) -> HttpRequest {
    let mut request = post(target);
    request.has_credentials = true;
    request
}

async fn assert_refused(client: &HttpClient, target: &str) {
    let failure = client.send(with_credentials(target)).await.unwrap_err();
    assert_eq!(
        (failure.error.code(), failure.sent),
        (Code::AddressBlocked, false),
        "{target}"
    );
    assert!(
        failure
            .error
            .next_step()
            .unwrap()
            .has(Part::field("allow_http"))
    );
}

#[tokio::test(start_paused = true)]
async fn credentials_go_to_a_public_address_only_when_allowed_even_on_an_open_connection() {
    let world = World::new();
    world.name("wiki.internal", &[PUBLIC]);
    let (site, client) = (world.site(PUBLIC).await, world.client());
    fetch(&client, get(SERVER)).await.unwrap();

    for target in [SERVER, "http://wiki.internal/mcp", "http://203.0.113.1/mcp"] {
        assert_refused(&client, target).await;
    }
    assert_eq!((site.requests().len(), site.connections()), (1, 1));

    let mut allowed = with_credentials(SERVER);
    allowed.address_policy = AddressPolicy::any().allow_http(true);
    assert_eq!(fetch(&client, allowed).await.unwrap(), "hello");
}

#[tokio::test(start_paused = true)]
async fn of_a_names_addresses_only_those_that_are_not_public_get_credentials() {
    for address in ["10.1.2.3", "127.0.0.1"] {
        let world = World::new();
        world.name("mcp.test", &[PUBLIC, address]);
        let _site = world.site(address).await;
        let body = fetch(&world.client(), with_credentials(SERVER)).await;
        assert_eq!(body.unwrap(), "hello");
        assert_eq!(world.dialled(), [format!("{address}:80")]);
    }
}

#[tokio::test(start_paused = true)]
async fn behind_a_proxy_neither_the_server_nor_the_proxy_may_be_public() {
    let world = World::new();
    world.name("inner.test", &["10.1.2.3"]);
    let through = |proxy| world.client_with(Proxy::Url(url(proxy)), &[]);
    let (private, public) = (through("http://10.0.0.8"), through("http://203.0.113.8"));

    assert_refused(&private, SERVER).await;
    assert_refused(&private, "http://only-the-proxy-knows.test/mcp").await;
    assert_refused(&public, "http://inner.test/mcp").await;
    assert_eq!(world.dialled(), [""; 0]);

    let proxy = world.site("10.0.0.8").await;
    let inner = with_credentials("http://inner.test/mcp");
    private.send(inner).await.unwrap();
    assert_eq!(proxy.requests().len(), 1);
}
