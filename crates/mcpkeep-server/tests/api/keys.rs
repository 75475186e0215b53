//! A key's name, expiry and last use.

use std::time::Duration;

use mcpkeep_testkit::{TestClock, eventually};
use serde_json::{Value, json};

use crate::service::{SERVERS, Service};

async fn listed(service: &Service, new: &Value) -> Option<Value> {
    let keys = service.get("/v1/keys").await.ok();
    let mut keys = keys["keys"].as_array().unwrap().iter();
    keys.find(|key| key["id"] == new["id"]).cloned()
}

#[tokio::test]
async fn a_key_shows_its_name_and_last_use_and_ends_at_its_expiry_with_those_that_it_made() {
    let clock = TestClock::new();
    let service = Service::start_with(|_| {}, |builder| builder.clock(clock.clone())).await;
    let request = json!({"name": "laptop", "expires_in": 7200});
    let new = service.post("/v1/keys", request).await.is(201);
    let shown = listed(&service, &new).await.unwrap();
    assert_eq!(
        (&shown["name"], &shown["last_used_at"]),
        (&json!("laptop"), &Value::Null)
    );
    assert!(
        shown["expires_at"]
            .as_str()
            .unwrap()
            .starts_with("2030-01-01T02:0")
    );

    let laptop = service.with_key(new["key"].as_str().unwrap());
    for hour in ["T00:", "T01:"] {
        laptop.get(SERVERS).await.ok();
        let is_recorded = |key: &Value| key["last_used_at"].to_string().contains(hour);
        eventually("the use is shown", async || {
            listed(&service, &new).await.filter(is_recorded)
        })
        .await;
        clock.advance(Duration::from_secs(if hour == "T00:" { 3600 } else { 0 }));
    }
    let made = laptop.act("/v1", "keys").await.is(201);
    clock.advance(Duration::from_secs(3601));
    for key in [&new, &made] {
        let expired = service.with_key(key["key"].as_str().unwrap());
        expired.get(SERVERS).await.refused(401, "invalid_key");
        assert_eq!(listed(&service, key).await, None);
    }
    for bad in [
        json!({"expires_in": 0}),
        json!({"expires_in": -1}),
        json!({"name": "a\nb"}),
    ] {
        service.post("/v1/keys", bad).await.is(400);
    }
}
