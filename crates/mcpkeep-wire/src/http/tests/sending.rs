use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mcpkeep_core::Code;
use mcpkeep_testkit::{Reply, Site};
use tokio::io::AsyncReadExt;

use super::world::*;
use crate::SystemNetwork;
use crate::http::{HttpClient, HttpOptions, HttpResponse};

#[tokio::test(start_paused = true)]
async fn a_request_arrives_whole_with_a_host_and_a_user_agent() {
    let world = World::new();
    let site = world.site(PUBLIC).await;
    let body = fetch(&world.client(), post("http://mcp.test/mcp?a=1#private")).await;
    assert_eq!(body.unwrap(), "hello");

    let seen = &site.requests()[0];
    assert_eq!(
        (&*seen.method, &*seen.raw_query, &*seen.body),
        ("POST", "a=1", "payload")
    );
    assert_eq!(
        (seen.header("host"), seen.bearer()),
        (Some("mcp.test"), Some("a-token"))
    );
    assert!(seen.header("user-agent").unwrap().starts_with("mcpkeep/"));
}

#[tokio::test(start_paused = true)]
async fn a_configured_user_agent_is_the_only_one() {
    let world = World::new();
    let site = world.site(PUBLIC).await;
    let mut request = get(SERVER);
    request
        .headers
        .insert("user-agent", "theirs".parse().unwrap());
    fetch(&world.client(), request).await.unwrap();
    let headers = site.requests().remove(0).headers;
    assert_eq!(Vec::from_iter(headers.get_all("user-agent")), ["theirs"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn large_bodies_cross_real_sockets_in_parallel() {
    let site = Site::blank().await;
    site.intercept_path("/echo")
        .reply_with(|request| Reply::text(200, request.body.clone()));
    let client = HttpClient::new(Arc::new(SystemNetwork), HttpOptions::default()).unwrap();
    let mut callers = tokio::task::JoinSet::new();
    for caller in 0..8 {
        let (client, mut request) = (client.clone(), post(&format!("{}/echo", site.origin())));
        callers.spawn(async move {
            for size in [1, 900_000, 0, 70_000] {
                request.body = caller.to_string().repeat(size).into();
                assert!(fetch(&client, request.clone()).await.unwrap() == request.body);
            }
        });
    }
    callers.join_all().await;
}

#[tokio::test(start_paused = true)]
async fn a_failure_to_connect_is_not_sent_and_shows_no_key() {
    let client = World::new().client();
    for target in [
        "http://mcp.test/mcp?key=hunter2",
        "http://unknown.test/?key=hunter2",
    ] {
        let failure = client.send(post(target)).await.unwrap_err();
        assert_eq!(
            (failure.error.code(), failure.sent),
            (Code::Unreachable, false)
        );
        assert!(failure.error.message().contains("?key=***"), "{failure}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_lost_after_the_request_is_reported_as_sent_and_not_repeated() {
    let world = World::new();
    let (site, client) = (world.site(PUBLIC).await, world.client());
    fetch(&client, get(SERVER)).await.unwrap();
    let dropped = site.intercept_path("/call").drop_connection();

    let failure = client.send(post("http://mcp.test/call")).await.unwrap_err();
    assert_eq!(
        (failure.error.code(), failure.sent),
        (Code::ConnectionLost, true)
    );
    assert_eq!((dropped.hits(), world.dialled().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hangs_up_before_we_write_was_sent_nothing() {
    let world = World::new();
    world.mount(PUBLIC, 80, drop);
    let failure = world.client().send(post(SERVER)).await.unwrap_err();
    assert_eq!(
        (failure.error.code(), failure.sent),
        (Code::Unreachable, false)
    );
    assert_eq!(world.dialled().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reply_in_another_protocol_is_a_protocol_error() {
    let world = World::new();
    let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
    let (outcome, _open) = tokio::join!(
        client.send(get(SERVER)),
        answer(&mut listener, "SSH-2.0-x\r\n")
    );
    assert_eq!(outcome.unwrap_err().error.code(), Code::Protocol);
}

#[tokio::test(start_paused = true)]
async fn only_if_is_asked_after_connecting_and_a_no_writes_nothing() {
    let world = World::new();
    let mut listener = world.listen(PUBLIC, 80);
    let dials_when_asked = Arc::new(AtomicUsize::new(0));
    let (seen, network) = (dials_when_asked.clone(), world.clone());
    let mut request = post(SERVER);
    request.only_if = Some(Arc::new(move || {
        seen.store(network.dialled().len(), SeqCst);
        false
    }));

    assert!(!world.client().send(request).await.unwrap_err().sent);
    assert_eq!(dials_when_asked.load(SeqCst), 1);
    let mut received = Vec::new();
    listener
        .recv()
        .await
        .unwrap()
        .read_to_end(&mut received)
        .await
        .unwrap();
    assert_eq!(received, b"");
}

#[tokio::test(start_paused = true)]
async fn abandoning_a_request_closes_its_connection() {
    let world = World::new();
    let (mut listener, client) = (world.listen(PUBLIC, 80), world.client());
    let mut stream = tokio::select! {
        _ = client.send(get(SERVER)) => panic!("nothing was answered"),
        stream = answer(&mut listener, "") => stream,
    };
    assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
}

#[test]
fn a_request_prints_no_secret_and_a_response_can_be_shared() {
    fn shareable<T: Send + Sync + Unpin>() {}
    shareable::<HttpResponse>();
    assert_eq!(
        format!("{:?}", post("http://me:pw@mcp.test/?key=k")),
        "POST http://mcp.test/?key=***"
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_keeps_its_cause_as_its_source() {
    use std::error::Error;

    let world = World::new();
    let client = world.client();
    let refused = client.send(get(SERVER)).await.unwrap_err().error;
    assert!(refused.source().unwrap().is::<std::io::Error>());

    let mut listener = world.listen(PUBLIC, 80);
    let (garbled, _) = tokio::join!(
        client.send(get(SERVER)),
        answer(&mut listener, "SSH-2.0\r\n\r\n")
    );
    assert!(
        garbled
            .unwrap_err()
            .error
            .source()
            .unwrap()
            .is::<httparse::Error>()
    );
}
