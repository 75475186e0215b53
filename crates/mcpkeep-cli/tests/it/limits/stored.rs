//! How many servers and sign-ins there may be.

use mcpkeep_testkit::{TestServer, approve};
use serde_json::{Map, json};

use super::capped;
use crate::home::Home;

#[tokio::test]
async fn an_agent_gets_no_server_past_its_limit_by_any_way() {
    let server = TestServer::builder().start().await;
    let (home, url) = (capped(Home::new()), server.url());
    let apply = async |count: usize| {
        let entry = |place| (format!("s{place}"), json!({"url": url, "disabled": true}));
        let set = json!({"mcpServers": Map::from_iter((0..count).map(entry))});
        std::fs::write(home.path("set.json"), set.to_string()).unwrap();
        home.run("--json apply set.json").await
    };
    assert!(apply(1001).await.exits(2).shows("the limit is 1000"));
    apply(999).await.exits(0);
    home.json(format!("add last {url}")).await;

    let one_more = home.run(format!("--json add more {url}")).await;
    for refused in [one_more, apply(1000).await] {
        assert!(refused.shows("an agent may have at most 1000 servers"));
        assert_eq!(refused.exits(2).json()["error"]["code"], "limit_reached");
    }
    let listed = home.json("list --no-connect").await;
    assert_eq!(listed["servers"].as_array().unwrap().len(), 1000);

    home.json(format!("add last {url} --timeout 5")).await;
    home.json(format!("add more {url} --agent other")).await;
    home.json("remove last").await;
    home.json(format!("add more {url}")).await;
}

#[tokio::test]
async fn past_the_limit_on_pending_sign_ins_the_oldest_link_is_refused_and_the_next_works() {
    let (home, _server) = Home::with_protected_server().await;
    let home = capped(home);
    let mut links = vec![home.link().await];
    while links.len() < 17 {
        let status = home.json("login box --force --no-wait").await;
        links.push(status["auth_url"].as_str().unwrap().to_owned());
    }
    let finish = async |link: &str| {
        let callback = approve(link).await;
        let line = format!("--json login box --callback '{callback}'");
        home.run(line).await
    };

    let refused = finish(&links[0]).await.exits(2);
    assert_eq!(refused.json()["error"]["code"], "invalid_callback");
    assert!(refused.shows("use the newest link"));
    assert_eq!(finish(&links[1]).await.exits(0).json()["state"], "ready");
}
