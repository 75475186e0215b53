//! A scriptable OAuth authorization server. An [`IssuerBuilder`] starts a [`TestIssuer`].

mod authorize;
mod builder;
mod clients;
mod ledger;
mod pages;
mod routes;
mod tokens;

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use builder::Config;
pub use builder::{ExpiresIn, IssuerBuilder, MetadataAt, RefreshTokens};
pub use clients::Client;
pub(crate) use ledger::Ledger;
pub use ledger::{Counters, Grant, SECRET_MARKER};
pub(crate) use routes::overlay;

use crate::site::{Place, Site};

/// An OAuth authorization server that a test scripts and observes. Its refresh tokens rotate, and
/// a grant dies when a spent one is presented again. Clones are handles to the same issuer.
///
/// Recording, intercepts, `stop` and `start` come from [`Site`].
#[derive(Clone)]
pub struct TestIssuer {
    pub(crate) site: Site,
    pub(crate) ledger: Arc<Mutex<Ledger>>,
}

impl Deref for TestIssuer {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl TestIssuer {
    /// Begins with the defaults that [`IssuerBuilder`] lists.
    pub fn builder() -> IssuerBuilder {
        IssuerBuilder::default()
    }

    fn new(place: Place, config: Config) -> Self {
        let ledger = Arc::new(Mutex::new(Ledger::new(place.origin.clone(), config)));
        let site = Site::new(place, ledger.clone());
        Self { site, ledger }
    }

    /// The issuer identifier. The endpoints are `/authorize`, `/token`, `/register` and `/revoke`
    /// under it.
    pub fn url(&self) -> String {
        self.ledger.lock().url()
    }

    /// Where its metadata is. Panics if it has none.
    pub fn metadata_url(&self) -> String {
        let path = self.ledger.lock().metadata_path();
        format!(
            "{}{}",
            self.origin(),
            path.expect("an issuer with metadata")
        )
    }

    /// Its metadata as it stands.
    pub fn metadata(&self) -> Value {
        self.ledger.lock().metadata()
    }

    /// [`IssuerBuilder::metadata`], from now on.
    pub fn set_metadata(&self, field: &str, value: Value) {
        self.reconfigure(|issuer| issuer.metadata(field, value));
    }

    /// Changes any of the builder's settings from now on.
    pub fn reconfigure(&self, change: impl FnOnce(IssuerBuilder) -> IssuerBuilder) {
        let config = self.ledger.lock().config.clone();
        let changed = change(IssuerBuilder { config });
        self.ledger.lock().config = changed.config;
    }

    /// What it has done so far.
    pub fn counters(&self) -> Counters {
        self.ledger.lock().counters
    }

    /// Every grant, dead ones too, oldest first.
    pub fn grants(&self) -> Vec<Grant> {
        self.ledger.lock().grants.clone()
    }

    /// The dynamically registered clients that it still knows.
    pub fn clients(&self) -> Vec<Client> {
        self.ledger.lock().registered.clone()
    }

    /// Every code, token and client secret that it has issued.
    pub fn secrets(&self) -> Vec<String> {
        self.ledger.lock().secrets.clone()
    }

    /// Every JWT that a client has presented.
    pub fn assertions(&self) -> Vec<String> {
        self.ledger.lock().assertions.clone()
    }

    /// Whether an access token is good now.
    pub fn accepts(&self, access_token: &str) -> bool {
        self.ledger.lock().inspect(access_token).is_some()
    }

    /// Makes a grant with no sign-in, good at any server. To be refreshed, its client must be
    /// one that the issuer knows.
    pub fn grant(&self, client_id: &str, scopes: &[&str]) -> Grant {
        let scopes: Vec<_> = scopes.iter().map(|&scope| scope.to_owned()).collect();
        let mut ledger = self.ledger.lock();
        let grant = ledger.new_grant(client_id, scopes.clone(), None);
        ledger.issue(grant, scopes, true);
        ledger.grants[grant].clone()
    }

    /// Makes every access token so far invalid, ahead of its stated expiry. Refreshing works.
    pub fn expire_access_tokens(&self) {
        self.ledger.lock().access_tokens.clear();
    }

    /// Ends every grant so far: its access tokens fail, and a refresh gets `invalid_grant`.
    pub fn revoke_grants(&self) {
        for grant in &mut self.ledger.lock().grants {
            grant.alive = false;
        }
    }

    /// Forgets every dynamically registered client. Its links then show an error page, and its
    /// token requests get `invalid_client`; its access tokens live on.
    pub fn forget_clients(&self) {
        self.ledger.lock().registered.clear();
    }
}
