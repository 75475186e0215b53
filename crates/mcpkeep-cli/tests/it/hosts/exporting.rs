use mcpkeep_testkit::TestServer;
use serde_json::{Value, json};

use super::SAMPLES;
use crate::home::Home;

#[tokio::test]
async fn apply_reads_every_dialect_as_import_does() {
    let home = Home::with_samples();
    for sample in &SAMPLES {
        let imported = home.json(format!("import {} --dry-run", sample.path)).await;
        let entries = imported["entries"].as_array().unwrap().iter();
        let mut names: Vec<_> = entries.filter_map(|entry| entry["name"].as_str()).collect();
        names.sort_unstable();
        let applied = home.json(format!("apply {} --dry-run", sample.path)).await;
        assert!(names.len() > 1);
        assert_eq!(applied["added"], json!(names), "{}", sample.host);
    }
}

#[tokio::test]
async fn an_export_comes_back_the_same_through_apply() {
    let home = Home::with_samples();
    home.json("import").await;
    let mut servers = home.servers("default").await;
    // So that applying them starts and contacts nothing.
    for spec in servers.as_object_mut().unwrap().values_mut() {
        spec["disabled"] = true.into();
    }
    home.save("ours.json", json!({"mcpServers": servers}).to_string());
    home.json("apply ours.json --agent copy").await;
    assert_eq!(home.servers("copy").await, servers);
}

#[tokio::test]
async fn applying_an_export_where_it_came_from_keeps_the_secrets() {
    let (home, server) = (Home::new(), TestServer::builder().start().await);
    let spec = json!({"url": server.url(), "headers": {"X-Key": "s3cr3t"}});
    home.save("first.json", json!({"box": spec}).to_string());
    home.json("apply first.json --wait 100").await;
    let exported = home.run("export").await.exits(0);
    assert!(!exported.shows("s3cr3t") && exported.stderr.contains("BOX__X_KEY"));
    home.save("ours.json", &exported.stdout);
    assert_eq!(home.json("apply ours.json").await["changed"], json!([]));

    let other = TestServer::builder().start().await;
    let mut moved = exported.json();
    moved["mcpServers"]["box"]["url"] = json!(other.url());
    home.save("moved.json", moved.to_string());
    let applied = home.json("apply moved.json --wait 100").await;
    assert_eq!(applied["servers"][0]["error"]["code"], "variable_unset");
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn secrets_in_arguments_and_urls_are_not_exported() {
    let home = Home::new();
    let secret_args = [
        json!(["--token", "s3cr3t"]),
        json!(["--access-token=s3cr3t"]),
        json!(["-e", "ANY=s3cr3t"]),
        json!(["--header", "X-Any: s3cr3t"]),
        json!(["postgres://me:s3cr3t@db.invalid/shop"]),
        json!(["https://a.invalid/?k=s3cr3t"]),
        json!(["--config", r#"{"apiKey": "s3cr3t"}"#]),
        json!(["-c", "run --password s3cr3t"]),
        json!(["ghp_s3cr3tabcdefgh"]),
    ];
    let mut file: Value = (secret_args.iter().enumerate())
        .map(|(index, args)| (format!("s{index}"), json!({"command": "a", "args": args})))
        .collect();
    file["path"] = json!({"url": "https://a.invalid/s3cr3t0123456789abcdefgh/mcp"});
    file["default"] = json!({"command": "a", "env": {"A": "${A:-s3cr3t}", "PIN": "7351"}});
    file["plain"] = json!({
        "command": "npx",
        "args": ["-y", "@scope/auth-server@1.2", "--token", "${TOKEN}", "--port=80", "/srv/keys"],
        "env": {"DEBUG": "true", "DATA": "${HOME}/notes/data"},
    });
    home.save("all.json", file.to_string());
    home.json("import all.json").await;
    let servers = home.servers("default").await;
    let text = servers.to_string();
    assert!(
        !text.contains("s3cr3t") && !text.contains("7351"),
        "{servers:#}"
    );
    assert_eq!(servers.as_object().unwrap().len(), secret_args.len() + 3);
    assert_eq!(servers["plain"], file["plain"]);
}

#[tokio::test]
async fn an_export_keeps_its_time_outs_whatever_it_or_its_servers_are_named() {
    let home = Home::new();
    let servers =
        json!({"trust": {"url": "https://a.invalid/", "timeout": 30.0, "disabled": true}});
    for (agent, file) in ["ours.json", ".mcp.json"].iter().enumerate() {
        home.save(file, json!({"mcpServers": servers}).to_string());
        home.json(format!("apply {file} --agent {agent}")).await;
        assert_eq!(home.servers(&agent.to_string()).await, servers);
    }
}

#[tokio::test]
async fn a_file_that_spells_out_a_hidden_part_of_the_url_keeps_the_other_secrets() {
    let home = Home::new();
    let url = "https://a.invalid/s/hush-7d1f/mcp";
    let file = |key| json!({"box": {"url": url, "headers": {"X-Key": key}, "disabled": true}});
    home.save("first.json", file("s3cr3t").to_string());
    home.json("apply first.json").await;
    assert!(!home.run("export").await.exits(0).shows("hush"));

    home.save("again.json", file("${BOX__X_KEY}").to_string());
    assert_eq!(home.json("apply again.json").await["changed"], json!([]));
}

#[tokio::test]
async fn applying_ones_own_export_changes_nothing_and_needs_no_prune() {
    let home = Home::with_samples();
    let env = json!({"REGION": "eu-west-1", "OTHER": "s3cr3t"});
    home.save(
        "plain.json",
        json!({"command": "a", "env": env, "lazy": true}).to_string(),
    );
    for line in ["import", "import plain.json", "disable plain"] {
        home.json(line).await;
    }
    let servers = home.servers("default").await;
    assert_eq!(
        servers["plain"]["env"],
        json!({"REGION": "eu-west-1", "OTHER": "${PLAIN__OTHER}"})
    );
    home.save("ours.json", json!({"mcpServers": servers}).to_string());
    assert!(
        home.run("apply ours.json")
            .await
            .exits(0)
            .shows("Nothing to change")
    );
    assert_eq!(home.servers("default").await, servers);
}
