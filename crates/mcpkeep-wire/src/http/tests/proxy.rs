use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mcpkeep_core::Code;
use tokio::io::AsyncWriteExt;

use super::world::*;
use crate::http::{AddressPolicy, HttpClient, HttpOptions, Proxy};
use crate::network::ByteStream;

const PROXY: &str = "10.0.0.8";
/// `me:p@ss`
const CREDENTIALS: &str = "Basic bWU6cEBzcw==";

fn proxy() -> Proxy {
    Proxy::Url(url("http://me:p%40ss@10.0.0.8"))
}

/// Plays the proxy on `stream`, and `mcp.test` at the far end of the tunnel.
async fn tunnel(
    mut stream: impl ByteStream,
    authority: &Authority,
) -> (String, mcpkeep_testkit::Site) {
    let head = read_head(&mut stream).await;
    stream
        .write_all(b"HTTP/1.0 200 Connection established\r\nVia: p\r\n\r\n")
        .await
        .unwrap();
    stream.flush().await.unwrap();
    let site = hello_site().await;
    serve_tls(&site, &authority.acceptor("mcp.test"), stream);
    (head, site)
}

#[tokio::test(start_paused = true)]
async fn https_goes_through_a_tunnel_and_each_side_sees_only_its_own_credentials() {
    let (world, authority) = (World::new(), Authority::new());
    let mut listener = world.listen(PROXY, 80);
    let client = world.client_with(proxy(), &[&authority]);
    let serve = async { tunnel(listener.recv().await.unwrap(), &authority).await };
    let (body, (head, site)) = tokio::join!(fetch(&client, post("https://mcp.test/mcp")), serve);

    assert_eq!(body.unwrap(), "hello");
    assert!(
        head.starts_with("CONNECT mcp.test:443 HTTP/1.1\r\n"),
        "{head}"
    );
    assert!(
        head.contains(CREDENTIALS) && !head.contains("a-token"),
        "{head}"
    );
    assert_eq!(site.requests()[0].header("proxy-authorization"), None);
}

#[tokio::test(start_paused = true)]
async fn the_proxy_itself_may_be_behind_tls() {
    let (world, authority) = (World::new(), Authority::new());
    let mut listener = world.listen(PROXY, 443);
    let client = world.client_with(Proxy::Url(url("https://10.0.0.8")), &[&authority]);
    let serve = async {
        let stream = authority
            .acceptor(PROXY)
            .accept(listener.recv().await.unwrap())
            .await;
        tunnel(stream.unwrap(), &authority).await
    };
    assert_eq!(
        tokio::join!(fetch(&client, get("https://mcp.test/mcp")), serve)
            .0
            .unwrap(),
        "hello"
    );
}

#[tokio::test(start_paused = true)]
async fn trusted_plain_http_is_forwarded_even_for_a_name_that_only_the_proxy_knows() {
    let world = World::new();
    let mut listener = world.listen(PROXY, 80);
    let client = world.client_with(proxy(), &[]);
    let serve = async { read_head(&mut listener.recv().await.unwrap()).await };
    let (_, head) = tokio::join!(client.send(get("http://far.test:81/mcp?a=1")), serve);
    assert!(
        head.starts_with("GET http://far.test:81/mcp?a=1 HTTP/1.1\r\nhost: far.test:81\r\n"),
        "{head}"
    );
    assert!(head.contains(CREDENTIALS), "{head}");
}

#[tokio::test(start_paused = true)]
async fn a_forwarding_proxy_s_connection_is_reused_only_if_it_says_that_it_keeps_it() {
    for (header, connections) in [("Via: p", 2), ("Connection: keep-alive", 1)] {
        let world = World::new();
        let (mut listener, client) = (world.listen(PROXY, 80), world.client_with(proxy(), &[]));
        let response = format!("HTTP/1.1 204 None\r\n{header}\r\n\r\n");
        let (_, _open) = tokio::join!(client.send(get(SERVER)), answer(&mut listener, &response));
        let unanswered = tokio::time::timeout(Duration::from_secs(1), client.send(get(SERVER)));
        unanswered.await.unwrap_err();
        assert_eq!(world.dialled().len(), connections);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_by_the_proxy_is_named_as_that_without_its_password() {
    for (target, sent) in [("https://mcp.test/mcp", false), (SERVER, true)] {
        let world = World::new();
        let (mut listener, client) = (world.listen(PROXY, 80), world.client_with(proxy(), &[]));
        let refuse = answer(
            &mut listener,
            "HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n",
        );
        let failure = tokio::join!(client.send(get(target)), refuse)
            .0
            .unwrap_err();
        assert_eq!(
            (failure.error.code(), failure.sent),
            (Code::Unreachable, sent)
        );
        assert!(
            failure
                .error
                .message()
                .contains("the proxy answered HTTP 407"),
            "{failure}"
        );
    }
    let down = World::new()
        .client_with(proxy(), &[])
        .send(get(SERVER))
        .await
        .unwrap_err();
    let shown = format!("{down:?} {:?}", proxy());
    assert!(
        shown.contains("the proxy") && !shown.contains("p%40ss"),
        "{shown}"
    );
}

#[tokio::test(start_paused = true)]
async fn this_machine_is_never_reached_through_the_proxy() {
    let world = World::new();
    world.name("dev.test", &["127.0.0.1"]);
    let _site = world.site("127.0.0.1").await;
    for host in ["localhost", "127.0.0.1", "dev.test"] {
        let body = fetch(
            &world.client_with(proxy(), &[]),
            get(&format!("http://{host}/mcp")),
        )
        .await;
        assert_eq!(body.unwrap(), "hello");
    }
}

#[tokio::test(start_paused = true)]
async fn the_guard_still_refuses_what_it_can_see_behind_a_proxy() {
    let world = World::new();
    world.name("mixed.test", &[PUBLIC, "10.1.2.3"]);
    let client = world.client_with(proxy(), &[]);
    for host in ["10.1.2.3", "mixed.test", "intranet", "db.corp.internal."] {
        let failure = client
            .send(get_within(
                &format!("https://{host}/"),
                AddressPolicy::public(),
            ))
            .await
            .unwrap_err();
        assert_eq!(failure.error.code(), Code::AddressBlocked, "{host}");
    }
    assert_eq!(world.dialled(), [""; 0]);
    assert_eq!(
        client
            .referral_policy(&url("https://far.test"), &AddressPolicy::any())
            .await
            .unwrap(),
        AddressPolicy::public()
    );
}

#[test]
fn a_socks_proxy_is_refused_and_not_ignored() {
    let options = HttpOptions {
        proxy: Proxy::Url(url("socks5://10.0.0.8")),
        ..HttpOptions::default()
    };
    assert_eq!(
        HttpClient::new(World::new(), options).unwrap_err().code(),
        Code::InvalidInput
    );
}

#[tokio::test(start_paused = true)]
async fn the_environment_chooses_the_proxy() {
    if !in_environment(&[
        ("HTTPS_PROXY", "http://10.0.0.8:1"),
        ("http_proxy", "10.0.0.8:2"),
        ("NO_PROXY", ".near.test"),
    ]) {
        return;
    }
    let world = World::new();
    world.name("a.near.test", &["203.0.113.9"]);
    let client = world.client_with(Proxy::FromEnvironment, &[]);
    for target in [
        "https://mcp.test/",
        "http://mcp.test/",
        "https://a.near.test/",
    ] {
        client.send(get(target)).await.unwrap_err();
    }
    assert_eq!(
        world.dialled(),
        ["10.0.0.8:1", "10.0.0.8:2", "203.0.113.9:443"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_proxy_cannot_resolve_a_limited_plain_request_to_another_address() {
    let world = World::new();
    let (site, client) = (world.site(PROXY).await, world.client_with(proxy(), &[]));
    // This leaves an idle connection on which the proxy would be given the name.
    client
        .send(get(SERVER))
        .await
        .unwrap()
        .bytes(1024)
        .await
        .unwrap();
    let mut listener = world.listen(PROXY, 80);
    let serve = async {
        let mut stream = listener.recv().await.unwrap();
        let head = read_head(&mut stream).await;
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        site.serve_http(stream);
        head
    };
    let limited = fetch(&client, get_within(SERVER, AddressPolicy::public()));
    let both = tokio::time::timeout(Duration::from_secs(60), async {
        tokio::join!(limited, serve)
    });
    let (body, head) = both.await.unwrap();

    assert_eq!(body.unwrap(), "hello");
    assert!(head.starts_with("CONNECT 203.0.113.1:80 "), "{head}");
    let inner = site.requests().pop().unwrap();
    let headers = ["host", "proxy-authorization"].map(|name| inner.header(name));
    assert_eq!(headers, [Some("mcp.test"), None]);

    let unknown = client.send(get_within("http://far.test/", AddressPolicy::public()));
    let failure = unknown.await.unwrap_err();
    assert!(
        failure.to_string().contains("cannot be checked"),
        "{failure}"
    );
    assert_eq!(world.dialled().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn only_loopback_is_dialled_without_the_proxy() {
    let world = World::new();
    world.name("mixed.test", &[PUBLIC, "127.0.0.1", "64:ff9b::7f00:1"]);
    let client = world.client_with(proxy(), &[]);
    client.send(get("http://mixed.test/")).await.unwrap_err();
    assert_eq!(world.dialled(), ["127.0.0.1:80"]);
}

#[tokio::test(start_paused = true)]
async fn credentials_need_no_percent_encoding() {
    if !in_environment(&[("HTTP_PROXY", r"http://CORP\me:p@s/s#1@10.0.0.8:8080/")]) {
        return;
    }
    let world = World::new();
    let mut listener = world.listen(PROXY, 8080);
    let client = world.client_with(Proxy::FromEnvironment, &[]);
    let serve = async { read_head(&mut listener.recv().await.unwrap()).await };
    let both = async { tokio::join!(client.send(get(SERVER)), serve) };
    let (_, head) = tokio::time::timeout(Duration::from_secs(60), both)
        .await
        .unwrap();
    let expected = BASE64_STANDARD.encode(r"CORP\me:p@s/s#1");
    assert!(head.contains(&format!("Basic {expected}\r\n")), "{head}");
}

#[tokio::test(start_paused = true)]
async fn a_proxy_that_cannot_be_used_is_named_and_never_bypassed() {
    if !in_environment(&[
        ("ALL_PROXY", "socks://me:hush@10.0.0.8"),
        ("https_proxy", "http://me:hush@10.0.0.8:port"),
    ]) {
        return;
    }
    let world = World::new();
    let client = world.client_with(Proxy::FromEnvironment, &[]);
    for (target, variable) in [(SERVER, "ALL_PROXY"), ("https://mcp.test/", "https_proxy")] {
        let shown = format!("{:?}", client.send(get(target)).await.unwrap_err());
        assert!(
            shown.contains(variable) && !shown.contains("hush"),
            "{shown}"
        );
    }
    assert_eq!(world.dialled(), [""; 0]);

    let _site = world.site("127.0.0.1").await;
    let local = fetch(&client, get("http://127.0.0.1/mcp")).await;
    assert_eq!(local.unwrap(), "hello");
}

#[tokio::test(start_paused = true)]
async fn an_empty_variable_is_unset_and_no_proxy_takes_a_wildcard() {
    if !in_environment(&[
        ("HTTP_PROXY", ""),
        ("http_proxy", "http://10.0.0.8:2"),
        ("NO_PROXY", " "),
        ("no_proxy", "*.corp.test"),
        ("REQUEST_METHOD", "GET"),
    ]) {
        return;
    }
    let world = World::new();
    world.name("a.corp.test", &["10.1.2.3"]);
    let client = world.client_with(Proxy::FromEnvironment, &[]);
    for target in [SERVER, "http://a.corp.test/"] {
        client.send(get(target)).await.unwrap_err();
    }
    assert_eq!(world.dialled(), ["10.0.0.8:2", "10.1.2.3:80"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_tunnel_says_how_the_proxy_answered() {
    for (reply, words) in [
        (
            "HTTP/1.1 403 No\r\nContent-Length: 99\r\n\r\n",
            "the proxy answered HTTP 403",
        ),
        (
            "HTTP/1.1 502 No\r\nConnection: close\r\n\r\n",
            "the proxy answered HTTP 502",
        ),
        ("SSH-2.0-other\r\n\r\n", "the proxy opened no tunnel"),
    ] {
        let world = World::new();
        let (mut listener, client) = (world.listen(PROXY, 80), world.client_with(proxy(), &[]));
        let sent = client.send(get("https://mcp.test/mcp"));
        let failure = tokio::join!(sent, answer(&mut listener, reply))
            .0
            .unwrap_err();
        assert_eq!(
            (failure.error.code(), failure.sent),
            (Code::Unreachable, false)
        );
        assert!(failure.error.message().contains(words), "{failure}");
    }
}
