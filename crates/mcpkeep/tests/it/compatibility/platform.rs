//! What a platform stores: a tenant's settings, a server that follows the catalog, a logged call,
//! a webhook, and the grant of a host that signed in.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use mcpkeep::{Agent, Catalog, CatalogRef, Manager, Writes};
use mcpkeep_server::{Endpoint, HttpOptions, HttpServer, page_link};
use mcpkeep_testkit::{Browser, Page, Reply, TestServer, eventually};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::Sha256;

use super::AGENT;
use crate::oauth::scene::parameter;
use crate::world::World;

const TENANT: &str = "carol";
const RETURN: &str = "https://host.test/back";
/// The example of RFC 7636.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

#[derive(Serialize, Deserialize)]
pub struct Platform {
    webhook_secret: String,
    client_id: String,
    refresh_token: String,
}

pub async fn write(world: &World, manager: &Manager, admin_key: &str) -> Platform {
    let wiki = world.server("wiki", TestServer::builder()).await;
    let hook = world.server("hook", TestServer::builder()).await;
    let (agent, catalog) = (agent_of(manager), catalog(&wiki.url(), 30));
    manager.publish_catalog(&catalog).await.unwrap();
    let spec = catalog
        .spec(manager, &CatalogRef::new("wiki"))
        .await
        .unwrap();
    agent.add("wiki", spec).await.unwrap();
    let calling = agent.call_tool("wiki", "echo", json!({"text": "logged"}));
    calling.await.unwrap();

    let tenant = manager.tenant(TENANT).unwrap();
    let configuring = tenant.configure(|settings| {
        settings.policy.allow_urls = Some(vec!["https://*.test".into()]);
        settings.policy.writes = Writes::Ask;
        settings.limits.servers = 7.try_into().ok();
        Ok(())
    });
    configuring.await.unwrap();

    serving(manager, catalog, async |base| {
        let (client_id, refresh_token) = sign_host_in(manager, base).await;
        let key = format!("Bearer {admin_key}");
        let webhook = json!({"url": hook.url(), "kinds": ["removed"]});
        let url = format!("{base}/v1/webhooks");
        let made = post(&url, &[("authorization", &key)], webhook).await;
        Platform {
            webhook_secret: member(&made, "secret"),
            client_id,
            refresh_token,
        }
    })
    .await
}

pub async fn check(world: &World, manager: &Manager, facts: &Platform) {
    let hook = world.server("hook", TestServer::builder()).await;
    hook.intercept(|_| true).reply(Reply::status(204));
    let agent = agent_of(manager);
    let changed = catalog("https://wiki.test/mcp", 60);
    manager.publish_catalog(&changed).await.unwrap();
    let has_followed = async || {
        agent
            .spec("wiki")
            .await
            .unwrap()
            .timeout
            .filter(|it| *it == 60.0)
    };
    eventually("the server follows its entry", has_followed).await;

    serving(manager, changed, async |base| {
        let form = format!(
            "grant_type=refresh_token&refresh_token={}",
            facts.refresh_token
        );
        assert_ne!(
            token(base, &facts.client_id, &form).await,
            facts.refresh_token
        );

        agent.remove("wiki").await.unwrap();
        let delivery = hook.wait_for(|_| true).await;
        let header = |name| delivery.header(name).unwrap();
        let key = BASE64_STANDARD.decode(&facts.webhook_secret["whsec_".len()..]);
        let mut mac = Hmac::<Sha256>::new_from_slice(&key.unwrap()).unwrap();
        mac.update(format!("{}.{}.", header("webhook-id"), header("webhook-timestamp")).as_bytes());
        mac.update(delivery.body.as_ref());
        let signature = BASE64_STANDARD.encode(mac.finalize().into_bytes());
        assert_eq!(header("webhook-signature"), format!("v1,{signature}"));
    })
    .await;
}

fn agent_of(manager: &Manager) -> Agent {
    manager.tenant(TENANT).unwrap().agent(AGENT).unwrap()
}

fn catalog(url: &str, timeout: u32) -> Catalog {
    let file = json!({"servers": [{"id": "wiki", "url": url, "timeout": timeout}]});
    Catalog::empty().with_json(&file.to_string()).unwrap()
}

/// Runs `work` with the URL of a service on this manager.
async fn serving<T>(manager: &Manager, catalog: Catalog, work: impl AsyncFnOnce(&str) -> T) -> T {
    let mut options = HttpOptions::default();
    options.listen.set_port(0);
    options.catalog = catalog;
    let server = HttpServer::bind(options).await.unwrap();
    let (base, mut outcome) = (server.url(), None);
    let working = async { outcome = Some(work(&base).await) };
    server.run(&Endpoint::new(manager.clone()), working).await;
    outcome.unwrap()
}

/// The host's client ID and refresh token.
async fn sign_host_in(manager: &Manager, base: &str) -> (String, String) {
    let link = page_link(manager, base, TENANT).await.unwrap();
    let ticket = json!({"ticket": link.split_once("#login=").unwrap().1});
    let login = post(&format!("{base}/page/login"), &[("origin", base)], ticket).await;
    let cookie = login
        .header("set-cookie")
        .unwrap()
        .split(';')
        .next()
        .unwrap();
    let page_token = member(&login, "token");
    let browser = [
        ("origin", base),
        ("cookie", cookie),
        ("mcpkeep-page-token", &page_token),
    ];

    let client = json!({"client_name": "Chat", "redirect_uris": [RETURN],
        "token_endpoint_auth_method": "none"});
    let id = member(
        &post(&format!("{base}/oauth/register"), &[], client).await,
        "client_id",
    );
    let url = format!(
        "{base}/oauth/authorize?response_type=code&client_id={id}&redirect_uri={RETURN}\
         &code_challenge={CHALLENGE}&code_challenge_method=S256&resource={base}/mcp/{AGENT}"
    );
    let page = Browser::default().visit("GET", &url, &browser, "").await;
    let question = page.body.split("data-question=\"").nth(1).unwrap();
    let answer = json!({"question": question.split('"').next(), "allow": true});
    let allowed = post(&format!("{base}/oauth/consent"), &browser, answer).await;
    let code = parameter(&member(&allowed, "url"), "code").unwrap();
    let form = format!("grant_type=authorization_code&code={code}&code_verifier={VERIFIER}");
    let refresh_token = token(base, &id, &form).await;
    (id, refresh_token)
}

/// The refresh token that this form is answered with.
async fn token(base: &str, client_id: &str, form: &str) -> String {
    let (url, form) = (
        format!("{base}/oauth/token"),
        format!("{form}&client_id={client_id}"),
    );
    let headers = [("content-type", "application/x-www-form-urlencoded")];
    let reply = Browser::default()
        .visit("POST", &url, &headers, &form)
        .await;
    member(&reply, "refresh_token")
}

async fn post(url: &str, headers: &[(&str, &str)], body: Value) -> Page {
    let headers = [headers, &[("content-type", "application/json")]].concat();
    Browser::default()
        .visit("POST", url, &headers, &body.to_string())
        .await
}

fn member(reply: &Page, name: &str) -> String {
    let text = reply.json()[name].as_str().map(str::to_owned);
    text.unwrap_or_else(|| panic!("no {name} in {reply:?}"))
}
