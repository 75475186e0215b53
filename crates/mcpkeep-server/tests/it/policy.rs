//! Each rule of tool policy, on each way to call a tool. They all leave the same record.

use mcpkeep::calls::{CallFilter, Outcome};
use mcpkeep::protocol::{Caller, Capabilities, Object};
use mcpkeep::{Json, ServerSpec, Via};
use mcpkeep_testkit::{TestServer, Tool, eventually};
use serde_json::{Value, json};

use crate::host::{Host, Way};
use crate::world::{World, spec, toolbox};

#[derive(Debug, Clone, Copy)]
enum Path {
    Call,
    CallTool,
    Toolset,
    Relay,
    Rest,
    /// A host on the combined endpoint.
    Host(Way),
    /// A host on the route to one server, which is also how an App's view calls.
    Only(Way),
    AsTask,
    ModelsCallTool,
}

/// Each with what becomes of `look`, which says that it reads, and of `save`, which does not.
fn rules() -> Vec<(Value, [Outcome; 2])> {
    use Outcome::{ApprovalNeeded as Held, Denied, Ok as Runs};
    vec![
        (json!({}), [Runs, Runs]),
        (json!({"writes": "deny"}), [Runs, Denied]),
        (json!({"writes": "ask"}), [Runs, Held]),
        (
            json!({"writes": "deny", "read_tools": ["sa*"]}),
            [Runs, Runs],
        ),
        (
            json!({"writes": "deny", "read_tools": ["box_*"]}),
            [Runs, Denied],
        ),
        (json!({"ask_tools": ["box_look"]}), [Held, Runs]),
        (
            json!({"ask_tools": ["*"], "read_tools": ["*"]}),
            [Held, Held],
        ),
        (
            json!({"ask_tools": ["*"], "writes": "deny"}),
            [Held, Denied],
        ),
        (
            json!({"ask_tools": ["*"], "deny_tools": ["look"]}),
            [Denied, Held],
        ),
        (
            json!({"allow_tools": ["save"], "writes": "ask"}),
            [Denied, Held],
        ),
    ]
}

async fn with_rule(world: &World, server: &TestServer, mut rule: Value) {
    rule["url"] = server.url().into();
    let spec: ServerSpec = serde_json::from_value(rule).unwrap();
    world.agent.add("box", spec.trusted()).await.unwrap();
}

async fn call(world: &World, path: Path, tool: &str, arguments: Value) -> Via {
    let (agent, exposed) = (&world.agent, format!("box_{tool}"));
    let mut params = json!({"name": tool, "arguments": arguments});
    let (way, only) = match path {
        Path::Call => return (agent.call(&exposed, arguments).await, Via::Library).1,
        Path::CallTool => return (agent.call_tool("box", tool, arguments).await, Via::Library).1,
        Path::Toolset => {
            return (
                agent.toolset().call(&exposed, arguments).await,
                Via::Library,
            )
                .1;
        }
        Path::Relay => {
            let params = Object::parse(&Json::from(params)).unwrap();
            let caller = Caller::new(Capabilities::none());
            let relay = agent.relay("box", "tools/call", params, &caller).await;
            return (relay.unwrap().next().await, Via::Library).1;
        }
        Path::Rest => {
            let route = world
                .client
                .path(&format!("/v1/agents/default/tools/{exposed}/call"));
            return (route.post(json!({"arguments": arguments})).await, Via::Rest).1;
        }
        Path::Only(way) => (way, Some("box")),
        Path::Host(way) => {
            params["name"] = exposed.into();
            (way, None)
        }
        Path::AsTask => {
            params["task"] = json!({"ttl": 60_000});
            (Way::HTTP, Some("box"))
        }
        Path::ModelsCallTool => {
            params["name"] = exposed.into();
            params = json!({"name": "mcp_call_tool", "arguments": params});
            (Way::STDIO, None)
        }
    };
    let mut host = Host::connect(world, way, only, json!({})).await;
    host.request("tools/call", params).await;
    if way.is_http { Via::Mcp } else { Via::Stdio }
}

#[tokio::test]
async fn each_rule_holds_on_each_way_in_and_leaves_the_same_record() {
    let world = World::with(|it| it.toolset(|agent| agent.toolset().with_search())).await;
    let look = Tool::named("look").with("annotations", json!({"readOnlyHint": true}));
    let save = Tool::named("save").with("annotations", json!({"readOnlyHint": "true"}));
    let server = TestServer::builder().tools([look, save]).start().await;
    let mut paths = vec![
        Path::Call,
        Path::CallTool,
        Path::Toolset,
        Path::Relay,
        Path::Rest,
    ];
    paths.extend([Path::AsTask, Path::ModelsCallTool]);
    paths.extend(
        Way::ALL
            .into_iter()
            .flat_map(|way| [Path::Host(way), Path::Only(way)]),
    );
    let (calls, mut expected) = (world.manager.calls(), Vec::new());

    for (rule, outcomes) in rules() {
        with_rule(&world, &server, rule.clone()).await;
        let listed = world.agent.tools().await.unwrap();
        for (tool, outcome) in ["look", "save"].into_iter().zip(outcomes) {
            let is_listed = listed.iter().any(|it| it.original_name() == tool);
            assert_eq!(is_listed, outcome != Outcome::Denied, "{rule} {tool}");
            for path in &paths {
                let (before, arguments) = (server.run_count(tool), json!({"n": expected.len()}));
                let via = call(&world, *path, tool, arguments.clone()).await;
                let ran = server.run_count(tool) - before;
                assert_eq!(
                    ran,
                    usize::from(outcome == Outcome::Ok),
                    "{rule} {tool} {path:?}"
                );
                expected.push((via, tool.to_owned(), outcome, false));
                if let Some(waiting) = calls.approvals().await.unwrap().pop() {
                    calls.decide(&waiting.id, true).await.unwrap();
                    call(&world, *path, tool, arguments).await;
                    assert_eq!(server.run_count(tool), before + 1, "{rule} {tool} {path:?}");
                    expected.push((via, tool.to_owned(), Outcome::Ok, true));
                }
            }
        }
    }

    let mut filter = CallFilter::default();
    (filter.limit, filter.server) = (Some(1000), Some("box".into()));
    let logged = eventually("every call in the log", || async {
        Some(calls.list(&filter).await.unwrap().calls).filter(|it| it.len() >= expected.len())
    });
    let logged = logged.await.into_iter().rev();
    let logged = logged.map(|it| (it.via, it.tool, it.outcome, it.approved_by.is_some()));
    assert_eq!(Vec::from_iter(logged), expected);
}

/// Calls `box_elicit`, answers each question in turn, and gives the questions and the result.
async fn answering(host: &mut Host, answers: &[Value]) -> (Vec<String>, Value) {
    let (mut params, mut asked) = (
        json!({"name": "box_elicit", "arguments": {"k": 1}}),
        Vec::new(),
    );
    let earlier = host.all("elicitation/create").len();
    let mut id = host.begin("tools/call", params.clone()).await;
    for answer in answers {
        let question = if host.way.is_stateless() {
            let result = host.response(id).await["result"].take();
            let (key, question) = result["inputRequests"]
                .as_object()
                .unwrap()
                .iter()
                .next()
                .unwrap();
            params["inputResponses"] = json!({key: answer});
            params["requestState"] = result["requestState"].clone();
            id = host.begin("tools/call", params.clone()).await;
            question.clone()
        } else {
            let question = host
                .wait_for("elicitation/create", earlier + asked.len() + 1)
                .await;
            host.answer(&question, answer.clone()).await;
            question
        };
        asked.push(question["params"]["message"].as_str().unwrap().to_owned());
    }
    let is_response = |it: &Value| it["id"] == id && it.get("method").is_none();
    (
        asked,
        host.wait_until(1, is_response).await["result"].take(),
    )
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"allow": true}})
}

#[tokio::test]
async fn a_host_that_can_elicit_is_asked_once_and_only_its_yes_runs_the_tool() {
    for (way, server) in crate::world::every_pair() {
        let (world, server) = (World::new().await, server.start().await);
        with_rule(&world, &server, json!({"writes": "ask"})).await;
        let mut host = world.host_with(way, json!({"elicitation": {}})).await;
        for (answer, code) in [
            (json!({"action": "decline"}), "approval_denied"),
            (
                json!({"action": "accept", "content": {"allow": false}}),
                "approval_denied",
            ),
            (json!({"action": "cancel"}), "approval_needed"),
            (json!({"action": "accept"}), "approval_needed"),
        ] {
            let (_, result) = answering(&mut host, &[answer]).await;
            assert_eq!(result["_meta"]["mcpkeep/error"]["code"], code, "{result}");
        }
        assert!(server.runs().is_empty());

        let name = json!({"action": "accept", "content": {"name": "Ada"}});
        let (asked, result) = answering(&mut host, &[yes(), name]).await;

        assert!(asked[0].contains("`elicit` on box") && asked[0].contains("\"k\": 1"));
        assert!(asked[1].contains("What is your name?") && result.to_string().contains("Ada"));
        assert!(world.manager.calls().approvals().await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn an_answer_at_another_replica_runs_the_call_and_is_logged_as_the_hosts() {
    let (world, server) = (World::new().await, toolbox().start().await);
    let mut asking = spec(&server);
    asking.ask_tools = vec!["count".into()];
    world.agent.add("box", asking).await.unwrap();
    let (other, eliciting) = (world.replica().await, json!({"elicitation": {}}));
    let mut here = world
        .host_with(Way::STATELESS_HTTP, eliciting.clone())
        .await;
    let mut there = other.host_with(Way::STATELESS_HTTP, eliciting).await;

    let mut params = json!({"name": "box_count", "_meta": {"mcpkeep/request-id": "turn-7"}});
    params["requestState"] = here.result("tools/call", params.clone()).await["requestState"].take();
    params["inputResponses"] = json!({"mcpkeep-question": yes()});
    there.result("tools/call", params).await;

    assert_eq!(server.run_count("count"), 1);
    let mut filter = CallFilter::default();
    (filter.outcome, filter.request_id) = (Some(Outcome::Ok), Some("turn-7".into()));
    let calls = world.manager.calls();
    let call = eventually("the call", || async {
        calls.list(&filter).await.unwrap().calls.pop()
    });
    assert_eq!(call.await.approved_by.as_deref(), Some("host"));
}
