//! The cookies of one server, such as those by which a load balancer keeps a client on one node.

use std::sync::Arc;

use cookie_store::Cookie;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use mcpkeep_core::Secret;
use parking_lot::Mutex;
use url::Url;

const MAX_COOKIES: usize = 50;
/// Common servers refuse a header of 8 KiB.
const MAX_JAR_BYTES: usize = 7 * 1024;
/// The size that RFC 6265 has a client support, attributes included.
const MAX_COOKIE_BYTES: usize = 4096;

/// Cookies in memory, for requests to one origin. Clones share them.
///
/// When it is full, the cookie that was set longest ago makes room.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("CookieJar {{ .. }}")]
pub struct CookieJar(Arc<Mutex<Vec<Cookie<'static>>>>);

impl CookieJar {
    /// Takes the cookies of a response to a request for `url`.
    pub(super) fn store(&self, headers: &HeaderMap, url: &Url) {
        let lines = headers.get_all(SET_COOKIE).iter();
        let cookies = lines
            .filter(|line| line.len() <= MAX_COOKIE_BYTES)
            .filter_map(|line| Cookie::parse(str::from_utf8(line.as_bytes()).ok()?, url).ok());
        for cookie in cookies {
            let mut jar = self.0.lock();
            jar.retain(|old| old.name() != cookie.name() || *old.path != *cookie.path);
            jar.push(cookie.into_owned());
            jar.retain(|cookie| !cookie.is_expired());
            while jar.len() > MAX_COOKIES || jar.iter().map(size).sum::<usize>() > MAX_JAR_BYTES {
                jar.remove(0);
            }
        }
    }

    /// A request's `Cookie` header, with the cookies for `url`. One that it already has keeps its value.
    pub(super) fn header(&self, headers: &HeaderMap, url: &Url) -> Option<HeaderValue> {
        let jar = self.0.lock();
        if jar.is_empty() {
            return None;
        }
        let given = headers.get(COOKIE).map(HeaderValue::as_bytes);
        let given = String::from_utf8_lossy(given.unwrap_or_default());
        let given = given.split(';').map(str::trim);
        let mut pairs: Vec<_> = given
            .filter(|it| !it.is_empty())
            .map(String::from)
            .collect();
        let is_given = |name| pairs.iter().any(|it| it.split('=').next() == Some(name));
        let mut matching: Vec<_> = (jar.iter())
            .filter(|cookie| {
                cookie.matches(url) && !cookie.is_expired() && !is_given(cookie.name())
            })
            .collect();
        matching.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.len()));
        pairs.extend(
            matching
                .iter()
                .map(|it| format!("{}={}", it.name(), it.value())),
        );
        let mut value = HeaderValue::from_bytes(pairs.join("; ").as_bytes()).ok()?;
        value.set_sensitive(true);
        (!value.is_empty()).then_some(value)
    }

    /// The values, any of which may be a credential that the server echoes.
    pub(crate) fn values(&self) -> Vec<Secret> {
        let jar = self.0.lock();
        jar.iter().map(|cookie| cookie.value().into()).collect()
    }
}

fn size(cookie: &Cookie<'_>) -> usize {
    cookie.name().len() + cookie.value().len() + "=; ".len()
}
