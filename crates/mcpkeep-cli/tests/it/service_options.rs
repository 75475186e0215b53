use mcpkeep_testkit::{Client, SECRET_MARKER, TestIssuer, TestServer};
use serde_json::json;

use crate::home::Home;

#[tokio::test]
async fn with_a_public_url_every_command_gives_the_services_link() {
    let issuer = TestIssuer::builder().start().await;
    let server = TestServer::builder().protected_by(&issuer).start().await;
    let mut home = Home::new();
    home.env
        .insert("MCPKEEP_PUBLIC_URL", "https://keep.test/".into());
    let added = home.json(format!("add box {}", server.url())).await;
    let link = added["auth_url"].as_str().unwrap();
    assert!(link.starts_with("https://keep.test/connect/"), "{link}");

    for line in ["list", "status box", "login box --no-wait", "call box echo"] {
        let finished = home.run(line).await;
        assert!(
            finished.shows(link) && !finished.shows("--callback"),
            "{line}"
        );
    }
}

#[tokio::test]
async fn the_operators_clients_come_from_a_file_whose_secrets_no_error_quotes() {
    let secret = format!("{SECRET_MARKER}operator");
    let issuer = TestIssuer::builder().client(Client::confidential("ours", &secret));
    let issuer = issuer.without_registration().start().await;
    let server = TestServer::builder().protected_by(&issuer).start().await;
    let mut home = Home::new();
    let file = home.path("clients.json");
    home.env
        .insert("MCPKEEP_OAUTH_CLIENTS", file.display().to_string());
    home.env.insert("OUR_SECRET", secret.clone());
    assert!(home.run("list").await.exits(2).shows("clients.json"));
    std::fs::write(&file, json!({"clients": [{"oauth": secret}]}).to_string()).unwrap();
    let refused = home.run("list").await.exits(2);
    assert!(refused.shows("clients[0].oauth") && !refused.shows(&secret));

    let oauth =
        json!({"issuer": issuer.url(), "client_id": "ours", "client_secret": "${OUR_SECRET}"});
    let clients = json!({"clients": [{"servers": [server.url()], "oauth": oauth}]});
    // As Notepad saves it.
    let text = format!("\u{feff}// Ours\r\n{clients}").replace("}]}", "},]}");
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(&file, utf16).unwrap();
    home.json(format!("add box {}", server.url())).await;
    home.sign_in().await;
    assert_eq!(issuer.grants()[0].client_id, "ours");
}
