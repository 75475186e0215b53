//! Who reaches which agent over HTTP.

use mcpkeep_server::KeyScope;
use serde_json::json;

use crate::host::{Host, Way};
use crate::raw_http::Client;
use crate::world::{Setup, World, spec, toolbox};

/// The server whose tools this client is shown, or the status that turns it away.
async fn reached(world: &World, client: Client) -> Result<String, u16> {
    let mut host = Host::silent(world, Way::STATELESS_HTTP, None, json!({}));
    host.client = client.header("mcp-protocol-version", host.way.revision);
    let response = host.post("tools/list", json!({})).await;
    if response.status != 200 {
        return Err(response.status);
    }
    let tools = response.json().await["result"]["tools"].take();
    let last = tools.as_array().unwrap().last().unwrap()["name"]
        .as_str()
        .unwrap();
    Ok(last.split('_').next().unwrap().to_owned())
}

async fn with_key(world: &World, scope: KeyScope) -> Client {
    world
        .client
        .key(world.keys.create(scope).await.unwrap().key.expose())
}

#[tokio::test]
async fn a_key_reaches_what_its_scope_covers_and_no_more() {
    let world = World::new().await;
    let server = toolbox().start().await;
    for (tenant, agent) in [("ann", "default"), ("ann", "work"), ("bob", "default")] {
        let handle = world.manager.tenant(tenant).unwrap().agent(agent).unwrap();
        handle
            .add(&format!("{tenant}-{agent}"), spec(&server))
            .await
            .unwrap();
    }
    let admin = with_key(&world, KeyScope::Admin).await;
    let ann = with_key(
        &world,
        KeyScope::Tenant {
            tenant: "ann".into(),
        },
    )
    .await;
    let work = with_key(
        &world,
        KeyScope::Agent {
            tenant: "ann".into(),
            agent: "work".into(),
        },
    )
    .await;
    let tenant = "mcpkeep-tenant";

    let cases = [
        (ann.clone(), Ok("ann-default")),
        (ann.path("/mcp/work").header(tenant, "ann"), Ok("ann-work")),
        (ann.header(tenant, "bob"), Err(403)),
        (work.clone(), Ok("ann-work")),
        (work.path("/mcp/work"), Ok("ann-work")),
        (work.path("/mcp/default"), Err(403)),
        (work.path("/mcp/default/ann-default"), Err(403)),
        (work.header(tenant, "bob"), Err(403)),
        (admin.header(tenant, "bob"), Ok("bob-default")),
        (admin.header(tenant, "bob").also(tenant, "ann"), Err(400)),
        (admin.clone(), Err(400)),
        (ann.without("authorization"), Err(401)),
        (ann.key("mk_000000000000_wrong"), Err(401)),
    ];
    for (number, (client, expected)) in cases.into_iter().enumerate() {
        assert_eq!(
            reached(&world, client).await,
            expected.map(str::to_owned),
            "case {number}"
        );
    }
    let refused = ann.without("authorization").post("{}").await;
    assert!(
        refused
            .header("www-authenticate")
            .unwrap()
            .starts_with("Bearer")
    );
}

#[tokio::test]
async fn the_callers_key_is_never_passed_upstream() {
    let world = World::new().await;
    let server = world.start("box", toolbox()).await;
    world
        .host(Way::HTTP)
        .await
        .call("box_count", json!({}))
        .await;
    assert_eq!(server.runs()[0].request.header("authorization"), None);
}

#[tokio::test]
async fn revoking_a_key_ends_its_streams() {
    let world = World::new().await;
    let (session, listener) = world.open_streams().await;
    assert_eq!((session.status, listener.status), (200, 200));

    let keys = world.keys.list(None).await.unwrap();
    world.keys.revoke(&keys[0].id).await.unwrap();
    session.rest().await;
    listener.rest().await;
    assert_eq!(reached(&world, world.client.clone()).await, Err(401));
}

#[tokio::test]
async fn only_our_own_names_pass_as_host_and_origin() {
    let mut setup = Setup::default();
    setup.http.public_url = Some("https://mcp.test/keep".into());
    setup.http.allowed_hosts = vec!["inside".into()];
    let world = World::set_up(setup).await;
    for (host, origin, passes) in [
        ("localhost:1", None, true),
        ("[::1]:1", Some("http://[::1]:1"), true),
        ("MCP.test", Some("https://mcp.test"), true),
        ("inside:1", Some("https://mcp.test"), true),
        ("other.test", None, false),
        ("localhost.other.test", None, false),
        ("192.0.2.1", None, false),
        ("localhost:1", Some("http://localhost:2"), false),
        ("localhost:1", Some("http://other.test"), false),
        ("localhost:1", Some("null"), false),
    ] {
        let client = world.client.header("host", host);
        let client = origin.map_or(client.clone(), |origin| client.header("origin", origin));
        let refusal = reached(&world, client.clone()).await.err();
        assert_eq!(refusal, (!passes).then_some(403), "{host} {origin:?}");
        assert_eq!(
            client.path("/oauth/callback").status_of("GET").await == 403,
            !passes
        );
        assert_eq!(
            client
                .path("/healthz")
                .without("authorization")
                .status_of("GET")
                .await,
            200
        );
    }
}

#[tokio::test]
async fn without_keys_one_tenants_mcp_routes_are_open_and_the_guard_stays() {
    let mut setup = Setup::default();
    setup.http.keyless_tenant = Some("default".into());
    let world = World::set_up(setup).await;
    let _server = world.start("box", toolbox()).await;
    let client = world.client.without("authorization");
    assert_eq!(reached(&world, client.clone()).await.unwrap(), "box");
    assert_eq!(client.path("/v1/agents").status_of("GET").await, 401);
    for (name, value) in [
        ("mcpkeep-tenant", "bob"),
        ("host", "other.test"),
        ("origin", "http://other.test"),
    ] {
        assert_eq!(
            reached(&world, client.header(name, value)).await,
            Err(403),
            "{name}"
        );
    }
}
