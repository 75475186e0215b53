use std::fs;

use mcpkeep_testkit::{TestServer, client_certificate_pem, root_certificate_pem};

use crate::home::Home;

#[tokio::test]
async fn a_client_certificate_is_named_by_its_files_and_survives_an_export() {
    let (mut home, server) = (Home::new(), TestServer::builder().start_https().await);
    server.require_client_certificate();
    let both = client_certificate_pem();
    let (cert, key) = both.split_at(both.find("-----BEGIN PRIVATE").unwrap());
    for (name, text) in [
        ("ca.pem", &*root_certificate_pem()),
        ("me.pem", cert),
        ("me.key", key),
    ] {
        fs::write(home.path(name), text).unwrap();
    }
    home.env.insert("MCPKEEP_CA_FILE", home.real_path("ca.pem"));

    let add = format!("add box {}", server.url());
    let mistyped = home.run(format!("{add} --client-cert missing.pem")).await;
    assert!(mistyped.exits(2).shows("names no file"));
    let added = home
        .json(format!("{add} --client-cert me.pem --client-key me.key"))
        .await;
    assert_eq!(added["state"], "ready");

    let exported = home.json("export").await;
    assert_eq!(
        exported["mcpServers"]["box"]["client_key"],
        home.real_path("me.key")
    );
    fs::write(home.path("set.json"), exported.to_string()).unwrap();
    home.json("apply set.json --agent other").await;
    let called = home.run("call box echo text=hi --agent other").await;
    assert_eq!(called.exits(0).stdout, "hi\n");
}
