use mcpkeep_core::Code;
use mcpkeep_testkit::{Reply, Site};

use super::world::*;
use crate::http::{HttpError, HttpRequest};

const OLD: &str = "http://mcp.test/old";

async fn redirected(request: HttpRequest, reply: Reply) -> (Result<String, HttpError>, Site) {
    let world = World::new();
    world.name("other.test", &[PUBLIC]);
    let site = world.site(PUBLIC).await;
    site.intercept_path("/old").reply(reply);
    (fetch(&world.client(), request).await, site)
}

#[tokio::test(start_paused = true)]
async fn method_body_and_credentials_are_kept_within_the_origin() {
    for (status, location) in [
        (301, "/mcp"),
        (302, "mcp"),
        (307, "http://MCP.test:80/mcp"),
        (308, "//mcp.test/mcp"),
    ] {
        let (body, site) =
            redirected(post(OLD), Reply::redirect(status, location).body("moved")).await;
        assert_eq!(body.unwrap(), "hello");
        let second = &site.requests()[1];
        assert_eq!(
            (&*second.method, &*second.body, second.bearer()),
            ("POST", "payload", Some("a-token"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn see_other_does_not_run_the_request_twice() {
    let (_, site) = redirected(post(OLD), Reply::redirect(303, "/mcp")).await;
    let second = &site.requests()[1];
    assert_eq!((&*second.method, &*second.body), ("GET", ""));
}

#[tokio::test(start_paused = true)]
async fn any_other_origin_is_refused() {
    for location in [
        "http://other.test/mcp",
        "http://mcp.test:81/mcp",
        "https://mcp.test/mcp",
        "blob:http://mcp.test/mcp",
        "http://[",
    ] {
        let (outcome, site) = redirected(post(OLD), Reply::redirect(307, location)).await;
        let failure = outcome.unwrap_err();
        assert_eq!(
            (failure.error.code(), failure.sent),
            (Code::RedirectRefused, true),
            "{location}"
        );
        assert_eq!(site.requests().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_downgrade_is_refused() {
    let (world, authority) = (World::new(), Authority::new());
    let site = world.tls_site(PUBLIC, &authority, "mcp.test").await;
    site.intercept_path("/old")
        .reply(Reply::redirect(308, SERVER));
    let client = world.client_with(crate::http::Proxy::None, &[&authority]);
    let failure = client.send(post("https://mcp.test/old")).await.unwrap_err();
    assert_eq!(failure.error.code(), Code::RedirectRefused);
    assert_eq!(world.dialled(), ["203.0.113.1:443"]);
}

#[tokio::test(start_paused = true)]
async fn a_loop_ends() {
    let (outcome, site) = redirected(get(OLD), Reply::redirect(307, "/old")).await;
    assert_eq!(outcome.unwrap_err().error.code(), Code::RedirectRefused);
    assert_eq!(site.requests().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_follows_none_gets_the_redirect_itself() {
    let request = HttpRequest {
        follow_redirects: false,
        ..post(OLD)
    };
    let (body, _site) = redirected(request, Reply::redirect(307, "/mcp").body("moved")).await;
    assert_eq!(body.unwrap(), "moved");
}

#[tokio::test(start_paused = true)]
async fn a_failure_on_the_second_hop_still_counts_as_sent() {
    let first = std::sync::atomic::AtomicBool::new(true);
    let mut request = post(OLD);
    request.only_if = Some(std::sync::Arc::new(move || {
        first.swap(false, std::sync::atomic::Ordering::SeqCst)
    }));
    let (outcome, _site) = redirected(request, Reply::redirect(307, "/mcp")).await;
    assert!(outcome.unwrap_err().sent);
}

#[tokio::test(start_paused = true)]
async fn a_redirect_with_a_challenge_is_followed_only_to_correct_a_final_slash() {
    let world = World::new();
    let (site, client) = (world.site(PUBLIC).await, world.client());
    for (path, status) in [("/mcp/", 200), ("/other", 307)] {
        let redirect = Reply::redirect(307, "/mcp").header("www-authenticate", "Bearer");
        site.intercept_path(path).reply(redirect);
        let response = client.send(post(&format!("http://mcp.test{path}"))).await;
        assert_eq!(response.unwrap().status, status);
    }
}
