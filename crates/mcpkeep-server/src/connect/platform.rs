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
use serde::Deserialize;
use url::{Url, form_urlencoded};
use utoipa::ToSchema;

use super::{CONNECT_PATH, Connect, id_in, is_id, web_url};
use crate::http::problem::Problem;
use crate::page::{Cookie, Page, Ticket};

/// Time to log in at the platform, or to sign up there.
const NONCE_SECONDS: i64 = 3600;
/// It has to fit in a cookie.
const LONGEST_RETURN: usize = 2000;

/// Where a page link leads, and for which browser.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = PageLinkRequest)]
pub(crate) struct Onward {
    /// A sign-in to go on to: a status's `auth_url`, or the `sign_in` that the login URL was given.
    sign_in: Option<String>,
    /// Where the browser goes once that sign-in has ended, with `outcome` added. It must be under
    /// one of the operator's `--allow-return-to`.
    return_to: Option<String>,
    /// The `nonce` that the login URL was given. With `--login-url` it is required, and the link
    /// works only in the browser that brought it.
    nonce: Option<String>,
}

impl Onward {
    /// What the link's ticket is to hold.
    pub fn ticket(self, page: &Page, tenant: &str) -> Result<Ticket, Problem> {
        let invalid = |field: &str, why: &str, hint: &str| {
            Err(Problem::invalid(format!("`{field}` {why}"), hint).about(field))
        };
        let has_platform = page.connect.as_ref().is_some_and(|c| c.login_url.is_some());
        match (&self.nonce, has_platform) {
            (Some(_), false) => return invalid("nonce", "needs --login-url", "leave it out"),
            (nonce, true) if !nonce.as_deref().is_some_and(is_id) => {
                let hint = "send the browser to /connect, and pass on the `nonce` that it brings \
                    to the login URL";
                return invalid("nonce", "is missing, or is not one of ours", hint);
            }
            _ => {}
        }
        let next = match (&self.sign_in, &page.connect) {
            (None, _) if self.return_to.is_none() => None,
            (None, _) => {
                return invalid(
                    "return_to",
                    "needs a `sign_in`",
                    "name one, or leave it out",
                );
            }
            (Some(_), None) => {
                return invalid(
                    "sign_in",
                    "needs --public-url",
                    "open the `auth_url` itself",
                );
            }
            (Some(named), Some(connect)) => {
                let start = format!("{}{CONNECT_PATH}/", page.base_url);
                let id = named.strip_prefix(&start).unwrap_or(named);
                if !is_id(id) {
                    return invalid(
                        "sign_in",
                        "names no link of ours",
                        "give a status's `auth_url`",
                    );
                }
                let return_to = self.return_to.map(|url| connect.allowed_return(&url));
                let refused = |error| Problem::from(error).about("return_to");
                let return_to = return_to.transpose().map_err(refused)?;
                let query = form_urlencoded::Serializer::new(String::new())
                    .append_pair("returned", "1")
                    .extend_pairs(return_to.map(|url| ("return_to", url)))
                    .finish();
                Some(format!("{start}{id}?{query}"))
            }
        };
        Ok(Ticket {
            tenant: tenant.to_owned(),
            nonce: self.nonce,
            next,
        })
    }
}

impl Ticket {
    /// Whether this browser may use it. If so, gives any cookie that spends its nonce.
    pub async fn admit(&self, page: &Page, headers: &HeaderMap) -> Result<Option<String>> {
        let Some(nonce) = &self.nonce else {
            return Ok(None);
        };
        let cookie = nonce_cookie(page);
        // Of two tabs that left together, the first to return has spent the nonce.
        if id_in(&cookie, headers) == Some(nonce.as_str())
            || page.visitor(headers).await?.as_ref() == Some(&self.tenant)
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
            .filter(|url| url.as_str().len() <= LONGEST_RETURN)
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
