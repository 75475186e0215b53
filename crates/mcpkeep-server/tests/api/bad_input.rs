//! Requests that are mended, and requests that are refused and change nothing.

use mcpkeep::Code;
use mcpkeep_server::{HttpOptions, HttpServer};
use serde_json::json;

use crate::client::{each, secret};
use crate::service::{BOX, SERVERS, Service};

#[tokio::test]
async fn a_name_and_a_url_are_mended_where_their_meaning_is_clear() {
    let service = Service::start().await;
    let server = service.server("box", |it| it);
    for url in [" https://box.test/mcp\n", "box.test/mcp"] {
        let answer = service
            .put(&format!("{SERVERS}/%20My%20Box"), json!({"url": url}))
            .await;
        let status = answer.in_state("ready");
        assert_eq!(
            json!([status["name"], status["url"]]),
            json!(["my-box", server.url()])
        );
    }
}

#[tokio::test]
async fn a_bad_spec_names_its_field_and_quotes_no_value() {
    let service = Service::start().await;
    let server = service.add_box(|it| it).await;
    let (url, before) = (server.url(), service.agent().spec("box").await.unwrap());
    for (spec, field) in [
        (json!({}), "url"),
        (json!({"url": "linear"}), "url"),
        (json!({"url": "ftp://box.test"}), "url"),
        (json!({"url": 7}), "url"),
        (json!({"url": url, "headers": secret("header")}), "headers"),
        (
            json!({"url": url, "transport": secret("word")}),
            "transport",
        ),
        (
            json!({"url": url, "oauth": {"scopes": secret("scope")}}),
            "oauth.scopes",
        ),
        (json!({"url": url, "trusted": true}), "trusted"),
    ] {
        let error = service.put(BOX, spec).await.is(400)["error"].take();
        assert_eq!(error["field"], field, "{error}");
        assert!(error["hint"].is_string(), "{error}");
    }
    let error = service
        .put(BOX, json!({"url": url, "timeout": "9"}))
        .await
        .is(400);
    assert_eq!(error["error"]["message"], "`timeout` should be a number");
    for name in ["mcp", "%3Cb%3E", &"n".repeat(33)] {
        let answer = service
            .put(&format!("{SERVERS}/{name}"), json!({"url": url}))
            .await;
        assert_eq!(answer.refused(400, "invalid_name")["field"], "name");
    }
    assert_eq!(service.agent().spec("box").await.unwrap(), before);
}

#[tokio::test]
async fn a_malformed_or_oversized_body_changes_nothing_on_any_route() {
    let service = Service::start().await;
    let _server = service.add_box(|it| it).await;
    let before = service.get(SERVERS).await.ok();
    // No other key reaches every route.
    let admin = service.admin().await.with("mcpkeep-tenant", "default");
    let (form, huge) = (
        admin.with("content-type", "text/plain"),
        admin.with("content-length", "99000000"),
    );
    let deep = "[".repeat(5000);
    for (method, path) in service.document.operations() {
        if !["POST", "PUT"].contains(&&*method) {
            continue;
        }
        for body in ["{", "[]", "null", r#"{"odd": 1}"#, "{} {}", &deep] {
            admin.send(&method, &path, body).await.is(400);
        }
        form.send(&method, &path, "{}").await.is(415);
        let line = huge.open(&method, &path).await.line().await.unwrap();
        assert!(line.contains(" 413 "), "{method} {path}: {line}");
    }
    assert_eq!(service.get(SERVERS).await.ok(), before);
    assert_eq!(service.keys.list(None).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_bad_set_is_never_taken_for_an_empty_one() {
    let service = Service::start().await;
    let spec = json!({"url": "https://box.test/mcp", "disabled": true});
    service
        .put(SERVERS, json!({"servers": {"box": spec}}))
        .await
        .ok();
    let twice = format!(r#"{{"servers": {{"a": {spec}, "a": {spec}}}}}"#);
    let one_bad = json!({"servers": {"a": spec, "b": {"headers": secret("header")}}}).to_string();
    for body in [
        "",
        "{}",
        r#"{"servers": null}"#,
        r#"{"servers": []}"#,
        &twice,
        &one_bad,
    ] {
        service.send("PUT", SERVERS, body).await.is(400);
    }
    for query in [
        "dryrun=true",
        "dry_run=yes",
        "wait=-1",
        "wait=NaN",
        "wait=1e99",
    ] {
        service
            .put(&format!("{SERVERS}?{query}"), json!({"servers": {}}))
            .await
            .is(400);
    }
    assert_eq!(
        each(&service.get(SERVERS).await.ok()["servers"], "name"),
        ["box"]
    );
}

#[tokio::test]
async fn a_bad_path_query_or_method_gets_the_one_error_shape() {
    let service = Service::start().await;
    for path in [
        "/v1/agents?limit=0",
        "/v1/agents?limit=1001",
        "/v1/events?after=-1",
        "/v1/events?after=9223372036854775808",
        "/v1/agents/%FF/servers",
        "/v1/agents/%00/servers",
    ] {
        service.get(path).await.is(400);
    }
    service
        .get(&format!("/v1/events?after={}", i64::MAX))
        .await
        .refused(410, "cursor_lost");
    service
        .visit("GET", "/v1/nothing", "")
        .await
        .refused(404, "invalid_input");
    let answer = service.visit("POST", BOX, "").await;
    answer.refused(405, "invalid_input");
    assert!(answer.0.header("allow").unwrap().contains("PUT"));
}

#[tokio::test]
async fn an_unknown_query_parameter_is_refused_on_every_route_and_changes_nothing() {
    let service = Service::start().await;
    let _server = service.add_box(|it| it).await;
    let before = service.get(SERVERS).await.ok();
    let admin = service.admin().await.with("mcpkeep-tenant", "default");
    for (method, path) in service.document.operations() {
        let path = format!("{path}?odd={}", secret("value"));
        let answer = admin.send(&method, &path, "").await;
        assert_eq!(answer.refused(400, "invalid_input")["field"], "odd");
    }
    // Another method of this path takes it.
    let dry_run = service.get(&format!("{SERVERS}?dry_run=true")).await;
    dry_run.refused(400, "invalid_input");
    let misspelt = service.get("/v1/events?after=0&limt=1").await;
    assert!(
        misspelt.is(400)["error"]["hint"]
            .to_string()
            .contains("`limit`")
    );
    assert_eq!(
        service.visit("HEAD", "/v1/info?odd", "").await.0.status,
        400
    );
    service.visit("PATCH", "/v1/info?odd", "").await.is(405);

    assert_eq!(service.get(&format!("{SERVERS}?")).await.ok(), before);
    service.get("/v1/events?%6Cimit=1&").await.ok();
}

#[tokio::test]
async fn a_redirect_uri_that_could_never_match_stops_the_start() {
    for uri in [
        "app.test/back",
        "https://*.test/back",
        "https://app.test/#back",
    ] {
        let mut options = HttpOptions::default();
        options.listen.set_port(0);
        options.allowed_redirect_uris = vec![uri.into()];
        assert_eq!(
            HttpServer::bind(options).await.unwrap_err().code(),
            Code::InvalidInput
        );
    }
}
