//! Two replicas behind one public URL, a server of alice's that needs a sign-in, and browsers.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use mcpkeep::{KeyPlace, Manager, ManagerBuilder, MasterKey, OsRandom};
use mcpkeep_server::{HttpOptions, PublicUrl};
use mcpkeep_testkit::{IssuerBuilder, MemoryStore, Page, TestClock, TestIssuer, TestServer};
use serde_json::{Value, json};
use url::Url;

use crate::client::{Answer, Client};
use crate::service::{BOX, Service};

/// The proxy in front strips the path.
pub const BASE: &str = "https://keep.test/mcp-service";
pub const LOGIN_URL: &str = "https://platform.test/mcp-login?app=1";
pub const RETURNS: &str = "https://platform.test/chat";
pub const OWN_CALLBACK: &str = "https://platform.test/callback";

pub struct Scene {
    pub replicas: [Service; 2],
    turn: Cell<usize>,
    pub clock: Arc<TestClock>,
    pub issuer: TestIssuer,
    pub server: TestServer,
    /// Has alice's own key.
    pub alice: Client,
    pub admin: Client,
    /// What her status shows.
    pub link: String,
}

impl Scene {
    pub async fn new(login_url: Option<&str>) -> Self {
        Self::with(login_url, TestIssuer::builder()).await
    }

    pub async fn with(login_url: Option<&str>, issuer: IssuerBuilder) -> Self {
        let configure = |options: &mut HttpOptions| {
            options.public_url = Some(BASE.into());
            options.login_url = login_url.map(str::to_owned);
            options.tenants_trust_each_other = login_url.is_none();
            options.allowed_returns = vec![RETURNS.into()];
            options.allowed_redirect_uris = vec![OWN_CALLBACK.into()];
        };
        let clock = TestClock::new();
        let store = MemoryStore::new(clock.clone());
        let (key, url) = (
            MasterKey::generate(&OsRandom),
            BASE.parse::<PublicUrl>().unwrap(),
        );
        let shared = |builder: ManagerBuilder| {
            url.configure(builder)
                .client_metadata_url(url.client_metadata_url().unwrap())
                .store(store.clone())
                .clock(clock.clone())
                .master_key(KeyPlace::Given(key.clone()))
        };
        let first = Service::start_with(configure, shared).await;
        let second =
            Service::start_with(configure, |b| shared(b).network(first.network.clone())).await;

        let issuer = first.issuer(issuer);
        let server = first.server("box", |server| server.protected_by(&issuer));
        let (alice, admin) = (first.tenant("alice").await, first.admin().await);
        let status = alice
            .put(BOX, json!({"url": server.url()}))
            .await
            .in_state("needs_auth");
        assert_eq!(status["auth_url_expires_at"], Value::Null);
        Self {
            link: status["auth_url"].as_str().unwrap().to_owned(),
            replicas: [first, second],
            turn: Cell::new(0),
            clock,
            issuer,
            server,
            alice,
            admin,
        }
    }

    pub fn manager(&self) -> &Manager {
        &self.replicas[0].manager
    }

    /// Each in turn.
    pub fn replica(&self) -> &Service {
        &self.replicas[self.turn.replace(self.turn.get() + 1) % self.replicas.len()]
    }

    /// What the platform does.
    pub async fn page_link(&self, tenant: &str, body: Value) -> Answer {
        let admin = self.admin.with("mcpkeep-tenant", tenant);
        admin.post("/v1/page-links", body).await
    }

    /// The platform's login route, for a browser that it knows as `tenant`.
    pub async fn platform(&self, tenant: &str, url: &str) -> String {
        assert!(url.starts_with(LOGIN_URL), "{url}");
        let mut query = query_of(url);
        query.remove("app");
        let link = self.page_link(tenant, json!(query)).await.ok();
        link["url"].as_str().unwrap().to_owned()
    }

    pub fn browser(&self) -> Browser<'_> {
        Browser {
            scene: self,
            cookies: BTreeMap::new(),
            token: String::new(),
        }
    }

    /// For a service with no login URL.
    pub async fn browser_of(&self, tenant: &str) -> Browser<'_> {
        let (mut browser, link) = (self.browser(), self.page_link(tenant, json!({})).await.ok());
        browser.redeem(link["url"].as_str().unwrap()).await.ok();
        browser
    }

    pub fn provider(&self) -> mcpkeep_testkit::Browser {
        mcpkeep_testkit::Browser::on(&self.replicas[0].network)
    }

    pub async fn assert_no_grant(&self) {
        assert_eq!(self.issuer.counters().exchanges, 0);
        let status = self.alice.get(BOX).await.in_state("needs_auth");
        assert_eq!(status["auth_url"], *self.link);
    }
}

/// Keeps cookies and follows no redirect. Each request goes to the next replica.
pub struct Browser<'a> {
    scene: &'a Scene,
    pub cookies: BTreeMap<String, String>,
    /// What the page keeps in its storage.
    pub token: String,
}

impl Browser<'_> {
    pub async fn request(&mut self, method: &str, url: &str, body: &str) -> Page {
        let replica = self.scene.replica();
        let cookies = self
            .cookies
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let cookies = Vec::from_iter(cookies).join("; ");
        let client = replica.without("authorization").with("cookie", &cookies);
        let client = client.with("mcpkeep-page-token", &self.token);
        let path = url
            .strip_prefix(BASE)
            .unwrap_or_else(|| panic!("{url} is not ours"));
        let page = client.visit(method, path, body).await.0;
        for line in page.headers.get_all("set-cookie") {
            let line = line.to_str().unwrap();
            assert!(line.ends_with("HttpOnly; SameSite=Lax; Secure"), "{line}");
            match line.split(';').next().unwrap().split_once('=').unwrap() {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.to_owned(), value.to_owned()),
            };
        }
        page
    }

    pub async fn get(&mut self, url: &str) -> Page {
        self.request("GET", url, "").await
    }

    /// Where `url` sends it.
    pub async fn follow(&mut self, url: &str) -> String {
        let page = self.get(url).await;
        assert_eq!(page.header("cache-control"), Some("no-store"));
        page.header("location")
            .unwrap_or_else(|| panic!("no redirect: {page:?}"))
            .to_owned()
    }

    /// What the page's script does with a page link.
    pub async fn redeem(&mut self, link: &str) -> Answer {
        let body = json!({"ticket": link.split_once("#login=").unwrap().1}).to_string();
        let answer = self.api("POST", "/page/login", &body).await;
        if let Some(token) = answer.0.json()["token"].as_str() {
            self.token = token.to_owned();
        }
        answer
    }

    /// A request by the page's script.
    pub async fn api(&mut self, method: &str, path: &str, body: &str) -> Answer {
        Answer(self.request(method, &format!("{BASE}{path}"), body).await)
    }

    /// Where a page link sends it on to.
    pub async fn return_by(&mut self, link: &str) -> String {
        self.redeem(link).await.ok()["next"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// The callback URL, once the person has opened the link and agreed.
    pub async fn agree(&mut self, link: &str) -> String {
        let provider = self.follow(link).await;
        self.scene.provider().approve(&provider).await
    }
}

pub fn query_of(url: &str) -> BTreeMap<String, String> {
    Url::parse(url)
        .unwrap()
        .query_pairs()
        .into_owned()
        .collect()
}

#[track_caller]
pub fn assert_shows(page: &Page, status: u16, words: &str) {
    assert!(
        page.status == status && page.body.contains(words),
        "{page:?}"
    );
}
