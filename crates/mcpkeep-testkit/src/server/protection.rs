//! The server as an OAuth protected resource.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::state::State;
use super::{ServerBuilder, TestServer};
use crate::issuer::{IssuerBuilder, Ledger, TestIssuer, overlay};
use crate::site::{Reply, Request, Site};

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

#[derive(Clone, Default)]
pub(super) struct Protection {
    issuer: Option<Issuer>,
    bearer: Option<String>,
    only_calls: bool,
    challenge_scope: Option<String>,
    tool_scopes: HashMap<String, String>,
    metadata: Map<String, Value>,
    metadata_path: Option<String>,
    without_metadata: bool,
    bare_challenge: bool,
}

#[derive(Clone)]
enum Issuer {
    Apart(TestIssuer),
    /// Becomes `Hosted` once the server's origin is known.
    Planned(Box<IssuerBuilder>),
    Hosted(Arc<Mutex<Ledger>>),
}

impl Protection {
    pub fn settle_at(&mut self, origin: &str) {
        if let Some(Issuer::Planned(builder)) = &self.issuer {
            let ledger = Ledger::new(origin.to_owned(), builder.config.clone());
            self.issuer = Some(Issuer::Hosted(Arc::new(Mutex::new(ledger))));
        }
    }

    fn ledger(&self) -> Option<&Arc<Mutex<Ledger>>> {
        match self.issuer.as_ref()? {
            Issuer::Apart(issuer) => Some(&issuer.ledger),
            Issuer::Hosted(ledger) => Some(ledger),
            Issuer::Planned(_) => None,
        }
    }
}

impl ServerBuilder {
    fn protect(self, change: impl FnOnce(&mut Protection)) -> Self {
        self.set(|config| change(&mut config.protection))
    }

    /// Demands a token from this issuer, made for this server or for none in particular.
    pub fn protected_by(self, issuer: &TestIssuer) -> Self {
        self.protect(|it| it.issuer = Some(Issuer::Apart(issuer.clone())))
    }

    /// Is its own issuer, at its own origin; see [`TestServer::issuer`].
    pub fn hosting_issuer(self, issuer: IssuerBuilder) -> Self {
        self.protect(|it| it.issuer = Some(Issuer::Planned(Box::new(issuer))))
    }

    /// Takes this fixed token, which has every scope, and demands it if there is no issuer.
    pub fn bearer_token(self, token: &str) -> Self {
        self.protect(|it| it.bearer = Some(token.to_owned()))
    }

    /// Lets anyone connect and list, and challenges only `tools/call`.
    pub fn challenge_only_calls(self) -> Self {
        self.protect(|it| it.only_calls = true)
    }

    /// Names this `scope` in its 401 challenge.
    pub fn challenge_scope(self, scope: &str) -> Self {
        self.protect(|it| it.challenge_scope = Some(scope.to_owned()))
    }

    /// Leaves `resource_metadata` out of its challenges.
    pub fn bare_challenge(self) -> Self {
        self.protect(|it| it.bare_challenge = true)
    }

    /// Answers a call of `tool` with 403 `insufficient_scope` unless the token has all of the
    /// space-separated `scope`.
    pub fn tool_scope(self, tool: &str, scope: &str) -> Self {
        self.protect(|it| drop(it.tool_scopes.insert(tool.to_owned(), scope.to_owned())))
    }

    /// Sets a field of the resource metadata; `null` removes it. Tokens must be for `resource`.
    pub fn resource_metadata(self, field: &str, value: Value) -> Self {
        self.protect(|it| drop(it.metadata.insert(field.to_owned(), value)))
    }

    /// Serves the resource metadata here, and not at the well-known path for its endpoint.
    pub fn resource_metadata_path(self, path: &str) -> Self {
        self.protect(|it| it.metadata_path = Some(path.to_owned()))
    }

    /// Has no resource metadata, as in revision 2025-03-26.
    pub fn without_resource_metadata(self) -> Self {
        self.protect(|it| it.without_metadata = true)
    }

    /// Demands nothing, undoing every setting of its protection.
    pub fn unprotected(self) -> Self {
        self.protect(|it| *it = Protection::default())
    }
}

impl TestServer {
    /// The issuer that protects it. Panics if there is none.
    pub fn issuer(&self) -> TestIssuer {
        match self.state.protection().issuer {
            Some(Issuer::Apart(issuer)) => issuer,
            Some(Issuer::Hosted(ledger)) => TestIssuer {
                site: Site::clone(self),
                ledger,
            },
            _ => panic!("this server has no issuer"),
        }
    }

    /// Takes only this issuer's tokens from now on, and names it in the resource metadata.
    pub fn move_to_issuer(&self, issuer: &TestIssuer) {
        self.reconfigure(|server| server.protected_by(issuer));
    }

    /// [`ServerBuilder::resource_metadata`], from now on.
    pub fn set_resource_metadata(&self, field: &str, value: Value) {
        self.reconfigure(|server| server.resource_metadata(field, value));
    }
}

impl State {
    fn protection(&self) -> Protection {
        self.config.lock().protection.clone()
    }

    fn metadata_path(&self, protection: &Protection) -> Option<String> {
        let endpoint = self.config.lock().path.trim_end_matches('/').to_owned();
        let path = protection.metadata_path.clone();
        let served = protection.issuer.is_some() && !protection.without_metadata;
        served.then(|| path.unwrap_or(format!("{WELL_KNOWN}{endpoint}")))
    }

    fn metadata(&self, protection: &Protection) -> Value {
        let issuer = protection.ledger().map(|ledger| ledger.lock().url());
        let metadata = json!({
            "resource": self.url(),
            "authorization_servers": [issuer],
            "bearer_methods_supported": ["header"],
        });
        overlay(metadata, &protection.metadata)
    }

    /// Everything that is not the MCP endpoint.
    pub fn beside_endpoint(&self, request: &Request) -> Reply {
        let protection = self.protection();
        if self.metadata_path(&protection).as_ref() == Some(&request.path) {
            return Reply::json(200, self.metadata(&protection));
        }
        match &protection.issuer {
            Some(Issuer::Hosted(ledger)) => ledger.lock().route(request),
            _ => Reply::text(404, "Not found"),
        }
    }

    pub fn admit(&self, request: &Request) -> Result<(), Reply> {
        let protection = self.protection();
        let open = protection.issuer.is_none() && protection.bearer.is_none();
        let has_fixed =
            protection.bearer.is_some() && protection.bearer.as_deref() == request.bearer();
        if open || has_fixed || protection.only_calls && !request.is_call() {
            return Ok(());
        }
        let challenge = |status, error: Option<&str>, scope: Option<&String>| {
            let path = self.metadata_path(&protection);
            let path = path.filter(|_| !protection.bare_challenge);
            let parameters = [
                Some(r#"realm="mcp""#.to_owned()),
                error.map(|error| format!(r#"error="{error}""#)),
                scope.map(|scope| format!(r#"scope="{scope}""#)),
                path.map(|path| format!(r#"resource_metadata="{}{path}""#, self.origin)),
            ];
            let parameters: Vec<_> = parameters.into_iter().flatten().collect();
            Reply::oauth_error(status, error.unwrap_or("unauthorized")).header(
                "www-authenticate",
                format!("Bearer {}", parameters.join(", ")),
            )
        };
        let Some(scopes) = self.token_scopes(&protection, request) else {
            let error = request.bearer().map(|_| "invalid_token");
            return Err(challenge(401, error, protection.challenge_scope.as_ref()));
        };
        let tool = request.params()["name"]
            .as_str()
            .filter(|_| request.is_call());
        match tool.and_then(|tool| protection.tool_scopes.get(tool)) {
            Some(needed) if !needed.split(' ').all(|one| scopes.iter().any(|s| s == one)) => {
                Err(challenge(403, Some("insufficient_scope"), Some(needed)))
            }
            _ => Ok(()),
        }
    }

    fn token_scopes(&self, protection: &Protection, request: &Request) -> Option<Vec<String>> {
        let metadata = self.metadata(protection);
        let ledger = protection.ledger()?.lock();
        let (scopes, audience) = ledger.inspect(request.bearer()?)?;
        let for_us = audience.is_none_or(|audience| metadata["resource"] == audience);
        for_us.then(|| scopes.to_vec())
    }
}
