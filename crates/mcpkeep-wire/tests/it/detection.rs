//! Finding a server's transport and era.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcpkeep_core::{Code, Transport};
use mcpkeep_testkit::{HANDSHAKE_REVISIONS, Reply, Request, TestServer};
use mcpkeep_wire::{
    ByteStream, Dialect, InProcessServer, ListKind, Revision, SystemNetwork, Target,
};
use serde_json::json;

use crate::client::{Kind, Setup, call, verdict};

fn dialect_of(kind: Kind) -> Dialect {
    let (transport, revision) = match kind {
        Kind::Http => (Transport::Http, Revision::V2025_11_25),
        Kind::StatelessHttp => (Transport::Http, Revision::V2026_07_28),
        Kind::Sse => (Transport::Sse, Revision::V2024_11_05),
        Kind::Pipe => (Transport::Stdio, Revision::V2025_11_25),
        Kind::StatelessPipe => (Transport::Stdio, Revision::V2026_07_28),
    };
    Dialect {
        transport,
        revision,
        has_both_eras: Some(false).filter(|_| !revision.is_stateless()),
    }
}

#[tokio::test]
async fn every_http_dialect_is_found_over_real_sockets() {
    for kind in Kind::HTTP {
        let builder = kind.builder().name("them").instructions("Be kind");
        let setup = Setup::new(kind, builder.start().await, Arc::new(SystemNetwork));
        let client = setup.open().await;
        assert_eq!(client.dialect(), dialect_of(kind));
        assert_eq!(json!(client.server().info)["name"], "them");
        assert_eq!(client.server().instructions.unwrap(), "Be kind");
        assert_eq!(client.names(ListKind::Tools).await[0], "echo");
        assert_eq!(client.call("count").await.unwrap(), "1");
        client.check().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn each_older_revision_is_agreed_on() {
    for kind in Kind::HANDSHAKE {
        for revision in HANDSHAKE_REVISIONS {
            let client = kind.setup_with(|b| b.revision(revision)).open().await;
            assert_eq!(client.dialect().revision.as_str(), revision);
            assert_eq!(client.call("count").await.unwrap(), "1");
            assert_eq!(client.count("notifications/initialized"), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_is_remembered_the_real_dialect_is_found() {
    for kind in Kind::ALL {
        for remembered in Kind::ALL {
            let setup = kind.setup().remembering(dialect_of(remembered));
            let client = setup.open().await;
            let (found, real) = (client.dialect(), dialect_of(kind));
            assert_eq!(
                (found.transport, found.revision),
                (real.transport, real.revision),
                "from {remembered:?}"
            );
            assert_eq!(client.call("count").await.unwrap(), "1");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_remembered_handshake_sends_no_probe() {
    for kind in Kind::HANDSHAKE {
        let client = kind.setup().remembering(dialect_of(kind)).open().await;
        assert_eq!(client.count("server/discover"), 0);
        assert_eq!(client.count("initialize"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_result_without_versions_means_the_handshake_era() {
    for kind in [Kind::Http, Kind::Pipe] {
        let setup = kind.setup();
        let probe = setup.server.intercept_rpc("server/discover");
        probe.result(json!({}));
        assert_eq!(setup.open().await.dialect(), dialect_of(kind));
    }
}

#[tokio::test(start_paused = true)]
async fn an_ignored_probe_falls_back_on_the_same_process() {
    for kind in [Kind::Http, Kind::Pipe] {
        let setup = kind.setup();
        let _held = setup.server.intercept_rpc("server/discover").hold();
        let client = setup.open().await;
        assert_eq!(client.dialect(), dialect_of(kind));
        assert_eq!(client.spawner.launches().len(), usize::from(kind.is_pipe()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_exits_on_the_probe_is_started_again_and_not_lost() {
    let setup = Kind::Pipe.setup();
    let probe = setup.server.intercept_rpc("server/discover");
    probe.drop_connection();
    let client = setup.open().await;
    assert_eq!(client.call("count").await.unwrap(), "1");
    assert_eq!(client.spawner.launches().len(), 2);
    assert!(!client.is_lost());
}

#[tokio::test(start_paused = true)]
async fn a_slow_starter_is_detected_rightly() {
    let cases = [
        (Kind::Pipe.setup(), Revision::V2025_11_25),
        (Kind::StatelessPipe.setup(), Revision::V2026_07_28),
        (
            Kind::Pipe.setup_with(|b| b.both_eras()),
            Revision::V2026_07_28,
        ),
    ];
    for (mut setup, revision) in cases {
        setup.target = Target::Stream(Arc::new(SlowStarter(setup.server.clone())));
        let client = setup.open().await;
        assert_eq!(client.dialect().revision, revision);
        assert_eq!(client.call("count").await.unwrap(), "1");
    }
}

/// Reads nothing for its first minute, the first time.
struct SlowStarter(TestServer);

#[async_trait]
impl InProcessServer for SlowStarter {
    async fn connect(&self) -> std::io::Result<Box<dyn ByteStream>> {
        let (ours, theirs) = tokio::io::duplex(64 * 1024);
        let server = self.0.clone();
        tokio::spawn(async move {
            if server.connections() == 0 {
                tokio::time::sleep(Duration::from_secs(60)).await;
            }
            let (reader, writer) = tokio::io::split(theirs);
            server.serve_stream(reader, writer).await;
        });
        Ok(Box::new(ours))
    }
}

#[tokio::test(start_paused = true)]
async fn an_unsupported_version_error_that_lists_ours_is_retried_once() {
    let refuse = |server: &TestServer, method, times| {
        let data = json!({"supported": ["2026-07-28"]});
        let rule = server.intercept_rpc(method).times(times);
        rule.error_with(400, -32022, "unsupported", data);
    };
    let setup = Kind::StatelessHttp.setup();
    refuse(&setup.server, "server/discover", 1);
    let client = setup.open().await;
    assert_eq!(client.count("server/discover"), 2);
    assert_eq!(client.count("initialize"), 0);

    refuse(&client.server, "tools/call", 1);
    assert_eq!(client.call("count").await.unwrap(), "1");
    refuse(&client.server, "tools/call", 5);
    let reply = client.request(call("count", json!({})));
    assert_eq!(reply.reply().await.unwrap().unwrap_err().code, -32022);
    assert_eq!(client.count("tools/call"), 4);
}

#[tokio::test(start_paused = true)]
async fn a_server_with_only_unknown_revisions_is_unsupported() {
    let setup = Kind::StatelessHttp.setup();
    let probe = setup.server.intercept_rpc("server/discover");
    probe.error_with(400, -32022, "no", json!({"supported": ["2031-01-01"]}));
    let error = setup.try_open().await.unwrap_err().error;
    assert_eq!(error.code(), Code::UnsupportedProtocol);
    assert!(error.message().contains("2031-01-01"), "{error}");
    assert_eq!(setup.server.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_outage_or_an_auth_failure_is_no_reason_to_fall_back() {
    for (status, code) in [
        (401, Code::CredentialRejected),
        (403, Code::Forbidden),
        (429, Code::RateLimited),
        (502, Code::ServerError),
        (503, Code::ServerError),
        (504, Code::ServerError),
    ] {
        let setup = Kind::Http.setup();
        let reply = Reply::status(status).header("retry-after", "7");
        setup.server.intercept(|_| true).reply(reply);
        let error = setup.try_open().await.unwrap_err().error;
        assert_eq!(error.code(), code);
        assert_eq!(error.retry_after(), Some(Duration::from_secs(7)));
        // Refusing the probe is no verdict, so `initialize` is tried too.
        let requests = if matches!(status, 401 | 403) { 2 } else { 1 };
        assert_eq!(setup.server.requests().len(), requests, "after {status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_web_page_is_not_mcp_but_a_server_error_is_transient() {
    for (reply, code) in [
        (Reply::html(200, "<h1>Hello</h1>"), Code::NotMcp),
        (Reply::json(200, json!({"ok": true})), Code::NotMcp),
        (Reply::status(404), Code::NotMcp),
        (Reply::status(500), Code::ServerError),
    ] {
        let setup = Kind::Http.setup();
        setup.server.intercept(|_| true).reply(reply);
        assert_eq!(verdict(setup.try_open().await), (code, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_configured_transport_is_the_only_one_tried() {
    let mut setup = Kind::Sse.setup();
    if let Target::Url { transport, .. } = &mut setup.target {
        *transport = Transport::Http;
    }
    assert_eq!(verdict(setup.try_open().await).0, Code::NotMcp);
    assert!(setup.server.requests_where(Request::is_stream).is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_sse_endpoint_on_another_origin_is_refused() {
    let setup = Kind::Sse.setup();
    let stream = Reply::events("event: endpoint\ndata: http://mcp.test:81/messages\n\n");
    let rule = setup.server.intercept(Request::is_stream);
    rule.reply(stream.then_stall());
    assert_eq!(verdict(setup.try_open().await).0, Code::RedirectRefused);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_changes_era_loses_the_connection() {
    for (kind, now) in [
        (Kind::Http, "2026-07-28"),
        (Kind::StatelessHttp, "2025-11-25"),
    ] {
        let client = kind.open().await;
        client.server.set_revision(now);
        let outcome = client.call("count").await;
        assert_eq!(verdict(outcome), (Code::ConnectionLost, true), "{kind:?}");
        assert_eq!(client.lost().await.error.code(), Code::ConnectionLost);
    }
}
