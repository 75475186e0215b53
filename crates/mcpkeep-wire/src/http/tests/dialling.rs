use mcpkeep_core::Code;

use super::world::*;

#[tokio::test(start_paused = true)]
async fn localhost_is_either_loopback_address_whatever_the_resolver_says() {
    for ip in ["127.0.0.1", "::1"] {
        let world = World::new();
        world.name("localhost", &[PUBLIC]);
        let _site = world.site(ip).await;
        assert_eq!(
            fetch(&world.client(), get("http://localhost/mcp"))
                .await
                .unwrap(),
            "hello"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_that_hangs_gives_way_to_the_other_family() {
    let world = World::new();
    world.name("mcp.test", &["2001:db8::1", "2001:db8::2", PUBLIC]);
    world.hang("2001:db8::1", 80);
    let _site = world.site(PUBLIC).await;
    assert_eq!(fetch(&world.client(), get(SERVER)).await.unwrap(), "hello");
    assert_eq!(world.dialled(), ["[2001:db8::1]:80", "203.0.113.1:80"]);
}

#[tokio::test(start_paused = true)]
async fn only_so_many_addresses_are_tried() {
    let world = World::new();
    world.name("mcp.test", &[PUBLIC; 100]);
    world.client().send(get(SERVER)).await.unwrap_err();
    assert_eq!(world.dialled().len(), 8);
}

#[tokio::test(start_paused = true)]
async fn connecting_has_a_deadline_that_covers_the_tls_handshake() {
    let world = World::new();
    world.hang(PUBLIC, 80);
    let _silent = world.listen(PUBLIC, 443);
    let client = world.client_with(crate::http::Proxy::None, &[&Authority::new()]);
    for target in [SERVER, "https://mcp.test/mcp"] {
        let failure = client.send(post(target)).await.unwrap_err();
        assert_eq!(
            (failure.error.code(), failure.sent),
            (Code::Unreachable, false)
        );
    }
}
