//! Sign-in links that cannot be used for phishing, for a service with a public URL.
//!
//! A tenant who sent the provider's own URL to a stranger would receive that person's tokens. So
//! the link is ours: [`start`] goes on to the provider only in a browser that is logged in as the
//! tenant, and [`finish`] takes the callback from no other. [`platform`] gets a browser logged in.
//! All that the steps share is in cookies and the store, so any replica serves any of them.

pub(crate) mod client_metadata;
mod finish;
mod link_request;
mod platform;
mod public_url;
mod start;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::http::StatusCode;
use axum::routing::get;
use mcpkeep::{Code, DEFAULT_NAME, Error, Result};
use url::Url;

pub(crate) use self::finish::finish;
pub(crate) use self::link_request::PageLinkRequest;
pub use self::public_url::PublicUrl;
use crate::HttpOptions;
use crate::page::{Cookie, Page};

const CONNECT_PATH: &str = "/connect";
/// The longest that an attempt can live.
const ATTEMPT_SECONDS: i64 = 24 * 3600;

/// What the operator has set.
#[derive(Debug, Clone)]
pub(crate) struct Connect {
    login_url: Option<Url>,
    allowed_returns: Vec<Url>,
    tenants_trust_each_other: bool,
}

impl Connect {
    /// `None` without a public URL, where links are the provider's own.
    pub fn of(options: &HttpOptions) -> Result<Option<Self>> {
        let login_url = options.login_url.as_deref();
        let returns = options.allowed_returns.iter();
        let connect = Self {
            login_url: login_url
                .map(|url| operators("--login-url", url))
                .transpose()?,
            allowed_returns: returns
                .map(|url| operators("--allow-return-to", url))
                .collect::<Result<_>>()?,
            tenants_trust_each_other: options.tenants_trust_each_other,
        };
        match options.public_url {
            Some(_) => Ok(Some(connect)),
            None if login_url.is_none() && connect.allowed_returns.is_empty() => Ok(None),
            None => {
                let message = "--login-url and --allow-return-to need a public URL";
                Err(Error::new(Code::InvalidInput, message).with_hint("give --public-url too"))
            }
        }
    }

    pub fn has_login_url(&self) -> bool {
        self.login_url.is_some()
    }

    /// A link with no nonce logs in whoever opens it. Its tenant could pass it to a stranger, whose
    /// sign-ins would then be that tenant's. The tenant `default` is the operator's own.
    pub fn allows_link_without_nonce(&self, tenant: &str) -> bool {
        !self.has_login_url() && (tenant == DEFAULT_NAME || self.tenants_trust_each_other)
    }
}

fn operators(option: &str, text: &str) -> Result<Url> {
    web_url(text).ok_or_else(|| {
        let message = format!("{option} must be an http or https URL, with no credentials");
        Error::new(Code::InvalidInput, message)
            .with_hint("write it like https://app.example.com/mcp")
    })
}

fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    })
}

pub(crate) fn routes() -> Router<Arc<Page>> {
    // A link checker's HEAD begins nothing, even with a login.
    let start = get(start::start).head(StatusCode::OK);
    Router::new()
        .route(CONNECT_PATH, get(platform::log_in))
        .route(&format!("{CONNECT_PATH}/{{id}}"), start)
}

/// Tells browsers apart. Unlike the login's own cookie, it stays the same across a new login.
fn browser_cookie(page: &Page) -> Cookie {
    page.cookie.beside("browser")
}

/// What an attempt is bound to: one browser, while it is logged in as one tenant.
fn binding(tenant: &str, browser: &str) -> String {
    format!("{browser} {tenant}")
}

/// The value that this browser has for a cookie of random ids.
fn id_in<'a>(cookie: &'a Cookie, headers: &'a HeaderMap) -> Option<&'a str> {
    cookie.values(headers).find(|value| is_id(value))
}

/// Whether it could have come from [`mcpkeep::Manager::random_id`].
fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
