use mcpkeep_testkit::{Outcome, Request, TestServer, Tool};
use serde_json::json;

use crate::home::Home;

const HUGE: &str = "123456789012345678901234567890";

async fn typed_tool() -> (Home, TestServer) {
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["s"],
        "$defs": {"id": {"type": "string"}, "loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {"type": "integer"}]}},
        "properties": {
            "s": {"type": "string"}, "i": {"type": "integer"}, "n": {"type": "number"}, "b": {"type": "boolean"},
            "a": {"type": "array"}, "o": {"type": "object"}, "z": {"type": "null"}, "any": {},
            "maybe": {"type": ["string", "null"]}, "either": {"anyOf": [{"type": "boolean"}, {"type": "integer"}]},
            "level": {"enum": ["low", "2", 3]}, "id": {"$ref": "#/$defs/id"}, "loop": {"$ref": "#/$defs/loop"},
        },
    });
    let server = TestServer::builder()
        .tools([Tool::named("t").with("inputSchema", schema)])
        .start()
        .await;
    (Home::with(&server).await, server)
}

fn last_arguments(server: &TestServer) -> String {
    server
        .runs()
        .pop()
        .unwrap()
        .request
        .raw(&["params", "arguments"])
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn pairs_are_typed_by_the_schema() {
    let (home, server) = typed_tool().await;
    for (pairs, sent) in [
        ("", "{}".to_owned()),
        (
            "s=123 id=7 loop=7",
            r#"{"s":"123","id":"7","loop":7}"#.into(),
        ),
        (
            r#"s='"a=b"' maybe="#,
            r#"{"s":"\"a=b\"","maybe":""}"#.into(),
        ),
        (
            &format!("i=-{HUGE} n={HUGE}.50"),
            format!(r#"{{"i":-{HUGE},"n":{HUGE}.50}}"#),
        ),
        (
            r#"n=2 b=true z=null a=[1] o='{"k":1}'"#,
            r#"{"n":2,"b":true,"z":null,"a":[1],"o":{"k":1}}"#.into(),
        ),
        (
            "maybe=null either=false level=2 any=5",
            r#"{"maybe":null,"either":false,"level":"2","any":5}"#.into(),
        ),
        (
            "maybe=5 either=5 level=3 any=five",
            r#"{"maybe":"5","either":5,"level":3,"any":"five"}"#.into(),
        ),
    ] {
        home.json(format!("call box t {pairs}")).await;
        assert_eq!(last_arguments(&server), sent);
    }
}

#[tokio::test]
async fn a_bad_value_names_its_key_and_type() {
    let (home, server) = typed_tool().await;
    home.run("tools box").await;
    for pair in [
        "i=1.5",
        "n=1,5",
        "b=yes",
        "a=x",
        "o=[]",
        "z=",
        "either=x",
        "level=high",
        "levle=low",
    ] {
        home.run(format!("call box t {pair}")).await.exits(2);
    }
    assert!(server.runs().is_empty());
    home.assert_transcript("bad_values");
}

#[tokio::test]
async fn json_passes_through_unchanged_in_both_directions() {
    let result = format!(r#"{{"z":{HUGE},"content":[{{"type":"hologram","a":1.10}}]}}"#);
    let server = TestServer::builder()
        .tool(Tool::named("t").returns(Outcome::raw(&result)))
        .start()
        .await;
    let home = Home::with(&server).await;
    let arguments = format!(r#"{{"z":{HUGE},"a":"é\u00e9"}}"#);

    let called = home
        .run(format!("call box t '{arguments}' --json"))
        .await
        .exits(0);
    assert_eq!(
        (called.stdout.trim_end(), last_arguments(&server)),
        (result.as_str(), arguments.clone())
    );

    let saved = format!("\u{feff}{arguments}\r\n");
    let wide: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [arguments.as_bytes(), saved.as_bytes(), &wide] {
        home.pipe(bytes, "call box box_t -").await.exits(0);
        assert_eq!(last_arguments(&server), arguments);
    }
}

#[tokio::test]
async fn text_is_printed_and_other_blocks_are_summed_up() {
    let blocks = json!({"content": [
        {"type": "text", "text": "one\r\n\ttwo \u{1b}[2J"},
        {"type": "image", "mimeType": "image/png", "data": "aGVsbG8="},
        {"type": "resource", "resource": {"uri": "note://1", "text": "abc"}},
        {"type": "resource_link", "uri": "note://2\u{7}", "name": "two"},
        {"type": "hologram"},
    ]});
    let tools = [
        Tool::named("blocks").returns(Outcome::Json(blocks)),
        Tool::named("structured").returns(Outcome::Json(
            json!({"content": [], "structuredContent": {"a": 1}}),
        )),
    ];
    let server = TestServer::builder().tools(tools).start().await;
    let home = Home::with(&server).await;
    home.run("call box blocks").await;
    home.run("call box structured").await;
    home.assert_transcript("blocks");
}

#[tokio::test]
async fn each_way_to_fail_has_its_exit_code() {
    let refuses = Tool::named("refuse").returns(Outcome::Error(
        -32602,
        "no \u{1b}[31m\nerror: forged".into(),
    ));
    let server = TestServer::builder()
        .tools([Tool::fail(), Tool::count(), Tool::named("drop"), refuses])
        .start()
        .await;
    let home = Home::with(&server).await;
    home.json(format!("add box {} --deny-tool drop", server.url()))
        .await;
    home.run("call box fail").await.exits(1);
    home.run("call box fail --json").await.exits(1);
    home.run("call box refuse").await.exits(1);
    home.run("call box drop").await.exits(2);
    home.assert_transcript("failed_calls");

    server.intercept(Request::is_call).once().drop_reply();
    let lost = home.run("call box count --json").await.exits(1);
    assert_eq!(
        (&lost.json()["error"]["code"], server.run_count("count")),
        (&json!("outcome_unknown"), 1)
    );

    server.stop().await;
    assert_eq!(
        home.run("call box count --json").await.exits(4).json()["error"]["code"],
        "unreachable"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_cancels_the_call_upstream() {
    for builder in [
        TestServer::builder(),
        TestServer::builder().stateless(),
        TestServer::builder().http_sse(),
    ] {
        let server = builder.tool(Tool::gate()).start().await;
        let home = Home::with(&server).await;
        let call = home.start("call box gate --json");
        server.wait_for_runs("gate", 1).await;

        call.signal(rustix::process::Signal::INT);
        assert_eq!(
            call.finish().await.exits(130).json()["error"]["code"],
            "outcome_unknown"
        );
        server
            .wait_for_run(|run| run.state == mcpkeep_testkit::RunState::Cancelled)
            .await;
    }
}
