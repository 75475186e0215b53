//! The members and types of what each command prints under `--json`.

use std::collections::BTreeSet;
use std::fs;

use mcpkeep_testkit::{Reply, TestIssuer, TestServer, Tool, approve};
use serde_json::{Value, json};

use super::assert_snapshot;
use crate::home::Home;

/// Each path in `value` with its type. An array's items share one path.
fn collect(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(members) if !members.is_empty() => {
            let each = |(name, member)| collect(&format!("{path}.{name}"), member, found);
            return members.iter().for_each(each);
        }
        Value::Array(items) if !items.is_empty() => {
            let each = |item| collect(&format!("{path}[]"), item, found);
            return items.iter().for_each(each);
        }
        Value::Object(_) => "object",
        Value::Array(_) => "array",
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    found.insert(format!("  {path}: {kind}\n"));
}

struct Shapes {
    home: Home,
    text: String,
}

impl Shapes {
    fn new() -> Self {
        Self {
            home: Home::new(),
            text: String::new(),
        }
    }

    async fn of(&mut self, title: &str, line: impl AsRef<str>) -> Value {
        let finished = self.home.run(format!("--json {}", line.as_ref())).await;
        let (printed, mut found) = (finished.json(), BTreeSet::new());
        collect("", &printed, &mut found);
        self.text += &format!("{title} [exit {}]\n", finished.code.unwrap());
        self.text.extend(found);
        printed
    }

    fn write(&self, name: &str, contents: Value) {
        let file = self.home.path(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, contents.to_string()).unwrap();
    }
}

#[tokio::test]
async fn the_json_of_a_servers_life_is_as_recorded() {
    let issuer = TestIssuer::builder().start().await;
    let server = TestServer::builder().protected_by(&issuer).start().await;
    let mut shapes = Shapes::new();

    let line = format!("add box {} --pin-tools", server.url());
    let added = shapes.of("add, needing a sign-in", line).await;
    shapes.of("call, needing a sign-in", "call box echo").await;
    shapes.of("doctor", "doctor box").await;
    let callback = approve(added["auth_url"].as_str().unwrap()).await;
    let line = format!("login box --callback '{callback}'");
    shapes.of("login", line).await;
    shapes.of("list", "list").await;
    shapes.of("tools", "tools").await;
    shapes.of("call", "call box echo text=hi").await;
    shapes.of("export", "export").await;

    server.add_tool(Tool::count());
    shapes
        .of("status, with a tool withheld", "status box")
        .await;
    shapes
        .of("approve --dry-run", "approve box --dry-run")
        .await;
    shapes.of("approve", "approve box").await;
    server.intercept(|_| true).reply(Reply::status(503));
    shapes.of("reconnect, retrying", "reconnect box").await;
    shapes.of("disable", "disable box").await;
    shapes.of("enable, retrying", "enable box").await;
    shapes.of("logout", "logout box").await;
    shapes.of("remove", "remove box").await;
    shapes.of("events", "events").await;
    shapes.of("an error", "status box").await;
    assert_snapshot("json_of_a_servers_life", &shapes.text);
}

#[tokio::test]
async fn the_json_of_sets_hosts_and_administration_is_as_recorded() {
    let server = TestServer::builder().start().await;
    let entry = json!({"url": server.url()});
    let mut shapes = Shapes::new();

    shapes.write("set.json", json!({"mcpServers": {"a": entry, "b": entry}}));
    shapes.home.json("apply set.json").await;
    let changed = json!({"url": server.url(), "timeout": 5});
    shapes.write(
        "set.json",
        json!({"mcpServers": {"b": changed, "c": entry}}),
    );
    shapes.of("apply", "apply set.json").await;

    let host = "user/.cursor/mcp.json";
    shapes.write(host, json!({"mcpServers": {"d": entry, "e": {}}}));
    shapes
        .of("import", "import --from cursor --agent hosts")
        .await;
    shapes
        .of("install", "install cursor --replace --agent hosts")
        .await;
    shapes
        .of("uninstall", "uninstall cursor --agent hosts")
        .await;

    let listed = json!({"id": "box", "title": "Box", "description": "Boxes", "url": server.url()});
    shapes.write("catalog.json", json!({"servers": [listed]}));
    let line = "search boxes --limit 1 --catalog-file catalog.json";
    shapes.of("search", line).await;

    let key = shapes.of("key create", "key create --for-agent a").await;
    shapes.of("key list", "key list").await;
    let line = format!("key revoke {}", key["id"].as_str().unwrap());
    shapes.of("key revoke", line).await;
    shapes.of("tenant add", "tenant add bob").await;
    shapes.of("tenant list", "tenant list").await;
    shapes.of("tenant remove", "tenant remove bob --yes").await;
    shapes.of("rekey", "rekey").await;
    assert_snapshot("json_of_sets_hosts_and_administration", &shapes.text);
}

#[tokio::test]
async fn the_json_of_prompts_and_resources_is_as_recorded() {
    let server = TestServer::builder().prompt("greet", "Hello, {who}");
    let server = server.resource("note://a", "A").template("old://{id}");
    let (server, mut shapes) = (server.start().await, Shapes::new());
    shapes.home.json(format!("add box {}", server.url())).await;

    shapes.of("prompts", "prompts").await;
    shapes.of("prompt", "prompt box greet who=Ada").await;
    shapes.of("resources", "resources").await;
    shapes.of("read", "read box note://a").await;
    assert_snapshot("json_of_prompts_and_resources", &shapes.text);
}

#[tokio::test]
async fn the_json_of_approvals_and_calls_is_as_recorded() {
    let (server, mut shapes) = (TestServer::builder().start().await, Shapes::new());
    let line = format!("add box {} --ask-writes", server.url());
    shapes.home.json(line).await;

    let call = "call box echo text=hi --request-id a";
    shapes.of("call, needing approval", call).await;
    let waiting = shapes.of("approvals", "approvals").await;
    let id = waiting["approvals"][0]["id"].as_str().unwrap();
    shapes
        .of("approvals allow", format!("approvals allow {id}"))
        .await;
    shapes.home.json(call).await;
    let calls = shapes.of("calls", "calls").await;
    let id = calls["calls"][0]["id"].as_str().unwrap();
    shapes.of("calls ID", format!("calls {id}")).await;
    shapes.of("calls --keep", "calls --keep summary").await;
    assert_snapshot("json_of_approvals_and_calls", &shapes.text);
}
