//! The trip to the operator's platform, which knows who a browser is, and back through a page link.
//!
//! A page link logs in whoever opens it, and a tenant could pass its own on to a stranger. So the
//! browser leaves with a nonce in a cookie, and the link that it returns by works only beside that.

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect, Response};
use mcpkeep::{Code, Error, Result};
use url::Url;

use super::{Connect, id_in, web_url};
use crate::page::{Cookie, Login, Page, Ticket};

/// Time to log in at the platform, or to sign up there.
const NONCE_SECONDS: i64 = 3600;
/// It has to fit in a cookie.
const MAX_RETURN: usize = 2000;

impl Ticket {
    /// Whether this browser may use it. If so, gives any cookie that spends its nonce.
    pub fn admit(
        &self,
        page: &Page,
        headers: &HeaderMap,
        login: Option<&Login>,
    ) -> Result<Option<String>> {
        let Some(nonce) = &self.nonce else {
            return Ok(None);
        };
        let cookie = nonce_cookie(page);
        // Of two tabs that left together, the first to return has spent the nonce.
        if id_in(&cookie, headers) == Some(nonce.as_str())
            || login.is_some_and(|login| login.tenant == self.tenant && login.access.is_some())
        {
            return Ok(Some(cookie.set("", 0)));
        }
        let error = Error::new(Code::NotAllowed, "this link was made for another browser");
        Err(error.with_hint("start again from the application, in this browser"))
    }
}

/// `/connect`: a way to the page for a browser with no login.
pub(super) async fn log_in(State(page): State<Arc<Page>>, headers: HeaderMap) -> Response {
    let leaving = page
        .connect
        .as_ref()
        .and_then(|c| c.leave(&page, &headers, None, None));
    leaving.unwrap_or_else(|| Redirect::to(&format!("{}/", page.base_url)).into_response())
}

impl Connect {
    /// The redirect to the platform, if there is one.
    pub(super) fn leave(
        &self,
        page: &Page,
        headers: &HeaderMap,
        sign_in: Option<&str>,
        return_to: Option<&Url>,
    ) -> Option<Response> {
        let (mut url, cookie) = (self.login_url.clone()?, nonce_cookie(page));
        let nonce = id_in(&cookie, headers).map_or_else(|| page.manager.random_id(), str::to_owned);
        url.query_pairs_mut()
            .append_pair("nonce", &nonce)
            .extend_pairs(sign_in.map(|id| ("sign_in", id)))
            .extend_pairs(return_to.map(|url| ("return_to", url)));
        let cookie = [(SET_COOKIE, cookie.set(&nonce, NONCE_SECONDS))];
        Some((cookie, Redirect::to(url.as_str())).into_response())
    }

    /// The URL, if it has the origin of an allowed one, and that one's path or a path below.
    pub(super) fn allowed_return(&self, text: &str) -> Result<Url> {
        let is_under = |url: &Url, allowed: &Url| {
            let rest = url
                .path()
                .strip_prefix(allowed.path().trim_end_matches('/'));
            url.origin() == allowed.origin()
                && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        web_url(text)
            .filter(|url| url.as_str().len() <= MAX_RETURN)
            .filter(|url| {
                self.allowed_returns
                    .iter()
                    .any(|allowed| is_under(url, allowed))
            })
            .ok_or_else(|| {
                Error::new(
                    Code::NotAllowed,
                    "the operator has not allowed that `return_to`",
                )
                .with_hint("give a URL of up to 2000 bytes under one of --allow-return-to")
            })
    }
}

fn nonce_cookie(page: &Page) -> Cookie {
    page.cookie.beside("nonce")
}
