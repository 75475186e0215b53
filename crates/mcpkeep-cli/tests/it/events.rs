use mcpkeep_testkit::TestServer;
use serde_json::Value;

use crate::home::Home;

#[tokio::test]
async fn events_are_read_from_any_point() {
    let (home, _server) = Home::with_protected_server().await;
    home.sign_in().await;
    home.json("disable box").await;

    let all = home.json("events").await["events"]
        .as_array()
        .unwrap()
        .clone();
    let kinds: Vec<_> = all
        .iter()
        .map(|event| &event["kind"])
        .filter(|kind| *kind != "state")
        .collect();
    assert_eq!(
        kinds,
        ["added", "sign_in_started", "sign_in_finished", "disabled"]
    );
    let later = home.json(format!("events --after {}", all[1]["id"])).await;
    assert_eq!(later["events"].as_array().unwrap()[..], all[2..]);
    assert_eq!(
        home.run("events").await.exits(0).stdout.lines().count(),
        all.len()
    );
}

#[tokio::test]
async fn following_gives_each_event_once_and_ends_with_its_reader() {
    let server = TestServer::builder().start().await;
    let home = Home::with(&server).await;
    let mut follow = home.start("events --follow --json");
    let mut seen: Vec<Value> = vec![serde_json::from_str(&follow.prints().await).unwrap()];
    home.json("disable box").await;
    while seen.last().unwrap()["kind"] != "disabled" {
        seen.push(serde_json::from_str(&follow.prints().await).unwrap());
    }
    assert_eq!(
        home.json("events").await["events"].as_array().unwrap()[..seen.len()],
        seen
    );

    follow.close_stdout();
    home.json("enable box").await;
    follow.finish().await.exits(0);
}
