//! Searching an agent's tools.

use mcpkeep_testkit::{TestServer, Tool};
use serde_json::json;

use crate::world::{Process, World, spec};

async fn offer(world: &World, process: &Process, name: &str, tools: Vec<Tool>) -> TestServer {
    let server = world.server(name, TestServer::builder().tools(tools)).await;
    process.add(name, spec(&server)).await.unwrap();
    server
}

async fn found(process: &Process, query: &str) -> Vec<String> {
    let tools = process.search_tools(query, 5).await.unwrap();
    tools.iter().map(|tool| tool.name().to_owned()).collect()
}

#[tokio::test]
async fn a_tool_is_found_by_each_of_its_parts() {
    let world = World::in_memory();
    let process = world.open().await;
    let nested = json!({"rows": {"items": {"properties": {"zipCode": {"enum": ["ostrich"]}}}}});
    let tools = vec![
        Tool::named("feedWalrusNow"),
        Tool::named("groom-llama"),
        Tool::named("a").description("Counts penguins"),
        Tool::named("b").with("title", json!("Giraffe")),
        Tool::named("c").with("annotations", json!({"title": "Badger"})),
        Tool::named("d").properties(json!({"x": {"description": "Which otter"}})),
        Tool::named("e").properties(nested),
    ];
    let _zoo = offer(&world, &process, "zoo", tools).await;
    let _farm = offer(&world, &process, "farm", vec![Tool::named("f")]).await;

    for (query, tool) in [
        ("walrus", "zoo_feedWalrusNow"),
        ("grooming the llamas", "zoo_groom-llama"),
        ("penguin", "zoo_a"),
        ("pengiuns", "zoo_a"),
        ("giraffe", "zoo_b"),
        ("badger", "zoo_c"),
        ("otter", "zoo_d"),
        ("zip", "zoo_e"),
        ("ostrich", "zoo_e"),
        ("farm", "farm_f"),
    ] {
        assert_eq!(found(&process, query).await, [tool], "{query}");
    }
    for query in ["properties", "!?", "\0", &"é".repeat(100_000)] {
        assert!(found(&process, query).await.is_empty());
    }
    assert_eq!(found(&process, "").await.len(), 5);
}

#[tokio::test]
async fn an_exact_name_comes_first_and_an_exposed_one_before_an_imitation() {
    let world = World::in_memory();
    let process = world.open().await;
    let stuffed = "get issue, get issue, get the issue from the tracker";
    let tools = vec![Tool::named("tracker_get_issue").description(stuffed)];
    let _other = offer(&world, &process, "other", tools).await;
    let tools = vec![
        Tool::named("get_issue"),
        Tool::named("issue_get").description(stuffed),
    ];
    let _tracker = offer(&world, &process, "tracker", tools).await;

    for query in ["get_issue", "tracker_get_issue", " `Tracker_Get_Issue` "] {
        assert_eq!(
            found(&process, query).await[0],
            "tracker_get_issue",
            "{query}"
        );
    }
}

#[tokio::test]
async fn a_name_outranks_a_mention_and_a_word_outranks_its_synonym() {
    let world = World::in_memory();
    let process = world.open().await;
    let tools = vec![
        Tool::named("a_note").properties(json!({"folder": {}})),
        Tool::named("b_note").description("Mentions a folder"),
        Tool::named("open_folder"),
        Tool::named("delete_user"),
        Tool::named("remove_user"),
    ];
    let _server = offer(&world, &process, "s", tools).await;
    assert_eq!(
        found(&process, "folder").await,
        ["s_open_folder", "s_b_note", "s_a_note"]
    );
    assert_eq!(
        found(&process, "remove").await,
        ["s_remove_user", "s_delete_user"]
    );
}

#[tokio::test]
async fn a_request_is_read_for_what_it_asks_and_not_for_its_arguments() {
    let world = World::in_memory();
    let process = world.open().await;
    let names =
        "add_note create_page create_pull_request delete_page fetch_url list_page read_file";
    let tools = names.split(' ').map(Tool::named).collect();
    let _server = offer(&world, &process, "s", tools).await;
    for (query, first) in [
        ("notes.txt", "s_read_file"),
        ("https://note.test/", "s_fetch_url"),
        ("add \"delete page\"", "s_add_note"),
        ("get rid of that page", "s_delete_page"),
        ("which pages are there?", "s_list_page"),
        ("PRs", "s_create_pull_request"),
    ] {
        assert_eq!(found(&process, query).await[0], first, "{query}");
    }
}

#[tokio::test]
async fn of_two_equal_tools_the_one_whose_server_fits_the_subject_comes_first() {
    let world = World::in_memory();
    let process = world.open().await;
    let tools = |names: [&str; 2]| names.map(Tool::named).into();
    let _bank = offer(&world, &process, "bank", tools(["export", "pay_invoice"])).await;
    let _zoo = offer(&world, &process, "zoo", tools(["export", "feed_walrus"])).await;
    let mut ranked = found(&process, "export walrus").await;
    ranked.retain(|name| name.ends_with("export"));
    assert_eq!(ranked, ["zoo_export", "bank_export"]);
}

#[tokio::test]
async fn a_tool_whose_schema_no_json_tree_can_hold_is_still_found() {
    let world = World::in_memory();
    let process = world.open().await;
    let odd = r#"{"name":"odd","description":"walrus","inputSchema":{"type":"object","x":1e999}}"#;
    let _server = offer(&world, &process, "s", vec![Tool::raw(odd)]).await;
    assert_eq!(found(&process, "walrus").await, ["s_odd"]);
}

#[tokio::test]
async fn one_tool_is_found_among_ten_thousand() {
    let world = World::in_memory();
    let process = world.open().await;
    let tool = |n| Tool::named(&format!("get_item{n}")).description(&format!("Reads shelf{n}"));
    let mut tools: Vec<Tool> = (1..10_000).map(tool).collect();
    tools.push(Tool::named("get_needle").description("Reads a haystack"));
    let _server = offer(&world, &process, "s", tools).await;
    assert_eq!(
        found(&process, "read the haystcak").await[0],
        "s_get_needle"
    );
    assert_eq!(found(&process, "read shelf9999").await[0], "s_get_item9999");
}
