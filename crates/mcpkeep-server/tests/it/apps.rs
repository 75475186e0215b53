//! MCP Apps: whole on a route to one server, and never a way from one server's view to another.

use mcpkeep_testkit::{ServerBuilder, TestServer, Tool};
use serde_json::{Value, json};

use crate::host::{Host, Way, text};
use crate::world::{World, spec};

const VIEW: &str = "ui://app/view.html";

fn shows_views() -> Value {
    let settings = json!({"mimeTypes": ["text/html;profile=mcp-app"]});
    json!({"extensions": {"io.modelcontextprotocol/ui": settings}})
}

fn app() -> ServerBuilder {
    let link = json!({"ui": {"resourceUri": VIEW}, "ui/resourceUri": VIEW});
    let for_view = json!({"ui": {"visibility": ["app"]}});
    TestServer::builder().tools([
        Tool::named("show").with("_meta", link),
        Tool::named("refresh").with("_meta", for_view),
    ])
}

async fn tool(host: &mut Host, name: &str) -> Value {
    let listed = host.result("tools/list", json!({})).await;
    let mut tools = listed["tools"].as_array().unwrap().iter();
    tools
        .find(|tool| tool["name"] == name)
        .cloned()
        .unwrap_or_default()
}

async fn read(host: &mut Host, uri: &Value) -> Value {
    let mut result = host.result("resources/read", json!({"uri": uri})).await;
    assert_eq!(result["contents"][0]["uri"], *uri);
    result["contents"][0]["text"].take()
}

#[tokio::test]
async fn on_its_own_route_an_app_is_whole_but_for_denied_tools() {
    for way in Way::ALL {
        let world = World::new().await;
        let erase = Tool::named("erase").with("_meta", json!({"ui": {"visibility": ["app"]}}));
        let server = app().tool(erase).resource(VIEW, "<p>").start().await;
        let mut spec = spec(&server);
        spec.deny_tools = vec!["erase".into()];
        world.agent.add("box", spec).await.unwrap();
        let mut host = Host::connect(&world, way, Some("box"), shows_views()).await;

        let link = tool(&mut host, "show").await["_meta"]["ui"]["resourceUri"].take();
        assert_eq!(link, VIEW);
        assert_eq!(read(&mut host, &link).await, "<p>");
        assert_eq!(host.tools().await.len(), 2);
        assert_eq!(text(&host.call("refresh", json!({})).await), "refresh");
        host.error("tools/call", json!({"name": "erase"})).await;
        assert_eq!(server.run_count("erase"), 0);
    }
}

#[tokio::test]
async fn a_link_leads_to_its_tools_server_whether_shared_or_unlisted() {
    let world = World::new().await;
    let _listing = [
        world.start("a", app().resource(VIEW, "of a")).await,
        world.start("b", app().resource(VIEW, "of b")).await,
    ];
    let unlisted = world.start("c", app()).await;
    let contents = json!({"contents": [{"uri": VIEW, "text": "of c"}]});
    unlisted.intercept_rpc("resources/read").result(contents);

    for way in Way::ALL {
        let mut host = world.host(way).await;
        for server in ["a", "b", "c"] {
            let fields = tool(&mut host, &format!("{server}_show")).await["_meta"].take();
            let link = &fields["ui"]["resourceUri"];
            assert!(link.as_str().unwrap().starts_with("ui://"), "{link}");
            assert_eq!(fields["ui/resourceUri"], *link);
            assert_eq!(read(&mut host, link).await, format!("of {server}"));
        }
    }
}

#[tokio::test]
async fn beside_other_servers_a_host_is_given_no_view_and_is_told_the_route() {
    for way in Way::ALL {
        let world = World::new().await;
        let server = world.start("box", app().resource(VIEW, "<p>")).await;
        let mut host = world.host_with(way, shows_views()).await;

        assert!(
            !host.introduction["capabilities"]
                .to_string()
                .contains("/ui")
        );
        let instructions = host.introduction["instructions"].as_str().unwrap();
        assert!(instructions.contains("--only box") && instructions.contains("/mcp/default/box"));
        let shown = tool(&mut host, "box_show").await;
        assert!(
            shown.is_object() && !shown.to_string().contains("ui://"),
            "{shown}"
        );
        assert_eq!(text(&host.call("box_show", json!({})).await), "show");
        assert_eq!(tool(&mut host, "box_refresh").await, Value::Null);
        host.error("tools/call", json!({"name": "box_refresh"}))
            .await;
        assert_eq!(server.run_count("refresh"), 0);
    }
}
