//! Each host gets what its own revision defines, and nothing that belongs to another.

use mcpkeep_testkit::{HANDSHAKE_REVISIONS, Outcome, STATELESS, Tool};
use serde_json::{Value, json};

use crate::host::{HANDSHAKE, Host, Way, text};
use crate::world::{World, every_pair, toolbox};

const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

#[tokio::test]
async fn a_handshake_settles_on_the_hosts_revision_or_our_latest() {
    let world = World::new().await;
    for way in [Way::STDIO, Way::HTTP] {
        let known = HANDSHAKE_REVISIONS
            .iter()
            .map(|&revision| (revision, revision));
        for (wanted, settled) in known.chain([("2031-01-01", HANDSHAKE)]) {
            let mut host = Host::silent(&world, way.speaking(wanted), None, json!({}));
            assert_eq!(host.initialize().await["protocolVersion"], settled);
        }
    }
}

#[tokio::test]
async fn a_host_on_stdio_may_probe_with_discovery_and_then_shake_hands() {
    let world = World::new().await;
    let mut host = world.host(Way::STATELESS_STDIO).await;
    assert_eq!(host.introduction["supportedVersions"][0], STATELESS);
    host.way = Way::STDIO;
    assert_eq!(host.error("tools/list", json!({})).await["code"], -32602);
    host.initialize().await;
    assert_eq!(
        host.result("tools/list", json!({})).await.get("resultType"),
        None
    );
}

#[tokio::test]
async fn only_a_stateless_host_sees_result_types_cache_hints_and_our_name() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let _server = world.start("box", server.resource("note://a", "A")).await;
        let mut host = world.host(way).await;
        for (method, params, is_cacheable) in [
            ("tools/list", json!({}), true),
            ("resources/read", json!({"uri": "note://a"}), true),
            ("tools/call", json!({"name": "box_count"}), false),
        ] {
            let result = host.result(method, params).await;
            let if_stateless = |value: &str, applies| match way.is_stateless() && applies {
                true => json!(value),
                false => Value::Null,
            };
            assert_eq!(result["resultType"], if_stateless("complete", true));
            assert_eq!(
                result["_meta"][SERVER_INFO]["name"],
                if_stateless("mcpkeep", true)
            );
            assert_eq!(result["cacheScope"], if_stateless("private", is_cacheable));
            assert_eq!(result["ttlMs"].is_u64(), way.is_stateless() && is_cacheable);
        }
    }
}

#[tokio::test]
async fn a_missing_resource_has_the_code_of_the_hosts_era() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let mut host = world.host(way).await;
        let code = if way.is_stateless() { -32602 } else { -32002 };
        let read = json!({"uri": "note://none"});
        assert_eq!(
            host.error("resources/read", read.clone()).await["code"],
            code
        );

        let server = world.start("box", server).await;
        let error = host.error("resources/read", read).await;
        assert_eq!(
            (&error["code"], &error["data"]["uri"]),
            (&json!(code), &json!("note://none"))
        );
        assert_eq!(server.rpcs("resources/read").len(), 1);
    }
}

#[tokio::test]
async fn a_reserved_code_that_an_old_server_made_up_does_not_reach_a_stateless_host() {
    let world = World::new().await;
    let server = world.start("box", toolbox()).await;
    let mut host = world.host(Way::STATELESS_HTTP).await;
    for code in [-32021, -32050] {
        let _odd = server.intercept_rpc("tools/call").once().error(code, "odd");
        let response = host.post("tools/call", json!({"name": "box_count"})).await;
        assert_eq!(response.refusal().await, (200, json!(-32603)));
    }
}

#[tokio::test]
async fn content_that_a_revision_lacks_becomes_text() {
    let world = World::new().await;
    let content = json!([
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource_link", "name": "Notes", "uri": "note://a"},
    ]);
    let rich = Tool::named("rich").returns(Outcome::Json(json!({"content": content})));
    let _server = world.start("box", toolbox().tool(rich)).await;
    for (revision, kinds) in [
        ("2024-11-05", ["text", "text"]),
        ("2025-03-26", ["audio", "text"]),
        ("2025-06-18", ["audio", "resource_link"]),
    ] {
        let result = world
            .host(Way::HTTP.speaking(revision))
            .await
            .call("box_rich", json!({}))
            .await;
        assert_eq!([0, 1].map(|block| &result["content"][block]["type"]), kinds);
        assert!(result["content"][1].to_string().contains("note://a"));
    }
}

#[tokio::test]
async fn schemas_and_structures_that_are_no_objects_are_kept_from_a_handshake_host() {
    let world = World::new().await;
    let numbers = Tool::named("numbers")
        .properties(json!({"anything": true}))
        .with("outputSchema", json!({"type": "array"}))
        .returns(Outcome::Json(
            json!({"content": [], "structuredContent": [1, 2]}),
        ));
    let _server = world
        .start("box", toolbox().stateless().tools([numbers]))
        .await;

    for way in [Way::HTTP, Way::STATELESS_HTTP] {
        let mut host = world.host(way).await;
        let tools = host.result("tools/list", json!({})).await["tools"].take();
        let tool = tools.as_array().unwrap().last().unwrap();
        let seen = json!([
            tool["inputSchema"]["properties"]["anything"],
            tool["outputSchema"]
        ]);
        let result = host.call("box_numbers", json!({})).await;
        if way.is_stateless() {
            assert_eq!(seen, json!([true, {"type": "array"}]));
            assert_eq!(result["structuredContent"], json!([1, 2]));
        } else {
            assert_eq!(seen, json!([{}, null]));
            assert_eq!(
                (text(&result), result.get("structuredContent")),
                ("[1,2]", None)
            );
        }
    }
}

#[tokio::test]
async fn only_revision_2025_03_26_may_send_a_batch() {
    for way in [Way::STDIO, Way::HTTP] {
        let world = World::new().await;
        let server = world.start("box", toolbox()).await;
        let mut host = world.host(way).await;
        let batch = json!([
            host.message("tools/call", json!({"name": "box_count"})),
            {"jsonrpc": "2.0", "method": "notifications/nothing"},
            7,
        ]);
        host.send(&batch).await;
        host.wait_until(1, |message| message["error"]["code"] == -32600)
            .await;
        assert!(server.runs().is_empty());

        let mut host = world.host(way.speaking("2025-03-26")).await;
        host.send(&batch).await;
        let replies = host.wait_until(1, Value::is_array).await;
        assert_eq!(replies.as_array().unwrap().len(), 2);
        assert_eq!(text(&replies[0]["result"]), "1");
        assert_eq!(replies[1]["error"]["code"], -32600);
    }
}
