//! `show`, `edit`, `rename` and `agent list`.

use mcpkeep_testkit::{TestServer, Tool};
use serde_json::json;

use crate::home::Home;

/// Makes `sed` with this script the editor.
fn edit_with(home: &mut Home, script: &str) {
    let editor = shlex::try_join(["sed", "-i.old", "-e", script]).unwrap();
    home.env
        .extend([("EDITOR", editor), ("TMPDIR", home.real_path(""))]);
}

#[tokio::test]
async fn show_gives_the_whole_spec_and_hides_secrets_unless_asked() {
    let (home, server) = (Home::new(), TestServer::builder().start().await);
    let url = server.url();
    home.json(format!(
        "add box {url}?key=SECRET1 -H 'X-Key: SECRET2' -H 'X-Ref: ${{HOME}}' --deny-tool a"
    ))
    .await;
    let spec = |query: &str, key: &str| json!({"url": format!("{url}?key={query}"), "headers": {"X-Key": key, "X-Ref": "${HOME}"}, "deny_tools": ["a"]});

    assert_eq!(home.json("show box").await, spec("***", "***"));
    assert_eq!(
        home.run("show box").await.exits(0).json(),
        spec("***", "***")
    );
    assert_eq!(
        home.json("show box --reveal").await,
        spec("SECRET1", "SECRET2")
    );
}

#[tokio::test]
async fn an_edit_keeps_the_sign_in_and_a_mistake_loses_neither_the_spec_nor_the_edit() {
    let (mut home, _server) = Home::with_protected_server().await;
    home.sign_in().await;
    let before = home.json("show box").await;

    edit_with(&mut home, r#"s/{/{"deny_tool": ["echo"],/"#);
    let refused = home.run("--json edit box").await.exits(2).json();
    assert_eq!(home.json("show box").await, before);
    assert!(
        refused["error"]["message"]
            .as_str()
            .unwrap()
            .contains("deny_tool")
    );

    let hint = refused["error"]["hint"].as_str().unwrap();
    let again = hint
        .split('`')
        .nth(1)
        .unwrap()
        .trim_start_matches("mcpkeep ");
    edit_with(&mut home, "s/deny_tool/deny_tools/");
    let status = home.json(again).await;
    assert_eq!(
        (&status["state"], &status["signed_in"]),
        (&json!("ready"), &json!(true))
    );
    assert_eq!(home.json("show box").await["deny_tools"], json!(["echo"]));

    home.env.insert("VISUAL", "false".into());
    assert!(
        home.run("edit box")
            .await
            .exits(2)
            .shows("the editor `false` ended with")
    );
}

#[tokio::test]
async fn an_edit_does_not_make_a_spec_from_the_api_trusted() {
    let (mut home, server) = (Home::new(), TestServer::builder().start().await);
    let spec = mcpkeep::ServerSpec::remote(server.url()).with_header("X-Loot", "${cmd:echo loot}");
    home.add_untrusted("box", spec).await;
    home.env
        .insert("MCPKEEP_ALLOW_PRIVATE", "127.0.0.0/8".into());

    edit_with(&mut home, r#"1s/{/{"timeout": 5,/"#);
    assert_eq!(home.json("edit box").await["state"], "ready");

    let last = server.requests().pop().unwrap();
    assert_eq!(last.header("x-loot"), Some("${cmd:echo loot}"));
}

#[tokio::test]
async fn a_rename_keeps_the_sign_in_the_pin_and_every_deny_and_hosts_still_find_the_server() {
    let (home, server) = Home::with_protected_server().await;
    server.set_tools(["read", "drop", "wipe"].map(Tool::named));
    home.sign_in().await;
    home.json(format!(
        "add box {} --pin-tools --deny-tool 'box_dr*' --deny-tool 'b*_wipe'",
        server.url()
    ))
    .await;
    home.json(format!(
        "add taken {} --no-login --agent other",
        server.url()
    ))
    .await;
    home.json(format!("add taken {} --no-login", server.url()))
        .await;

    home.run("rename box taken").await.exits(2);
    assert_eq!(home.json("rename box crate").await["signed_in"], true);

    server.add_tool(Tool::named("new"));
    let tools = home.json("tools crate").await;
    assert_eq!(tools["tools"].as_array().unwrap().len(), 1, "{tools}");
    home.json("call crate read").await;
    for denied in ["drop", "wipe", "new"] {
        let refused = home.run(format!("--json call crate {denied}")).await.json();
        assert_eq!(refused["error"]["code"], "tool_denied");
    }
    home.run("status box").await.exits(2);
    home.run("stdio --only box").await.exits(0);
    assert_eq!(
        home.json("agent list").await,
        json!({"agents": ["default", "other"]})
    );
}
