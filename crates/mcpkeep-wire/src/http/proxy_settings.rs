//! Which proxy a URL goes through.
//!
//! A setting that cannot be used is an error for every URL that it covers. Connecting directly
//! would send traffic where the operator said that it must not go.

use std::{env, fmt};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderValue;
use mcpkeep_core::hint::Part;
use mcpkeep_core::{Code, Error, Result, text};
use percent_encoding::percent_decode_str;
use url::Url;

use super::no_proxy::NoProxy;
use super::proxy::ProxyServer;

/// The HTTP proxy for requests to other machines.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Proxy {
    /// As `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` say, in either case.
    #[default]
    FromEnvironment,
    /// Connect directly.
    None,
    /// This `http` or `https` proxy, with any credentials in the URL.
    Url(Url),
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FromEnvironment => f.write_str("FromEnvironment"),
            Self::None => f.write_str("None"),
            Self::Url(url) => write!(f, "Url({})", text::display_url(url)),
        }
    }
}

#[derive(Default)]
pub(super) struct Proxies {
    http: Option<Result<ProxyServer>>,
    https: Option<Result<ProxyServer>>,
    exempt: NoProxy,
}

impl Proxies {
    pub fn new(proxy: &Proxy) -> Result<Self> {
        Ok(match proxy {
            Proxy::FromEnvironment => Self::from_environment(),
            Proxy::None => Self::default(),
            Proxy::Url(url) => {
                let hop = parse("the proxy's URL", url.as_str())
                    .map_err(|error| error.with_code(Code::InvalidInput))?;
                Self {
                    http: Some(Ok(hop.clone())),
                    https: Some(Ok(hop)),
                    exempt: NoProxy::default(),
                }
            }
        })
    }

    fn from_environment() -> Self {
        let hop = |[upper, lower]: [&'static str; 2]| {
            let (name, value) = first_set(&[upper, lower, "ALL_PROXY", "all_proxy"])?;
            // Under CGI, a request's `Proxy` header arrives as this variable.
            if name == "HTTP_PROXY" && env::var_os("REQUEST_METHOD").is_some() {
                let message = "HTTP_PROXY cannot be trusted while REQUEST_METHOD is set";
                let error = Error::new(Code::Unreachable, message);
                let hint = Part::for_operator("set http_proxy in its place");
                return Some(Err(error.with_hint(hint)));
            }
            Some(parse(name, &value))
        };
        let exempt = first_set(&["NO_PROXY", "no_proxy"]).map(|(_, list)| NoProxy::parse(&list));
        Self {
            http: hop(["HTTP_PROXY", "http_proxy"]),
            https: hop(["HTTPS_PROXY", "https_proxy"]),
            exempt: exempt.unwrap_or_default(),
        }
    }

    /// `None` if the URL is reached directly.
    pub fn proxy_for(&self, url: &Url) -> Option<&Result<ProxyServer>> {
        let hop = match url.scheme() {
            "https" => &self.https,
            _ => &self.http,
        };
        hop.as_ref().filter(|_| !self.exempt.covers(url))
    }
}

/// The name and value of the first of these variables that is not blank.
fn first_set(names: &[&'static str]) -> Option<(&'static str, String)> {
    names.iter().find_map(|&name| {
        let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

/// People seldom percent-encode a user such as `CORP\me`, or a password with `@` or `#`, so all
/// before the last `@` is taken as the credentials. Errors never show the value.
fn parse(source: &'static str, value: &str) -> Result<ProxyServer> {
    let unusable = |why: &str| {
        Error::new(Code::Unreachable, format!("{source} {why}")).with_hint(Part::for_operator(
"name an HTTP proxy, as in http://user:password@proxy:3128, or list the host in NO_PROXY",
))
    };
    let (scheme, rest) = value.split_once("://").unwrap_or(("http", value));
    if !matches!(scheme.to_ascii_lowercase().as_str(), "http" | "https") {
        return Err(unusable(
            "is not an HTTP proxy, and no other kind is supported",
        ));
    }
    let (user, address) = rest.rsplit_once('@').unwrap_or(("", rest));
    let url = Url::parse(&format!("{scheme}://{address}"))
        .map_err(|why| unusable(&format!("is not a URL: {why}")))?;
    Ok(ProxyServer {
        url,
        credentials: basic(user),
        source,
    })
}

fn basic(user: &str) -> Option<HeaderValue> {
    if user.is_empty() {
        return None;
    }
    let mut pair: Vec<u8> = percent_decode_str(user).collect();
    pair.extend((!user.contains(':')).then_some(b':'));
    let value = format!("Basic {}", BASE64_STANDARD.encode(pair));
    let mut value = HeaderValue::try_from(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}
