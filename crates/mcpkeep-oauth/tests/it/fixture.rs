//! A server, its issuer and our side, with the steps of a sign-in as methods.

use std::sync::Arc;

use http::{HeaderMap, Method};
use mcpkeep_core::hint::{Action, Part};
use mcpkeep_core::{Code, Error, OAuthSettings, Result};
use mcpkeep_oauth::{
    self as oauth, Answer, Authorization, Callback, Client, Context, Discovered, Target,
    TokenClient, TokenError, Tokens, Tried,
};
use mcpkeep_testkit::{
    IssuerBuilder, MemoryNetwork, Reply, SeededRandom, ServerBuilder, Site, TestClock, TestIssuer,
    TestServer, approve,
};
use mcpkeep_wire::http::{AddressPolicy, Challenge, HttpClient, HttpOptions, HttpRequest, Proxy};
use mcpkeep_wire::{Network, SystemNetwork};
use serde_json::Value;
use url::Url;

pub const REDIRECT: &str = "http://127.0.0.1:7777/oauth/callback";

pub struct Fixture {
    pub cx: Context,
    pub server: TestServer,
    pub issuer: TestIssuer,
    pub url: Url,
    pub headers: HeaderMap,
    pub address_policy: AddressPolicy,
    pub settings: OAuthSettings,
}

impl Fixture {
    pub async fn plain() -> Self {
        Self::new(|issuer| issuer).await
    }

    pub async fn new(issuer: impl FnOnce(IssuerBuilder) -> IssuerBuilder) -> Self {
        let issuer = issuer(TestIssuer::builder().clock(TestClock::new()))
            .start()
            .await;
        let server = TestServer::builder().protected_by(&issuer).start().await;
        Self::on(Arc::new(SystemNetwork), server)
    }

    /// A server of revision 2025-03-26: its own issuer, with no resource metadata.
    pub async fn legacy(issuer: IssuerBuilder) -> Self {
        let server = TestServer::builder()
            .hosting_issuer(issuer)
            .without_resource_metadata();
        Self::on(Arc::new(SystemNetwork), server.start().await)
    }

    /// With no socket, for tests that name other addresses or that pause time.
    pub fn in_memory(origin: &str) -> (Self, Arc<MemoryNetwork>) {
        let network = MemoryNetwork::new();
        let server = TestServer::builder()
            .hosting_issuer(TestIssuer::builder())
            .in_memory(origin);
        network.mount(&server);
        (Self::on(network.clone(), server), network)
    }

    fn on(network: Arc<dyn Network>, server: TestServer) -> Self {
        let options = HttpOptions {
            proxy: Proxy::None,
            ..HttpOptions::default()
        };
        Self {
            cx: Context {
                http: HttpClient::new(network, options).unwrap(),
                clock: TestClock::new(),
                random: SeededRandom::new(1),
            },
            url: server.url().parse().unwrap(),
            issuer: server.issuer(),
            server,
            headers: HeaderMap::new(),
            address_policy: AddressPolicy::any().allow_http(true),
            settings: OAuthSettings::default(),
        }
    }

    pub fn with_server(self, change: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        self.server.reconfigure(change);
        self
    }

    /// Replaces the settings.
    pub fn set(&mut self, settings: Value) {
        self.settings = serde_json::from_value(settings).unwrap();
    }

    pub fn target(&self) -> Target<'_> {
        Target {
            client_certificate: None,
            url: &self.url,
            headers: &self.headers,
            address_policy: &self.address_policy,
            settings: &self.settings,
        }
    }

    pub async fn challenge(&self) -> Option<Challenge> {
        let request = HttpRequest::new(Method::POST, self.url.clone(), AddressPolicy::any());
        self.cx.http.send(request).await.unwrap().challenge()
    }

    pub async fn search(&self) -> (Result<Discovered>, Vec<Tried>) {
        let (challenge, mut tried) = (self.challenge().await, Vec::new());
        (
            oauth::discover(&self.cx, &self.target(), challenge.as_ref(), &mut tried).await,
            tried,
        )
    }

    pub async fn discover(&self) -> Result<Discovered> {
        self.search().await.0
    }

    pub async fn begin(&self) -> Result<Attempt> {
        let found = self.discover().await?;
        let client = match oauth::known_client(&found, &self.settings)? {
            Some(client) => client,
            None => {
                oauth::register(
                    &self.cx,
                    &found,
                    &self.settings,
                    REDIRECT,
                    "mcpkeep".into(),
                    &[],
                )
                .await?
            }
        };
        let scopes =
            oauth::select_scopes(&found, &self.settings, self.challenge().await.as_ref(), &[]);
        let link = oauth::authorize(&self.cx, &found, &client, &self.settings, REDIRECT, &scopes)?;
        Ok(Attempt {
            cx: self.cx.clone(),
            found,
            client,
            link,
        })
    }

    pub async fn sign_in(&self) -> Result<(Attempt, Tokens)> {
        let attempt = self.begin().await?;
        let callback = Callback::parse(&approve(attempt.link.url.as_str()).await)?;
        assert_eq!(callback.state(), attempt.link.state.expose());
        let code = match callback.verify(&attempt.found.provider)? {
            Answer::Code(code) => code,
            Answer::Refused(error) => return Err(error),
        };
        let tokens = oauth::exchange(
            &self.cx,
            attempt.token_client(),
            &code,
            &attempt.link.verifier,
            REDIRECT,
            Arc::new(|| true),
        )
        .await?;
        Ok((attempt, tokens))
    }

    /// The outcome of a refresh that the issuer answers with `reply`.
    pub async fn refresh_answered_with(
        &self,
        attempt: &Attempt,
        reply: Reply,
    ) -> Result<Tokens, TokenError> {
        self.issuer.intercept_path("/token").once().reply(reply);
        oauth::refresh(
            &self.cx,
            attempt.token_client(),
            &"old/refresh token".into(),
            &[],
            Arc::new(|| true),
        )
        .await
    }
}

#[derive(Debug)]
pub struct Attempt {
    cx: Context,
    pub found: Discovered,
    pub client: Client,
    pub link: Authorization,
}

impl Attempt {
    pub fn token_client(&self) -> TokenClient<'_> {
        TokenClient {
            provider: &self.found.provider,
            client: &self.client,
            resource: self.found.resource.as_deref(),
        }
    }

    /// A parameter of the link.
    pub fn param(&self, name: &str) -> Option<String> {
        let mut values = self.link.url.query_pairs().filter(|(key, _)| key == name);
        let value = values.next().map(|(_, value)| value.into_owned());
        assert_eq!(values.next(), None, "a parameter is repeated");
        value
    }

    pub async fn refresh(&self, tokens: &Tokens) -> Result<Tokens, TokenError> {
        oauth::refresh(
            &self.cx,
            self.token_client(),
            tokens.refresh.as_ref().unwrap(),
            &[],
            Arc::new(|| true),
        )
        .await
    }
}

/// Checks the code, and that the message or hint has each of the `words`. Where a word is a field
/// or an offer to give a token, the hint must also carry it as data.
#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(
    outcome: Result<T, impl Into<Error>>,
    code: Code,
    words: &[&str],
) {
    let error = outcome.map_err(Into::into).unwrap_err();
    let said = format!("{error}\n{}", error.hint().unwrap_or_default());
    assert_eq!(error.code(), code, "{said}");
    for word in words {
        assert!(said.contains(word), "no {word:?} in: {said}");
        if word.starts_with("`oauth.") {
            let field = Part::Field(word.trim_matches('`').to_owned().into());
            assert!(error.next_step().unwrap().has(field), "{said}");
        } else if *word == "or give a token" {
            assert!(error.next_step().unwrap().has(Action::GiveToken), "{said}");
        }
    }
}

pub fn metadata_paths(site: &Site) -> Vec<String> {
    site.requests_where(mcpkeep_testkit::Request::is_metadata)
        .into_iter()
        .map(|request| request.path)
        .collect()
}
