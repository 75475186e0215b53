//! A protected server, its issuer and one process, with the steps that most tests take.

use std::time::Duration;

use mcpkeep::{Code, Error, Link, OAuthSettings, Result, ServerSpec, SignedIn, Status};
use mcpkeep_testkit::{IssuerBuilder, ServerBuilder, TestIssuer, TestServer};
use serde_json::json;
use url::Url;

pub use crate::world::assert_says;
use crate::world::{Process, World, spec};

/// The server's name.
pub const NAME: &str = "docs";
/// How long the issuer's tokens live by default.
pub const TOKEN_LIFE: Duration = Duration::from_secs(3600);
/// How long our links live by default.
pub const LINK_LIFE: Duration = Duration::from_secs(600);

pub struct Scene {
    pub world: World,
    pub issuer: TestIssuer,
    pub server: TestServer,
    pub spec: ServerSpec,
}

impl Scene {
    pub async fn new() -> Self {
        Self::with_issuer(TestIssuer::builder()).await
    }

    pub async fn with_issuer(issuer: IssuerBuilder) -> Self {
        Self::of(World::in_memory(), issuer, TestServer::builder()).await
    }

    pub async fn with_server(server: ServerBuilder) -> Self {
        Self::of(World::in_memory(), TestIssuer::builder(), server).await
    }

    pub async fn on_disk() -> Self {
        let world = World::on_disk().await;
        Self::of(world, TestIssuer::builder(), TestServer::builder()).await
    }

    pub async fn of(world: World, issuer: IssuerBuilder, server: ServerBuilder) -> Self {
        let issuer = world.issuer("login", issuer).await;
        let server = world.server("mcp", server.protected_by(&issuer)).await;
        Self {
            spec: spec(&server),
            world,
            issuer,
            server,
        }
    }

    /// Sets the spec's OAuth options, written as in a config file.
    pub fn configure(&mut self, oauth: serde_json::Value) {
        self.spec.oauth = serde_json::from_value::<OAuthSettings>(oauth).unwrap();
    }

    /// Adds the server, in place of any with other options.
    pub async fn add(&self, process: &Process) -> Status {
        process.replace(NAME, self.spec.clone()).await.unwrap()
    }

    /// A new process that has added the server, and the link that it shows.
    pub async fn pending(&self) -> (Process, Link) {
        let process = self.world.open().await;
        let link = link_of(&self.add(&process).await);
        (process, link)
    }

    /// A new process that has added the server and signed in.
    pub async fn signed_in(&self) -> Process {
        let (process, link) = self.pending().await;
        self.sign_in(&process, link.url()).await;
        process
    }

    /// The callback URL of a person who agrees.
    pub async fn approve(&self, link: &str) -> String {
        self.world.browser().approve(link).await
    }

    pub async fn complete(&self, process: &Process, link: &str) -> Result<SignedIn> {
        let callback = self.approve(link).await;
        process.tenant.complete_sign_in(&callback).await
    }

    /// Finishes the sign-in, which must leave the server ready.
    pub async fn sign_in(&self, process: &Process, link: &str) {
        let status = self.complete(process, link).await.unwrap().status.unwrap();
        assert!(status.state.is_ready(), "{status:?}");
    }

    /// Jumps past the access token's expiry, and fires no timer.
    pub fn expire_token(&self) {
        self.world.clock.advance(TOKEN_LIFE);
    }
}

#[track_caller]
pub fn link_of(status: &Status) -> Link {
    let link = status.state.link().cloned();
    link.unwrap_or_else(|| panic!("no link in {status:?}"))
}

/// Asserts the state and the code of its error, and gives that error.
#[track_caller]
pub fn assert_state(status: &Status, state: &str, code: Code) -> Error {
    let error = status.state.error();
    let found = (status.state.as_str(), error.map(Error::code));
    assert_eq!(found, (state, Some(code)), "{status:?}");
    error.unwrap().clone()
}

pub async fn echo(agent: &mcpkeep::Agent) -> Result<()> {
    let result = agent.call_tool(NAME, "echo", json!({"text": "hi"})).await?;
    assert_eq!(result.text(), "hi");
    Ok(())
}

pub fn parameter(url: &str, name: &str) -> Option<String> {
    let url = Url::parse(url).unwrap();
    let mut pairs = url.query_pairs();
    pairs.find(|(key, _)| key == name).map(|pair| pair.1.into())
}

/// The URL with one parameter changed, or left out.
pub fn with_parameter(url: &str, name: &str, value: Option<&str>) -> String {
    let mut url = Url::parse(url).unwrap();
    let mut pairs: Vec<_> = url.query_pairs().into_owned().collect();
    pairs.retain(|(key, _)| key != name);
    pairs.extend(value.map(|value| (name.to_owned(), value.to_owned())));
    url.query_pairs_mut().clear().extend_pairs(pairs);
    url.into()
}

/// The link of a `login` that must give one.
pub async fn login(agent: &mcpkeep::Agent) -> Link {
    let login = agent.login(NAME).await.unwrap();
    login.link.unwrap_or_else(|| link_of(&login.status))
}

/// The link in the error of a call that must fail with this code.
pub async fn link_from_call(agent: &mcpkeep::Agent, code: Code) -> String {
    let error = echo(agent).await.unwrap_err();
    assert_eq!(error.code(), code, "{error:?}");
    error.auth_url().expect("a link").to_owned()
}
