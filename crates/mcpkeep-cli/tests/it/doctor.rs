use mcpkeep_testkit::{StdioServer, TestServer};

use crate::home::{Home, local};

#[tokio::test]
async fn the_doctor_follows_a_sign_in() {
    let (home, server) = Home::with_protected_server().await;
    home.run("doctor box").await.exits(3);
    home.sign_in().await;
    home.run("doctor box").await.exits(0);
    home.assert_transcript("doctor_sign_in");

    let json = home.run("doctor box --json").await.exits(0);
    assert!(
        json.json()["steps"]
            .as_array()
            .unwrap()
            .iter()
            .all(|step| step["outcome"] == "passed"),
        "{json:#?}"
    );
    assert!(
        !server
            .issuer()
            .secrets()
            .iter()
            .any(|secret| json.shows(secret))
    );
}

#[tokio::test]
async fn the_doctor_names_the_step_that_fails() {
    let server = TestServer::builder().stopped();
    let home = Home::with(&server).await;
    home.json(format!(
        "add crash {}",
        local(&StdioServer::new().crashes("no such \u{1b}[1mmodule"))
    ))
    .await;
    for (name, code) in [("box", "unreachable"), ("crash", "process_exited")] {
        let diagnosis = home
            .run(format!("doctor {name} --json"))
            .await
            .exits(4)
            .json();
        let last = diagnosis["steps"].as_array().unwrap().last().unwrap();
        assert_eq!(
            [&last["step"], &last["outcome"], &last["error"]["code"]],
            ["connect", "failed", code]
        );
    }
    let text = home.run("doctor crash").await.exits(4);
    assert!(
        text.shows("no such") && text.shows("fix: ") && !text.shows("\u{1b}"),
        "{text:#?}"
    );
}
