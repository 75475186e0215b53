//! The authorization endpoint and the user's decision.

use url::{Url, form_urlencoded};

use super::ledger::{Authorization, Code, Ledger, Refusal, ensure, split_scopes};
use super::pages;
use crate::site::{Reply, Request};

impl Ledger {
    /// As RFC 6749 demands, a doubtful client or redirect URI gets a page and no redirect.
    pub(super) fn authorize(&mut self, request: &Request) -> Reply {
        let Some(client) = request.query("client_id").and_then(|id| self.client(&id)) else {
            return pages::problem("This application is not registered here.");
        };
        let allowed = &client.redirect_uris;
        let redirect_uri = request.query("redirect_uri").unwrap_or_default();
        if !self.may_redirect_to(&redirect_uri)
            || !(allowed.is_empty() || allowed.contains(&redirect_uri))
        {
            return pages::problem("The redirect URI is not the one that was registered.");
        }
        let authorization = Authorization {
            client,
            redirect_uri,
            state: request.query("state"),
            challenge: request.query("code_challenge").unwrap_or_default(),
            scopes: split_scopes(request.query("scope")),
            resource: request.query("resource"),
            consent_prompted: split_scopes(request.query("prompt")).contains(&"consent".into()),
        };
        if let Err(Refusal(error, why)) = self.check(request, &authorization) {
            return self.send_back(
                &authorization,
                &[("error", error), ("error_description", why)],
            );
        }
        let ticket = self.new_id("consent");
        let page = pages::consent(&authorization, &ticket);
        self.awaiting_consent.insert(ticket, authorization);
        page
    }

    fn check(&self, request: &Request, authorization: &Authorization) -> Result<(), Refusal> {
        let has = |name: &str, value: &str| request.query(name).as_deref() == Some(value);
        let mut names: Vec<_> = form_urlencoded::parse(request.raw_query.as_bytes())
            .map(|(name, _)| name)
            .collect();
        names.sort();
        let distinct = names.windows(2).all(|pair| pair[0] != pair[1]);
        ensure(distinct, "invalid_request", "a parameter is repeated")?;
        let wants_code = has("response_type", "code");
        ensure(wants_code, "unsupported_response_type", "ask for a code")?;
        let pkce = has("code_challenge_method", "S256") && authorization.challenge.len() == 43;
        ensure(pkce, "invalid_request", "PKCE with S256 is required")?;
        let complete = (self.config.required.iter()).all(|(name, value)| has(name, value));
        ensure(complete, "invalid_request", "a parameter is missing")?;
        self.check_target(&authorization.scopes, authorization.resource.as_deref())
    }

    pub(super) fn check_target(
        &self,
        scopes: &[String],
        resource: Option<&str>,
    ) -> Result<(), Refusal> {
        let allowed = self.config.scopes.as_ref();
        let allowed = allowed.is_none_or(|allowed| scopes.iter().all(|s| allowed.contains(s)));
        ensure(allowed, "invalid_scope", "scope not allowed")?;
        let acceptable = resource.is_none_or(|resource| {
            let url = Url::parse(resource);
            !self.config.rejects_resource && url.is_ok_and(|url| url.fragment().is_none())
        });
        ensure(acceptable, "invalid_target", "resource not allowed")
    }

    pub(super) fn decide(&mut self, request: &Request) -> Reply {
        let ticket = request.form("ticket").unwrap_or_default();
        let Some(authorization) = self.awaiting_consent.remove(&ticket) else {
            return pages::problem("This request has already been answered.");
        };
        if request.form("decision").as_deref() != Some("allow") {
            return self.send_back(&authorization, &[("error", "access_denied")]);
        }
        let code = self.new_secret("code");
        let reply = self.send_back(&authorization, &[("code", &code)]);
        let issued = Code {
            authorization,
            spent: false,
            grant: None,
        };
        self.codes.insert(code, issued);
        self.counters.approvals += 1;
        reply
    }

    fn send_back(&self, authorization: &Authorization, outcome: &[(&str, &str)]) -> Reply {
        let metadata = self.metadata();
        let iss = metadata["issuer"].as_str().filter(|_| self.config.iss);
        let mut url = Url::parse(&authorization.redirect_uri).expect("a checked redirect URI");
        url.query_pairs_mut()
            .extend_pairs(outcome)
            .extend_pairs(authorization.state.iter().map(|state| ("state", state)))
            .extend_pairs(iss.map(|iss| ("iss", iss)));
        Reply::redirect(303, url)
    }
}
