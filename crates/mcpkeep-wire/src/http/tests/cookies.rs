use mcpkeep_testkit::Reply;

use super::world::*;
use crate::http::CookieJar;

/// The `Cookie` of a request to `/mcp` that has `own`, after responses that set these.
async fn sent_after(set: &[&str], own: Option<&str>) -> Option<String> {
    let world = World::new();
    let (site, client, jar) = (
        world.site(PUBLIC).await,
        world.client(),
        CookieJar::default(),
    );
    let send = async |target: &str| {
        let mut request = get(target);
        request.cookies = Some(jar.clone());
        request
            .headers
            .extend(own.map(|it| (http::header::COOKIE, it.parse().unwrap())));
        fetch(&client, request).await.unwrap();
    };
    for (number, line) in set.iter().enumerate() {
        let reply = Reply::status(404).header("set-cookie", *line);
        site.intercept_path(&format!("/{number}")).reply(reply);
        send(&format!("http://mcp.test/{number}")).await;
    }
    send(SERVER).await;
    site.requests().pop()?.header("cookie").map(str::to_owned)
}

#[tokio::test(start_paused = true)]
async fn cookies_come_back_as_their_attributes_say() {
    let table: [(&[&str], Option<&str>); 9] = [
        (
            &["a=1; HttpOnly", r#"b="x%20y==""#],
            Some(r#"a=1; b="x%20y==""#),
        ),
        (&["a=1", "a=2; Path=/"], Some("a=2")),
        (
            &["a=1; Path=/", "b=2; Path=/mcp", "c=3; Path=/other"],
            Some("b=2; a=1"),
        ),
        (&["a=1", "a=; Max-Age=0"], None),
        (&["a=1", "a=1; Expires=Thu, 01 Jan 1970 00:00:00 GMT"], None),
        (
            &["a=1; Domain=mcp.test; Max-Age=99999999999999999999"],
            Some("a=1"),
        ),
        (&["a=1; Domain=other.test"], None),
        (&["a=1; Secure"], None),
        (&["", "=", "no pair"], None),
    ];
    for (set, expected) in table {
        assert_eq!(sent_after(set, None).await.as_deref(), expected, "{set:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_configured_cookie_keeps_its_value_beside_the_servers() {
    let sent = sent_after(&["key=theirs", "node=2"], Some("key=ours")).await;
    assert_eq!(sent.unwrap(), "key=ours; node=2");
}

#[tokio::test(start_paused = true)]
async fn a_jar_is_bounded_and_keeps_the_newest() {
    for (value_bytes, kept) in [(1, 50), (3000, 2), (5000, 0)] {
        let set = Vec::from_iter((0..80).map(|n| format!("c{n}={}", "v".repeat(value_bytes))));
        let sent = sent_after(&Vec::from_iter(set.iter().map(String::as_str)), None).await;
        assert_eq!(sent.unwrap_or_default(), set[80 - kept..].join("; "));
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_jar_a_cookie_lasts_through_the_redirects_of_one_request() {
    let world = World::new();
    let (site, client) = (world.site(PUBLIC).await, world.client());
    let gate = Reply::redirect(307, "/mcp").header("set-cookie", "seen=1");
    site.intercept_path("/gate").reply(gate);
    for target in ["http://mcp.test/gate", SERVER] {
        fetch(&client, get(target)).await.unwrap();
    }
    let requests = site.requests();
    let cookies = Vec::from_iter(requests.iter().map(|request| request.header("cookie")));
    assert_eq!(cookies, [None, Some("seen=1"), None]);
}
