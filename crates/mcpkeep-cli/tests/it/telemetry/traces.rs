use mcpkeep_testkit::{Reply, Site, TestServer};
use opentelemetry_proto::tonic::trace::v1::Span;
use serde_json::{Value, json};

use super::collector::{Collector, attribute};
use super::service::{Service, home_with_tools};
use crate::home::Home;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const IN_META: &str = "00-11111111111111111111111111111111-1111111111111111-01";
const IN_HEADER: &str = "00-22222222222222222222222222222222-2222222222222222-01";
const UNSAMPLED: &str = "00-33333333333333333333333333333333-3333333333333333-00";

/// One call with a trace in `_meta` and another in its headers, and then two with only the latter.
async fn call_within_traces(service: &Service) {
    let headers = [
        ("traceparent", IN_HEADER),
        ("tracestate", "b=2"),
        ("baggage", "inside=only"),
    ];
    let meta = json!({"traceparent": IN_META, "tracestate": "a=1", "baggage": "user=al"});
    let params = json!({"name": "box_echo", "arguments": {"text": "hush"}, "_meta": meta});
    service.mcp(&headers, params).await;
    service.mcp(&headers, json!({"name": "box_echo"})).await;
    service.rest("box_fail", &headers, json!({})).await;
}

/// The parent, state and baggage of each call that the server got.
fn upstream(server: &TestServer) -> Vec<Value> {
    let context = |call: &mcpkeep_testkit::Request| {
        let meta = &call.params()["_meta"];
        json!([meta["traceparent"], meta["tracestate"], meta["baggage"]])
    };
    server.rpcs("tools/call").iter().map(context).collect()
}

fn traceparent(span: &Span, id: &[u8]) -> String {
    format!("00-{}-{}-01", hex::encode(&span.trace_id), hex::encode(id))
}

#[tokio::test]
async fn a_calls_span_stands_between_the_callers_and_the_servers() {
    let ((mut home, server), collector) = (home_with_tools().await, Collector::start().await);
    home.env.insert(ENDPOINT, format!("{}/", collector.url));
    home.env
        .insert("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue".to_owned());
    let service = Service::start(&home, "--audit-log audit").await;
    call_within_traces(&service).await;
    let broken = json!({"traceparent": "nonsense", "tracestate": "a=1"});
    service
        .mcp(&[], json!({"name": "box_echo", "_meta": broken}))
        .await;
    service
        .rest("box_echo", &[("traceparent", UNSAMPLED)], json!({}))
        .await;
    assert_eq!(service.stop().await.stderr, "");

    let (spans, upstream) = (collector.spans(), upstream(&server));
    let [meta, header, rest, root] = &spans[..] else {
        panic!("{spans:#?}")
    };
    let parents = [meta, header, rest].map(|span| traceparent(span, &span.parent_span_id));
    assert_eq!(parents, [IN_META, IN_HEADER, IN_HEADER]);
    assert!(root.parent_span_id.is_empty());
    let own = |span: &Span| traceparent(span, &span.span_id);
    assert_eq!(
        upstream[..4],
        [
            json!([own(meta), "a=1", "user=al"]),
            json!([own(header), "b=2", null]),
            json!([own(rest), "b=2", null]),
            json!([own(root), null, null]),
        ]
    );
    let unsampled = upstream[4][0].as_str().unwrap();
    assert!(unsampled.starts_with(&UNSAMPLED[..36]) && unsampled.ends_with("-00"));

    assert_eq!(meta.name, "tools/call echo");
    assert_eq!(attribute(&meta.attributes, "mcpkeep.server"), Some("box"));
    assert_eq!(attribute(&meta.attributes, "error.type"), None);
    assert_eq!(
        attribute(&rest.attributes, "error.type"),
        Some("tool_error")
    );
    assert!(!format!("{spans:?}").contains("hush"));
    let export = &collector.exports()[0];
    assert_eq!(export.path, "/v1/traces");
    assert_eq!(export.headers["x-team"], "blue");
    assert_eq!(attribute(&export.resource, "service.name"), Some("mcpkeep"));
    let audit = std::fs::read_to_string(home.path("audit")).unwrap();
    assert!(audit.contains(&format!(r#""trace_id":"{}""#, &IN_META[3..35])));
}

#[tokio::test]
async fn with_tracing_off_the_callers_own_context_reaches_the_server() {
    let collector = Collector::start().await;
    let switches = [
        (ENDPOINT, ""),
        ("OTEL_SDK_DISABLED", "TRUE"),
        ("OTEL_TRACES_EXPORTER", "none"),
    ];
    for (name, value) in switches {
        let (mut home, server) = home_with_tools().await;
        home.env.insert(ENDPOINT, collector.url.clone());
        home.env.insert(name, value.to_owned());
        let service = Service::start(&home, "").await;
        call_within_traces(&service).await;
        service
            .rest("box_echo", &[("traceparent", "nonsense")], json!({}))
            .await;
        service.stop().await;
        assert_eq!(
            upstream(&server),
            [
                json!([IN_META, "a=1", "user=al"]),
                json!([IN_HEADER, "b=2", null]),
                json!([IN_HEADER, "b=2", null]),
                json!([null, null, null]),
            ],
            "{name}"
        );
    }
    assert!(collector.exports().is_empty());
}

#[tokio::test]
async fn the_variables_for_traces_outrank_the_general_ones() {
    let ((mut home, _server), collector) = (home_with_tools().await, Collector::start().await);
    home.env.extend([
        (ENDPOINT, format!("{}/general", collector.url)),
        (
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            format!("{}/exact", collector.url),
        ),
        ("OTEL_SERVICE_NAME", "gateway".to_owned()),
    ]);
    let service = Service::start(&home, "").await;
    service.rest("box_echo", &[], json!({})).await;
    service.stop().await;
    let export = &collector.exports()[0];
    assert_eq!(export.path, "/exact");
    assert_eq!(attribute(&export.resource, "service.name"), Some("gateway"));
}

#[tokio::test]
async fn a_collector_that_refuses_is_reported_and_costs_no_call() {
    let ((mut home, _server), collector) = (home_with_tools().await, Site::blank().await);
    collector.intercept(|_| true).reply(Reply::status(401));
    home.env.insert(ENDPOINT, collector.origin().to_owned());
    home.env.insert("OTEL_BSP_SCHEDULE_DELAY", "10".to_owned());
    let service = Service::start(&home, "").await;
    for nth in 1..=2 {
        assert_eq!(service.rest("box_echo", &[], json!({})).await.status, 200);
        collector.wait_for_count(nth, |_| true).await;
    }
    let said = service.stop().await.stderr;
    assert_eq!(said.matches("not taking our spans").count(), 1, "{said}");
}

#[tokio::test]
async fn a_variable_that_cannot_be_used_is_named_but_not_repeated() {
    let collector = Collector::start().await;
    for (name, value) in [
        (ENDPOINT, collector.url.replace("http://", "")),
        (ENDPOINT, collector.url.replace("//", "//me:hush@")),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc".to_owned()),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s".to_owned()),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem".to_owned()),
    ] {
        let mut home = Home::new();
        home.env.insert(ENDPOINT, collector.url.clone());
        home.env.insert(name, value);
        let refused = home.run("serve --listen 0").await.exits(2);
        assert!(refused.shows(name) && !refused.shows("hush"), "{refused:?}");
    }
}
