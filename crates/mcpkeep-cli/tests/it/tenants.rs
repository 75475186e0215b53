use crate::home::Home;

#[tokio::test]
async fn tenants_are_added_listed_and_removed_with_all_that_they_have() {
    let (home, _server) = Home::with_protected_server().await;
    home.sign_in().await;
    home.run("tenant add 'Bob & Co'").await.exits(0);
    home.run("--tenant carol key create").await.exits(0);
    let names = async || {
        let listed = home.json("tenant list").await;
        let tenants = listed["tenants"].as_array().unwrap().iter();
        Vec::from_iter(tenants.map(|tenant| tenant["name"].as_str().unwrap().to_owned()))
    };
    assert_eq!(names().await, ["Bob & Co", "carol", "default"]);
    assert!(home.run("tenant list").await.exits(0).shows("Bob & Co"));

    let removed = home.json("tenant remove default").await;
    assert_eq!(removed["revocations_pending"], 0);
    home.run("tenant remove carol").await.exits(0);
    assert_eq!(names().await, ["Bob & Co"]);
    assert_eq!(home.json("list").await["servers"], serde_json::json!([]));
    assert_eq!(home.json("key list").await["keys"], serde_json::json!([]));

    let unknown = home.run("tenant remove carol").await.exits(2);
    assert!(unknown.shows("mcpkeep tenant list"));
}

#[tokio::test]
async fn a_named_tenant_lists_only_its_own_keys() {
    let home = Home::new();
    home.run("key create --admin").await.exits(0);
    home.run("key create --tenant bob").await.exits(0);
    let own = home.json("key create --tenant ann --for-agent help").await;

    let all = home.json("key list").await;
    let anns = home.json("key list --tenant ann").await;

    assert_eq!(all["keys"].as_array().unwrap().len(), 3);
    assert_eq!(anns["keys"].as_array().unwrap().len(), 1);
    assert_eq!(anns["keys"][0]["id"], own["id"]);
}

#[tokio::test]
async fn a_time_for_deleting_agents_needs_its_unit() {
    let home = Home::new();
    for time in ["30", "1.5d", "30 days", "d"] {
        let line = format!("serve --listen 0 --delete-agents-after '{time}'");
        assert!(home.run(line).await.exits(2).shows("such as 90s"));
    }
}
