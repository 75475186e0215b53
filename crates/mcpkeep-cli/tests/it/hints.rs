//! An error says what is wrong, and doing as its hint says mends it.

use mcpkeep::ServerSpec;
use mcpkeep_testkit::{StdioServer, TestIssuer, TestServer, Tool};
use serde_json::{Value, json};

use crate::home::{Home, local};

#[track_caller]
fn assert_has(text: &Value, words: &str) {
    assert!(text.as_str().unwrap().contains(words), "{text}");
}

/// The first command that the error's hint quotes, without the program's name.
#[track_caller]
fn suggested(error: &Value) -> &str {
    let mut quoted = error["hint"].as_str().unwrap().split('`');
    let command = quoted.find_map(|words| words.strip_prefix("mcpkeep "));
    command.unwrap_or_else(|| panic!("no command in {error}"))
}

#[tokio::test]
async fn a_rejected_header_is_called_that_and_can_be_put_right() {
    let server = TestServer::builder().bearer_token("good").start().await;
    let (home, url) = (Home::new(), server.url());
    let added = home
        .json(format!("add box {url} -H 'Authorization: Bearer bad'"))
        .await;
    assert_has(&added["error"]["message"], "credential was rejected");
    for line in ["call box echo", "doctor box"] {
        let refused = home.run(line).await.exits(4);
        let said = format!("{}{}", refused.stdout, refused.stderr);
        assert_eq!(said.matches("credential was rejected").count(), 1, "{said}");
    }

    let repeat = suggested(&added["error"]).replace("URL", &url);
    let mended = home
        .json(format!("{repeat} --header 'Authorization: Bearer good'"))
        .await;
    assert_eq!(mended["state"], "ready");
}

#[tokio::test]
async fn without_a_provider_the_status_and_the_doctor_lead_to_a_token() {
    let server = TestServer::builder()
        .bearer_token("good")
        .without_resource_metadata()
        .start()
        .await;
    let home = Home::new();
    let added = home
        .json(format!("add box {} --agent mine", server.url()))
        .await;
    let diagnosis = home.run("doctor box --agent mine --json").await.exits(3);
    let diagnosis = diagnosis.json();
    let found = &diagnosis["steps"].as_array().unwrap().last().unwrap()["error"];
    assert_eq!(found["code"], "oauth_unavailable");
    assert_eq!(suggested(found), suggested(&added["error"]));

    home.pipe(b"good", suggested(found)).await.exits(0);
    home.run("doctor box --agent mine").await.exits(0);
}

#[tokio::test]
async fn a_call_that_needs_more_scope_names_it() {
    let issuer = TestIssuer::builder().start().await;
    let server = TestServer::builder()
        .protected_by(&issuer)
        .tool_scope("echo", "write")
        .start()
        .await;
    let home = Home::with(&server).await;
    home.sign_in().await;

    let refused = home.run("call box echo --json").await.exits(3).json();
    assert_has(&refused["error"]["message"], "needs the scope `write`");
    assert_has(&refused["error"]["auth_url"], "write");
}

#[tokio::test]
async fn a_setting_is_added_without_repeating_the_url() {
    let issuer = TestIssuer::builder().without_registration().start().await;
    let server = TestServer::builder().protected_by(&issuer).start().await;
    // Not `box`, which without a URL means the catalog's entry.
    let home = Home::new();
    home.json(format!("add intranet {}", server.url())).await;
    let misplaced = home.run("login intranet --client-id mine").await.exits(2);
    assert!(misplaced.shows("an option of `add`"), "{misplaced:#?}");

    let added = home.json("add intranet --client-id mine").await;
    assert_has(&added["auth_url"], "client_id=mine");

    let refused = home.run("add intranet --replace").await.exits(2);
    assert!(refused.shows("needs the URL or command"), "{refused:#?}");
    let status = home.json("status intranet --no-connect").await;
    assert_eq!(added["auth_url"], status["auth_url"]);
}

#[tokio::test]
async fn leaving_out_the_url_does_not_vouch_for_a_strangers_server() {
    let (home, server) = (Home::new(), TestServer::builder().start().await);
    home.add_untrusted("intranet", ServerSpec::remote(server.url()))
        .await;
    server.clear_requests();

    home.run("add intranet --timeout 5").await.exits(0);
    let status = home.json("status intranet").await;
    assert_eq!(status["error"]["code"], "address_blocked");
    assert_eq!(server.requests().len(), 0);
}

#[tokio::test]
async fn options_for_a_catalog_entry_do_not_go_to_a_namesake() {
    let server = TestServer::builder().start().await;
    let home = Home::with(&server).await;
    let entry = json!({"id": "box", "title": "Box", "description": "Another box", "url": format!("{}/other", server.url())});
    let catalog = json!({"servers": [entry]}).to_string();
    std::fs::write(home.path("catalog.json"), catalog).unwrap();

    let line = "add box --catalog-file catalog.json --catalog-allow box -H 'X-Key: k' --json";
    let refused = home.run(line).await.exits(2).json();
    assert_eq!(refused["error"]["code"], "server_exists");
    assert_has(&refused["error"]["hint"], "repeat its URL");
}

#[tokio::test]
async fn logout_says_so_when_there_was_no_sign_in() {
    let server = TestServer::builder().start().await;
    let said = Home::with(&server).await.run("logout box").await.exits(0);
    assert!(said.stderr.contains("was not signed in"), "{said:?}");
}

#[tokio::test]
async fn common_slips_of_add_get_the_hint_that_fits() {
    let home = Home::new();
    for (line, hint) in [
        ("add files npx -y some-server", "goes after `--`"),
        ("add files uvx some-server", "goes after `--`"),
        ("add files --replce", "did you mean `--replace`"),
        (
            "add files http://127.0.0.1:1/mcp --redirect-uri localhost",
            "/oauth/callback",
        ),
    ] {
        let refused = home.run(format!("--json {line}")).await.exits(2).json();
        assert_has(&refused["error"]["hint"], hint);
    }
}

#[tokio::test]
async fn a_server_that_crashes_at_start_is_not_left_to_waiting() {
    let crashing = local(&StdioServer::new().crashes("no such module"));
    let added = Home::new().json(format!("add box {crashing}")).await;
    assert_has(&added["error"]["hint"], "run it by hand: ");
}

#[tokio::test]
async fn a_misspelt_argument_is_sent_with_a_warning() {
    let server = TestServer::builder().tools([Tool::echo()]).start().await;
    let home = Home::with(&server).await;
    let called = home.run("call box echo txet=hi").await.exits(0);
    assert!(called.shows("`txet`; did you mean `text`?"), "{called:#?}");
    let sent = server.runs().pop().unwrap().request;
    assert_eq!(sent.params()["arguments"], json!({"txet": "hi"}));

    for pairs in ["text=hi", "colour=red", "text=hi texts=2"] {
        let called = home.run(format!("call box echo {pairs}")).await.exits(0);
        assert_eq!(called.stderr, "", "{pairs}");
    }
}
