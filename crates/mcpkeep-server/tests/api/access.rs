//! Which caller reaches what.

use serde_json::json;

use crate::client::{Client, each};
use crate::service::{AGENT, BOX, SERVERS, Service};

#[tokio::test]
async fn every_route_needs_a_valid_key_even_with_no_auth() {
    let open = |options: &mut mcpkeep_server::HttpOptions| {
        options.keyless_tenant = Some("default".into());
    };
    let service = Service::start_with(open, |builder| builder).await;
    let operations = service.document.operations();
    assert!(operations.len() > 25);
    for client in [
        service.without("authorization"),
        service.with_key("mk_wrong"),
    ] {
        for (method, path) in &operations {
            let answer = client.send(method, path, "").await;
            answer.refused(401, "invalid_key");
            assert!(answer.0.header("www-authenticate").is_some());
        }
    }
}

#[tokio::test]
async fn an_agent_key_reaches_only_what_its_own_model_uses() {
    let service = Service::start().await;
    let _server = service.add_box(|it| it).await;
    let (own, other) = (
        service.agent_key("default").await,
        service.agent_key("other").await,
    );
    let mut reached = Vec::new();
    for (method, path) in service.document.operations() {
        other
            .send(&method, &path, "")
            .await
            .refused(403, "not_allowed");
        if own.send(&method, &path, "").await.0.status != 403 {
            reached.push(path.replace(AGENT, ""));
        }
    }
    reached.sort();
    assert_eq!(
        reached,
        [
            "/notices",
            "/prompts",
            "/prompts/box/get",
            "/resources",
            "/resources/read",
            "/resources/templates",
            "/tools",
            "/tools/box/call",
            "/tools/box/stream",
            "/toolset"
        ]
    );
    own.act(AGENT, "tools/box_count/call").await.ok();
}

#[tokio::test]
async fn nothing_crosses_tenants() {
    let service = Service::start().await;
    let _server = service.add_box(|it| it).await;
    let bob = service.tenant("bob").await;
    assert_eq!(bob.get("/v1/agents").await.ok()["agents"], json!([]));
    assert_eq!(
        each(&bob.get("/v1/events").await.ok()["events"], "tenant"),
        ["bob"]
    );
    assert_eq!(
        each(&bob.get("/v1/keys").await.ok()["keys"], "tenant"),
        ["bob"]
    );
    bob.delete(BOX).await.refused(404, "unknown_server");
    bob.with("mcpkeep-tenant", "default")
        .get(BOX)
        .await
        .refused(403, "not_allowed");

    let keys = service.get("/v1/keys").await.ok();
    let id = each(&keys["keys"], "id")[0];
    bob.delete(&format!("/v1/keys/{id}")).await.is(404);
    service.get(BOX).await.in_state("ready");
}

#[tokio::test]
async fn an_admin_key_names_its_tenant() {
    let service = Service::start().await;
    let (admin, server) = (service.admin().await, service.server("box", |it| it));
    admin.get(SERVERS).await.refused(400, "invalid_input");
    assert_eq!(admin.get("/v1/info").await.ok()["tenant"], json!(null));

    let as_carol = admin.with("mcpkeep-tenant", "carol");
    as_carol
        .put(BOX, json!({"url": server.url()}))
        .await
        .in_state("ready");
    service.tenant("carol").await.get(BOX).await.ok();
    service.get(BOX).await.is(404);
    assert!(each(&admin.get("/v1/events").await.ok()["events"], "tenant").contains(&"carol"));
}

#[tokio::test]
async fn a_key_is_shown_once_and_works_until_it_is_revoked() {
    let service = Service::start().await;
    let new = service
        .post("/v1/keys", json!({"agent": "default"}))
        .await
        .is(201);
    let (id, key) = (new["id"].as_str().unwrap(), new["key"].as_str().unwrap());
    let (holder, tools) = (service.with_key(key), format!("{AGENT}/tools"));
    holder.get(&tools).await.ok();
    holder.get(SERVERS).await.is(403);
    let listed = service.get("/v1/keys").await.0.body;
    assert!(listed.contains(id) && !listed.contains(key));

    service.delete(&format!("/v1/keys/{id}")).await.is(204);
    holder.get(&tools).await.is(401);
}

#[tokio::test]
async fn only_an_admin_key_makes_an_admin_key() {
    let service = Service::start().await;
    service
        .post("/v1/keys", json!({"admin": true}))
        .await
        .refused(403, "not_allowed");
    let admin = service.admin().await;
    admin
        .post("/v1/keys", json!({"admin": true, "agent": "a"}))
        .await
        .is(400);
    let new = admin.post("/v1/keys", json!({"admin": true})).await.is(201);
    let second = service.with_key(new["key"].as_str().unwrap());
    assert_eq!(
        each(&second.get("/v1/keys").await.ok()["keys"], "id").len(),
        3
    );
}

pub async fn log_in(service: &Service, maker: &Client) -> Client {
    let link = maker.act("/v1", "page-links").await.ok();
    let (_, ticket) = link["url"]
        .as_str()
        .unwrap()
        .split_once("/#login=")
        .unwrap();
    let (browser, body) = (
        service.without("authorization"),
        json!({"ticket": ticket}).to_string(),
    );
    let answer = browser.visit("POST", "/page/login", &body).await;
    browser.visit("POST", "/page/login", &body).await.is(403);
    let cookie = answer
        .0
        .header("set-cookie")
        .unwrap()
        .split(';')
        .next()
        .unwrap();
    browser
        .with("cookie", cookie)
        .with("mcpkeep-page-token", answer.ok()["token"].as_str().unwrap())
}

#[tokio::test]
async fn a_page_link_logs_one_browser_in_as_its_tenant() {
    let service = Service::start().await;
    let page = log_in(&service, &service.tenant("bob").await).await;
    assert_eq!(page.get("/v1/info").await.ok()["tenant"], "bob");
    page.without("cookie").get("/v1/info").await.is(401);
    page.without("mcpkeep-page-token")
        .get("/v1/info")
        .await
        .is(401);
    page.with("mcpkeep-tenant", "default")
        .get("/v1/info")
        .await
        .is(403);
    page.post("/v1/keys", json!({"admin": true})).await.is(403);
    page.act("/v1", "page-links").await.is(403);
}

#[tokio::test]
async fn a_page_login_makes_sees_and_revokes_only_keys_for_one_agent() {
    let service = Service::start().await;
    let page = log_in(&service, &service).await;
    let tenants_own = service.get("/v1/keys").await.ok();
    page.act("/v1", "keys").await.refused(403, "not_allowed");
    let made = page.post("/v1/keys", json!({"agent": "a"})).await.is(201);
    let listed = page.get("/v1/keys").await.ok();
    assert_eq!(each(&listed["keys"], "id"), [made["id"].as_str().unwrap()]);
    for (keys, status) in [(tenants_own, 404), (listed, 204)] {
        let path = format!("/v1/keys/{}", each(&keys["keys"], "id")[0]);
        page.delete(&path).await.is(status);
    }
}

#[tokio::test]
async fn logging_out_ends_a_copy_of_the_login_and_no_other() {
    let service = Service::start().await;
    let bob = service.tenant("bob").await;
    let (page, other) = (log_in(&service, &bob).await, log_in(&service, &bob).await);
    let keys = bob.get("/v1/keys").await.ok();
    assert_eq!(keys["keys"].as_array().unwrap().len(), 1, "{keys}");

    assert_eq!(page.visit("POST", "/page/logout", "").await.0.status, 204);
    page.get("/v1/info").await.is(401);
    other.get("/v1/info").await.ok();
}

#[tokio::test]
async fn removed_stays_removed_for_a_tenants_logins_links_and_streams() {
    let service = Service::start().await;
    let bob = service.tenant("bob").await;
    let page = log_in(&service, &bob).await;
    let unused = bob.act("/v1", "page-links").await.ok();
    let mut stream = page.open("GET", "/v1/agents/default/events").await;
    assert!(stream.line().await.unwrap().contains("200"));

    service.admin().await.delete("/v1/tenants/bob").await.ok();
    while stream.line().await.is_some() {}
    service.tenant("bob").await;
    page.get("/v1/info").await.is(401);
    let (_, ticket) = unused["url"].as_str().unwrap().split_once('=').unwrap();
    let body = json!({"ticket": ticket}).to_string();
    page.visit("POST", "/page/login", &body).await.is(403);
}

#[tokio::test]
async fn with_a_public_url_only_an_admin_makes_page_links() {
    let public = |options: &mut mcpkeep_server::HttpOptions| {
        options.public_url = Some("https://keep.test".into());
        options.tenants_trust_each_other = true;
    };
    let service = Service::start_with(public, |builder| builder).await;
    service
        .act("/v1", "page-links")
        .await
        .refused(403, "not_allowed");
    let admin = service.admin().await.with("mcpkeep-tenant", "bob");
    let info = log_in(&service, &admin).await.get("/v1/info").await.ok();
    assert_eq!(info["tenant"], "bob");
    assert_eq!(info["redirect_uri"], "https://keep.test/oauth/callback");
}

#[tokio::test]
async fn with_a_public_url_alone_only_the_default_tenant_gets_a_page_link() {
    let public = |options: &mut mcpkeep_server::HttpOptions| {
        options.public_url = Some("https://keep.test".into());
    };
    let service = Service::start_with(public, |builder| builder).await;
    let admin = service.admin().await;
    let as_bob = admin.with("mcpkeep-tenant", "bob");
    let refused = as_bob.act("/v1", "page-links").await;
    let hint = refused.refused(403, "not_allowed")["hint"].to_string();
    assert!(hint.contains("login URL") && hint.contains("trust each other"));
    admin.get("/v1/tenants/bob").await.is(404);

    let page = log_in(&service, &admin.with("mcpkeep-tenant", "default")).await;
    page.get("/v1/info").await.ok();
}

#[tokio::test]
async fn a_key_that_is_revoked_through_another_handle_is_refused_at_once() {
    let service = Service::start().await;
    service.get("/v1/info").await.ok();
    let keys = mcpkeep_server::ApiKeys::new(&service.manager);
    let id = keys.list(None).await.unwrap().remove(0).id;
    keys.revoke(&id).await.unwrap();
    service.get("/v1/info").await.refused(401, "invalid_key");
}
