//! Following a redirect, which never leaves the origin.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::{Method, StatusCode};
use mcpkeep_core::{Code, Error, Result, text};
use url::{Position, Url};

use super::{CookieJar, HttpRequest, HttpResponse};

const MAX_REDIRECTS: usize = 5;

/// Points `request` at where `response` says, and tells whether it is to be sent again.
pub(super) fn follow(
    request: &mut Cow<'_, HttpRequest>,
    response: &HttpResponse,
    followed: usize,
) -> Result<bool> {
    if !request.follow_redirects || !matches!(response.status.as_u16(), 301..=303 | 307 | 308) {
        return Ok(false);
    }
    let refuse = |why: &str| {
        let message = format!("{} redirects {why}", text::display_url(&request.url));
        Error::new(Code::RedirectRefused, message)
    };
    let location = response.headers.get(LOCATION);
    let next = location.and_then(|to| request.url.join(str::from_utf8(to.as_bytes()).ok()?).ok());
    // Some servers put a challenge on every response, even one that only corrects a final slash.
    let is_same_page = |next: &Url| page(next) == page(&request.url);
    if response.demands_token() && !next.as_ref().is_some_and(is_same_page) {
        return Ok(false);
    }
    let next = next.ok_or_else(|| refuse("without saying where to"))?;
    // A `blob:` URL has the origin of the URL inside it.
    if next.origin() != request.url.origin() || next.scheme() != request.url.scheme() {
        let error = refuse(&format!("to another origin, {}", text::display_url(&next)));
        return Err(error.with_hint("if you trust that URL, use it in place of this one"));
    }
    if followed >= MAX_REDIRECTS {
        return Err(refuse(&format!("more than {MAX_REDIRECTS} times")));
    }
    let request = request.to_mut();
    if request.cookies.is_none() {
        let jar = request.cookies.insert(CookieJar::default());
        jar.store(&response.headers, &request.url);
    }
    // This status says that the request has run, so it must not be sent again.
    if response.status == StatusCode::SEE_OTHER {
        request.method = Method::GET;
        request.body = Bytes::new();
        request.headers.remove(CONTENT_TYPE);
        request.headers.remove(CONTENT_LENGTH);
    }
    request.url = next;
    Ok(true)
}

fn page(url: &Url) -> &str {
    url[..Position::AfterPath].trim_end_matches('/')
}
