//! Sign-in links that cannot be used for phishing, for a service with a public URL.
//!
//! A tenant who sent the provider's authorization URL to a stranger would receive that person's
//! tokens. So people get a link to us instead. [`start`] redirects to the provider only in a
//! browser that is logged in as the tenant, and the callback accepts no other browser. [`platform`]
//! logs a browser in, and [`Connect`] holds the operator's settings. All state is in cookies and
//! the store, so any replica can serve any step.

pub(crate) mod client_metadata;
#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod host_request;
mod link_request;
pub(crate) mod platform;
mod public_url;
pub(crate) mod return_to;
mod start;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::http::StatusCode;
use axum::routing::get;
use mcpkeep::hint::Part;
use mcpkeep::{Code, DEFAULT_NAME, Error, Result, hint};
use url::Url;

pub(crate) use self::link_request::PageLinkRequest;
pub use self::public_url::PublicUrl;
use crate::options::HttpOptions;
use crate::web::{Cookie, Page};

const CONNECT_PATH: &str = "/connect";
/// The longest that an attempt can live.
const ATTEMPT_SECONDS: i64 = 24 * 3600;
/// A `return_to` has to fit in a cookie.
const MAX_RETURN_TO_BYTES: usize = 2000;

/// The operator's settings for sign-ins in a browser.
#[derive(Debug, Clone)]
pub(crate) struct Connect {
    login_url: Option<Url>,
    allowed_returns: Vec<Url>,
    tenants_trust_each_other: bool,
}

impl Connect {
    /// `None` without a public URL, where links are the provider's own.
    pub fn of(options: &HttpOptions) -> Result<Option<Self>> {
        let login_url = (options.login_url.as_deref()).map(|url| option_url("login_url", url));
        let returns =
            (options.allowed_returns.iter()).map(|url| option_url("allowed_returns", url));
        let connect = Self {
            login_url: login_url.transpose()?,
            allowed_returns: returns.collect::<Result<_>>()?,
            tenants_trust_each_other: options.tenants_trust_each_other,
        };
        match options.public_url {
            Some(_) => Ok(Some(connect)),
            None if !connect.has_login_url() && connect.allowed_returns.is_empty() => Ok(None),
            None => {
                let message = "a login URL or an allowed return URL needs a public URL";
                let hint = hint!["set ", Part::setting("public_url"), " too"];
                Err(Error::new(Code::InvalidInput, message).with_hint(hint))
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

    /// The URL, if it has the origin of an allowed one, and that one's path or a path below.
    fn allowed_return(&self, text: &str) -> Result<Url> {
        let is_under = |url: &Url, allowed: &Url| {
            let prefix = allowed.path().trim_end_matches('/');
            let rest = url.path().strip_prefix(prefix);
            url.origin() == allowed.origin()
                && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let is_allowed = |url: &Url| self.allowed_returns.iter().any(|it| is_under(url, it));
        let url = web_url(text)
            .filter(|url| url.as_str().len() <= MAX_RETURN_TO_BYTES && is_allowed(url));
        url.ok_or_else(|| {
            let message = "the operator has not allowed that `return_to`";
            Error::new(Code::NotAllowed, message)
                .with_hint("give an allowed URL, of up to 2000 bytes")
        })
    }
}

fn option_url(option: &'static str, text: &str) -> Result<Url> {
    web_url(text).ok_or_else(|| {
        let message = "a login or return URL must be http or https, with no credentials";
        let example = " like https://app.example.com/mcp";
        Error::new(Code::InvalidInput, message).with_hint(hint![
            "write ",
            Part::setting(option),
            example
        ])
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

/// Holds a browser's random id. Unlike the login cookie, it survives a new login.
fn browser_cookie(page: &Page) -> Cookie {
    page.cookie.beside("browser")
}

/// What an attempt is bound to: one browser, while it is logged in as one tenant.
fn binding(tenant: &str, browser: &str) -> String {
    format!("{browser} {tenant}")
}

/// The [`binding`] of the browser that sent these headers, if it is logged in.
pub(crate) async fn binding_in(page: &Page, headers: &HeaderMap) -> Result<Option<String>> {
    let (login, cookie) = (page.login_by_cookie(headers).await?, browser_cookie(page));
    let both = login.zip(id_in(&cookie, headers));
    Ok(both.map(|(login, browser)| binding(&login.tenant, browser)))
}

/// The random id in this cookie, if the browser sent one.
fn id_in<'a>(cookie: &'a Cookie, headers: &'a HeaderMap) -> Option<&'a str> {
    cookie.values(headers).find(|value| is_id(value))
}

/// Whether it could have come from [`mcpkeep::Manager::random_id`].
fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
