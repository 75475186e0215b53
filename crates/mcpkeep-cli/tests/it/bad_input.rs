use mcpkeep_testkit::{Outcome, Reply, Request, TestServer, Tool};

use crate::home::Home;

/// Stands for a secret that a slip has put in the wrong place.
const SECRET: &str = "s3cr3t-marker";

/// Each line must be refused in two lines of text and in JSON, and leave the stored server whole.
async fn assert_refused(snapshot: &str, lines: &[&str]) {
    let server = TestServer::builder().bearer_token(SECRET).start().await;
    let home = Home::new();
    home.json(format!(
        "add box {} -H 'Authorization: Bearer {SECRET}'",
        server.url()
    ))
    .await;
    for line in lines {
        let line = line
            .replace("<url>", &server.url())
            .replace("<secret>", SECRET);
        let text = home.run(&line).await.exits(2);
        let labels: Vec<_> = text
            .stderr
            .lines()
            .map(|line| line.split(':').next().unwrap())
            .collect();
        assert_eq!(
            (text.stdout.as_str(), &labels[..]),
            ("", &["error", "hint"][..]),
            "{line}: {text:#?}"
        );

        let json = home.start(format!("--json {line}")).finish().await.exits(2);
        assert!(
            ["code", "message", "hint"]
                .iter()
                .all(|key| json.json()["error"][key].is_string()),
            "{json:#?}"
        );
        assert!(
            !text.shows(SECRET) && !json.shows(SECRET),
            "{line}: {text:#?}"
        );
    }
    assert_eq!(server.run_count("echo"), 0);
    assert_eq!(
        home.json("list").await["servers"].as_array().unwrap().len(),
        1
    );
    assert_eq!(
        home.json("call box echo text=whole").await["content"][0]["text"],
        "whole"
    );
    home.assert_transcript(snapshot);
}

#[tokio::test]
async fn bad_usage_is_refused() {
    let lines = [
        "--tenant a",
        "lst",
        "status",
        "list --wiat 1",
        "list --wait soon",
        "list --wait=-1",
        "list --wait NaN",
        "add new <url> --transport htp",
        "login box --force --token-stdin",
        "list --sign-in-ttl 0",
        "list --max-message-bytes 1",
        "list --ca-file absent.pem",
        "list --database-url mysql://me:<secret>@db/x",
    ];
    assert_refused("bad_usage", &lines).await;
}

#[tokio::test]
async fn a_bad_name_is_refused() {
    let long = format!("add {} <url>", "a".repeat(33));
    let lines = [
        "add '' <url>",
        "add a/b <url>",
        "add mcp <url>",
        "add <url>?key=<secret>",
        &long,
        "list --agent ''",
    ];
    assert_refused("bad_names", &lines).await;
}

#[tokio::test]
async fn a_bad_url_is_refused() {
    let lines = [
        "add new npx",
        "add new ftp://127.0.0.1/mcp",
        "add new http://",
        "add new http://me:<secret>@127.0.0.1:1/",
        "add new <url> -- cat",
        "add box <url>/other",
        "add box --replace 'http://127.0.0.1:1/a b?key=<secret>'",
    ];
    assert_refused("bad_urls", &lines).await;
}

#[tokio::test]
async fn a_bad_header_or_variable_is_refused_without_its_value() {
    let lines = [
        "add box <url> -H <secret>",
        "add box <url> -H X-Key: <secret>",
        "add box -H X-Key: <secret>",
        "add box <url> -H 'Bearer <secret>: x'",
        "add box <url> -H 'X-Key: a\n<secret>'",
        "add box <url> -H 'Host: <secret>'",
        "add box <url> --env KEY=<secret>",
        "add new --env <secret> -- cat",
        "add new --env KEY <secret> -- cat",
        "add new <url> --client-id a --client-secret-env UNSET",
        "add new <url> --client-id a --client-secret-env <secret>",
        "add new <url> --client-id a --client-secret-env MCPKEEP_HOME",
        "add new <url> --oauth-param state=<secret>",
    ];
    assert_refused("bad_headers", &lines).await;
}

#[tokio::test]
async fn bad_arguments_are_refused() {
    let deep = format!(
        "--json call box echo '{{\"a\":{}{}}}'",
        "[".repeat(200),
        "]".repeat(200)
    );
    let server = TestServer::builder().start().await;
    let refused = Home::with(&server).await.run(deep).await.exits(2);
    assert_eq!(refused.json()["error"]["code"], "invalid_arguments");

    let lines = [
        r#"call box echo '{"text": '"#,
        "call box echo '{text: 1}'",
        "call box echo [1]",
        "call box echo hello",
        "call box echo {} text=a",
        "call box echo text=a text=b",
        "call box echo -",
    ];
    assert_refused("bad_arguments", &lines).await;
}

#[tokio::test]
async fn an_unknown_server_or_tool_is_refused_with_the_nearest() {
    let verbs = [
        "login",
        "logout",
        "status",
        "tools",
        "enable",
        "disable",
        "reconnect",
        "remove",
        "doctor",
    ];
    let lines = verbs.map(|verb| format!("{verb} bxo"));
    let others = [
        "status linear",
        "call bxo echo",
        "call box ehco text=a",
        "call box zzz",
    ];
    assert_refused(
        "unknown_names",
        &[&lines.each_ref().map(String::as_str)[..], &others].concat(),
    )
    .await;
}

#[tokio::test]
async fn a_missing_command_is_refused_and_replaces_nothing() {
    let server = TestServer::builder().start().await;
    let home = Home::with(&server).await;
    for line in [
        "add new -- no-such-program",
        "add box --replace -- ./no-such-program",
    ] {
        let error = &home.run(format!("--json {line}")).await.exits(2).json()["error"];
        assert_eq!(error["code"], "command_not_found");
        assert!(
            error["message"]
                .as_str()
                .unwrap()
                .contains("no-such-program")
                && error["hint"].is_string()
        );
    }
    let servers = &home.json("list").await["servers"];
    assert_eq!(
        (servers.as_array().unwrap().len(), &servers[0]["state"]),
        (1, &"ready".into())
    );
}

#[tokio::test]
async fn a_message_without_end_is_stopped_at_the_limit() {
    let server = TestServer::builder()
        .tool(Tool::named("big").returns(Outcome::text("x".repeat(9000))))
        .start()
        .await;
    let home = Home::with(&server).await;
    home.run("call box big --max-message-bytes 8192")
        .await
        .exits(1);

    let endless = Reply::status(200)
        .header("content-type", "application/json")
        .then_endless(&" ".repeat(65_536));
    server.intercept(Request::is_call).reply(endless);
    home.run("call box echo").await.exits(1);
    home.assert_transcript("message_too_large");
}
