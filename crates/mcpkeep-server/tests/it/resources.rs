//! Resources of several servers in one namespace.

use mcpkeep_testkit::{Outcome, ServerBuilder, TestServer, Tool, wait_until};
use serde_json::json;

use crate::host::{Host, Way};
use crate::world::{World, every_pair, toolbox};

const UPDATED: &str = "notifications/resources/updated";

async fn read(host: &mut Host, uri: &str) -> String {
    let contents = host.result("resources/read", json!({"uri": uri})).await["contents"].take();
    assert_eq!(contents[0]["uri"], uri);
    contents[0]["text"].as_str().unwrap().to_owned()
}

fn reads(server: &TestServer) -> Vec<String> {
    let reads = server.rpcs("resources/read");
    reads
        .iter()
        .map(|read| read.params()["uri"].as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn a_unique_uri_is_kept_and_both_holders_of_a_shared_one_stay_reachable() {
    let world = World::new().await;
    let _a = world
        .start(
            "a",
            toolbox()
                .resource("note://both", "A")
                .resource("note://own", "own"),
        )
        .await;
    let _b = world
        .start("b", toolbox().stateless().resource("note://both", "B"))
        .await;
    for way in Way::ALL {
        let mut host = world.host(way).await;
        let uris = host.listed("resources/list", "uri").await;
        assert_eq!(
            uris,
            [
                "mcpkeep+a+note://both",
                "note://own",
                "mcpkeep+b+note://both"
            ]
        );
        for (uri, text) in uris.iter().zip(["A", "own", "B"]) {
            assert_eq!(read(&mut host, uri).await, text);
        }
        let error = host
            .error("resources/read", json!({"uri": "note://both"}))
            .await;
        assert_eq!(error["data"]["choices"], json!([uris[0], uris[2]]));
    }

    world.agent.remove("b").await.unwrap();
    let mut host = world.host(Way::HTTP).await;
    assert_eq!(
        host.listed("resources/list", "uri").await,
        ["note://both", "note://own"]
    );
    assert_eq!(read(&mut host, "mcpkeep+a+note://both").await, "A");
}

#[tokio::test]
async fn a_server_cannot_pose_as_another_by_listing_a_qualified_uri() {
    let world = World::new().await;
    let _a = world
        .start("a", toolbox().resource("note://x", "true"))
        .await;
    let _b = world
        .start("b", toolbox().resource("mcpkeep+a+note://x", "false"))
        .await;
    let mut host = world.host(Way::STDIO).await;
    let uris = host.listed("resources/list", "uri").await;
    assert_eq!(read(&mut host, "mcpkeep+a+note://x").await, "true");
    assert_eq!(read(&mut host, &uris[1]).await, "false");
}

#[tokio::test]
async fn templates_lead_reads_and_completion_to_their_own_servers() {
    let world = World::new().await;
    let a = world
        .start(
            "a",
            toolbox().template("note://{id}").template("page://{id}"),
        )
        .await;
    let b = toolbox()
        .template("note://{name}")
        .template("row://{id}")
        .resource("page://home", "home");
    let b = world.start("b", b).await;
    let mut host = world.host(Way::HTTP).await;

    let templates = host.listed("resources/templates/list", "uriTemplate").await;
    let qualified = [
        "mcpkeep+a+note://{id}",
        "mcpkeep+a+page://{id}",
        "mcpkeep+b+note://{name}",
    ];
    assert_eq!(templates, [&qualified[..], &["row://{id}"]].concat());
    for uri in [
        "mcpkeep+a+note://1",
        "mcpkeep+b+note://2",
        "row://3",
        "mcpkeep+a+page://home",
        "page://home",
    ] {
        read(&mut host, uri).await;
    }
    assert_eq!(reads(&a), ["note://1", "page://home"]);
    assert_eq!(reads(&b), ["note://2", "row://3", "page://home"]);

    for (uri, server, own) in [
        (qualified[0], &a, "note://{id}"),
        ("row://{id}", &b, "row://{id}"),
    ] {
        let begun = json!({"ref": {"type": "ref/resource", "uri": uri}, "argument": {"name": "id", "value": ""}});
        host.result("completion/complete", begun).await;
        assert_eq!(
            server.rpcs("completion/complete")[0].params()["ref"]["uri"],
            own
        );
    }
}

async fn linking(world: &World, name: &'static str, server: ServerBuilder) -> TestServer {
    let link = Tool::new("link", |call| async move {
        let link = json!({"type": "resource_link", "name": "n", "uri": call.text("uri")});
        Outcome::Json(json!({"content": [link]}))
    });
    let server = world.start(name, server.tool(link)).await;
    server.intercept_rpc("resources/read").result_with(
        move |read| json!({"contents": [{"uri": read.params()["uri"], "text": name}]}),
    );
    server
}

#[tokio::test]
async fn a_link_in_a_result_leads_back_to_its_server_though_no_list_has_it() {
    let world = World::new().await;
    let a = linking(&world, "a", toolbox().resource("note://listed", "")).await;
    let b = linking(&world, "b", toolbox()).await;
    let mut host = world.host(Way::STATELESS_HTTP).await;

    host.error("resources/read", json!({"uri": "temp://1"}))
        .await;
    assert!(
        reads(&a).is_empty() && reads(&b).is_empty(),
        "no server is shown a URI on a guess"
    );
    for (server, uri, exposed) in [
        ("b", "temp://1", "temp://1"),
        ("a", "temp://1", "mcpkeep+a+temp://1"),
        ("a", "note://listed", "note://listed"),
        ("b", "note://listed", "mcpkeep+b+note://listed"),
    ] {
        let result = host
            .call(&format!("{server}_link"), json!({"uri": uri}))
            .await;
        assert_eq!(result["content"][0]["uri"], exposed);
        assert_eq!(read(&mut host, exposed).await, server);
    }
    for tool in ["a_link", "b_link"] {
        let result = host
            .call(tool, json!({"uri": "https://web.test/page"}))
            .await;
        assert_eq!(result["content"][0]["uri"], "https://web.test/page");
    }
}

#[tokio::test]
async fn updates_come_under_the_subscribed_name_and_only_from_its_server() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let a = world
            .start("a", toolbox().resource("note://both", ""))
            .await;
        let b = world
            .start(
                "b",
                server
                    .resource("note://both", "")
                    .resource("note://own", ""),
            )
            .await;
        let mut bystander = world.host(Way::HTTP).await;
        bystander.listen(&["mcpkeep+a+note://both"]).await;
        let mut host = world.host(way).await;
        host.listen(&["mcpkeep+b+note://both", "note://own"]).await;
        a.wait_for_listeners(1).await;
        b.wait_for_listeners(1).await;

        a.set_resource("note://both", "new");
        bystander.wait_for(UPDATED, 1).await;
        b.set_resource("note://both", "new");
        b.set_resource("note://own", "new");
        host.wait_until(1, |message| message["params"]["uri"] == "note://own")
            .await;
        let uris: Vec<_> = host
            .all(UPDATED)
            .iter()
            .map(|update| update["params"]["uri"].clone())
            .collect();
        assert_eq!(uris, ["mcpkeep+b+note://both", "note://own"]);
    }
}

#[tokio::test]
async fn a_subscription_ends_upstream_when_its_last_host_lets_go() {
    let world = World::new().await;
    let server = world.start("box", toolbox().resource("note://a", "")).await;
    let (mut one, mut other) = (world.host(Way::HTTP).await, world.host(Way::HTTP).await);
    one.listen(&["note://a"]).await;
    other.listen(&["note://a"]).await;
    server.wait_for_listeners(1).await;

    one.result("resources/unsubscribe", json!({"uri": "note://a"}))
        .await;
    server.set_resource("note://a", "new");
    other.wait_for(UPDATED, 1).await;
    assert!(server.rpcs("resources/unsubscribe").is_empty());
    assert_eq!(other.client.status_of("DELETE").await, 200);
    wait_until("the server is told", || {
        server.rpcs("resources/unsubscribe").len() == 1
    })
    .await;
}
