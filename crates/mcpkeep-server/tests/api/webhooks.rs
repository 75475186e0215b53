//! Hearing of events, by webhook or by waiting. A public library checks the signatures in `interop`.

use mcpkeep_testkit::{Reply, Request, TestIssuer, TestServer, eventually};
use serde_json::{Value, json};

use crate::client::{Client, each};
use crate::connect::scene::Scene;
use crate::service::{AGENT, BOX, SERVERS, Service};

const WEBHOOKS: &str = "/v1/webhooks";

/// A site that accepts every delivery, and its webhook's id.
async fn receiver(service: &Service, name: &str, kinds: Value) -> (TestServer, String) {
    let site = service.server(name, |it| it);
    site.intercept_path("/hook").reply(Reply::status(204));
    let request = json!({"url": format!("{}/hook", site.origin()), "kinds": kinds});
    let new = service.admin().await.post(WEBHOOKS, request).await.is(201);
    (site, new["id"].as_str().unwrap().to_owned())
}

async fn add(client: &Client, name: &str) {
    let spec = json!({"url": "https://other.test/mcp", "disabled": true});
    client.put(&format!("{SERVERS}/{name}"), spec).await.ok();
}

/// One member of each event that the site has got, once that includes the adding of `last`.
async fn delivered(site: &TestServer, member: &str, last: &str) -> Vec<String> {
    site.wait_for(|request| request.json["data"]["server"] == last)
        .await;
    let member = |it: &Request| it.json["data"][member].as_str().unwrap().to_owned();
    site.requests().iter().map(member).collect()
}

#[tokio::test]
async fn a_receiver_that_is_down_loses_nothing_and_delays_no_other() {
    let scene = Scene::new(None).await;
    let (up, up_id) = receiver(&scene.replicas[0], "up", json!(["added"])).await;
    let (down, down_id) = receiver(&scene.replicas[0], "down", json!(["added"])).await;
    down.heal();
    let failing = down.intercept_path("/hook").reply(Reply::status(500));
    for name in ["a", "b", "c"] {
        add(&scene.alice, name).await;
    }
    assert_eq!(delivered(&up, "server", "c").await, ["a", "b", "c"]);
    let failure = async || {
        let listed = scene.admin.get(WEBHOOKS).await.ok();
        let mut listed = listed["webhooks"].as_array().unwrap().iter();
        listed.find(|it| it["id"] == down_id).unwrap()["failure"]["message"]
            .as_str()
            .map(str::to_owned)
    };
    assert!(
        eventually("the failure is shown", failure)
            .await
            .contains("HTTP 500")
    );

    down.intercept_path("/hook").reply(Reply::status(204));
    failing.release();
    let mut attempts = delivered(&down, "server", "c").await;
    assert_eq!(attempts[..2], ["a", "a"]);
    let ids = Vec::from_iter(
        down.requests()
            .iter()
            .map(|it| it.header("webhook-id").unwrap().to_owned()),
    );
    assert!(ids[0] == ids[1] && ids.last() != ids.first());
    attempts.dedup();
    assert_eq!(attempts, ["a", "b", "c"]);
    eventually("the failure is gone", async || {
        failure().await.is_none().then_some(())
    })
    .await;

    for status in [204, 404] {
        scene
            .admin
            .delete(&format!("{WEBHOOKS}/{up_id}"))
            .await
            .is(status);
    }
    assert_eq!(
        each(&scene.admin.get(WEBHOOKS).await.ok()["webhooks"], "id"),
        [down_id]
    );
}

#[tokio::test]
async fn a_lost_sign_in_is_one_delivery_however_many_agents_share_it() {
    for is_pasted in [false, true] {
        let service = Service::start().await;
        let issuer = service.issuer(TestIssuer::builder());
        let server = service.add_box(|it| it.protected_by(&issuer)).await;
        if is_pasted {
            let token = issuer.grant("any", &[]).access_token;
            service
                .post(&format!("{BOX}/token"), json!({"token": token}))
                .await
                .ok();
        } else {
            let callback = service.approve(&service.get(BOX).await.ok()).await;
            service
                .post("/v1/oauth/complete", json!({"callback_url": callback}))
                .await
                .ok();
        }
        let other = service.put("/v1/agents/other/servers/box", json!({"url": server.url()}));
        other.await.in_state("ready");
        let (site, _) = receiver(&service, "platform", Value::Null).await;

        issuer.revoke_grants();
        for agent in [AGENT, "/v1/agents/other"] {
            service.act(agent, "tools/box_count/call").await.is(409);
        }
        add(&service, "last").await;
        assert_eq!(
            delivered(&site, "kind", "last").await,
            ["signed_out", "added"]
        );
        assert!(site.requests()[0].json["data"]["error"].is_object());
    }
}

#[tokio::test]
async fn a_webhook_needs_known_kinds_and_a_url_that_the_guard_allows() {
    let service = Service::start().await;
    let admin = service.admin().await;
    service.network.set_name("inside.test", &["10.0.0.7"]);
    let _site = service.server("plain", |it| it);
    let create = async |request: Value| admin.post(WEBHOOKS, request).await;
    create(json!({"url": "https://inside.test/hook"}))
        .await
        .refused(403, "address_blocked");
    create(json!({"url": "http://plain.test/hook"}))
        .await
        .is(403);
    assert_eq!(
        create(json!({"url": "hook"})).await.is(400)["error"]["field"],
        "url"
    );
    for kinds in [json!([]), json!(["addded"])] {
        let refused = create(json!({"url": "https://plain.test/hook", "kinds": kinds})).await;
        assert_eq!(refused.is(400)["error"]["field"], "kinds");
    }

    // The name is checked again at each delivery.
    create(json!({"url": "https://plain.test/hook"}))
        .await
        .is(201);
    service.network.set_name("plain.test", &["10.0.0.7"]);
    add(&service, "a").await;
    let is_blocked = async || {
        admin
            .get(WEBHOOKS)
            .await
            .0
            .body
            .contains("private address")
            .then_some(())
    };
    eventually("the delivery is blocked", is_blocked).await;
    assert!(service.network.dialled().is_empty());
}

#[tokio::test]
async fn a_reader_waits_from_now_for_the_kinds_that_it_names() {
    let service = Service::start().await;
    add(&service, "earlier").await;
    let now = service.get("/v1/events?after=now").await.ok();
    assert_eq!(now["events"], json!([]));
    let path = format!(
        "/v1/events?after={}&kind=removed,enabled&wait=80",
        now["next"]
    );
    let (admin, bob) = (service.admin().await, service.tenant("bob").await);
    let (own, all, ()) = tokio::join!(service.get(&path), admin.get(&path), async {
        add(&bob, "other").await;
        add(&service, "box").await;
        service.delete(BOX).await.ok();
    });
    for page in [own.ok(), all.ok()] {
        assert_eq!(each(&page["events"], "kind"), ["removed"]);
        let rest = service
            .get(&format!(
                "/v1/events?after={}&wait=0.01&kind=removed",
                page["next"]
            ))
            .await;
        assert_eq!(rest.ok()["events"], json!([]));
    }
    for bad in ["kind=addded", "wait=301", "after=later", "after=-1"] {
        service
            .get(&format!("/v1/events?{bad}"))
            .await
            .refused(400, "invalid_input");
    }
}
