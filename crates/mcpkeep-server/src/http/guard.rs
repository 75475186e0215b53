//! Keeps web pages from reaching us through a visitor's browser: the `Host` and `Origin` checks.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use url::Url;

use super::HttpOptions;
use super::problem::Problem;
use super::router::App;

pub(super) struct Guard {
    names: Vec<String>,
    public_origin: Option<String>,
    /// An address cannot be rebound as a name can, but it has to be one that we could be at.
    takes_any_address: bool,
}

impl Guard {
    pub fn new(public_url: Option<&Url>, options: &HttpOptions) -> Self {
        let public_name = public_url.and_then(Url::host_str);
        let allowed = options.allowed_hosts.iter().map(|host| name_in(host));
        let names = allowed.chain(public_name.map(name_in)).chain(["localhost"]);
        Self {
            names: names.map(str::to_owned).collect(),
            public_origin: public_url.map(|url| url.origin().ascii_serialization()),
            takes_any_address: !options.listen.ip().is_loopback(),
        }
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok());
        let Some(host) = host.filter(|host| self.is_ours(name_in(host))) else {
            return Err(Problem::forbidden(
                "the Host header names another site",
                "start `mcpkeep serve` with --public-url or --allow-host for that name",
            ));
        };
        let is_ours = |origin: &str| {
            let authority = origin
                .strip_prefix("http://")
                .or(origin.strip_prefix("https://"));
            authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
                || self.public_origin.as_deref() == Some(origin)
        };
        let mut origins = headers.get_all(ORIGIN).iter();
        match origins.all(|origin| origin.to_str().is_ok_and(is_ours)) {
            true => Ok(()),
            false => Err(Problem::forbidden(
                "the request comes from a page of another site",
                "call mcpkeep from a program, not from a web page",
            )),
        }
    }

    fn is_ours(&self, name: &str) -> bool {
        let is_our_address = |address: IpAddr| self.takes_any_address || address.is_loopback();
        name.parse().is_ok_and(is_our_address)
            || self
                .names
                .iter()
                .any(|ours| ours.eq_ignore_ascii_case(name))
    }
}

/// Without the port, which a tunnel or a container changes, and without brackets.
fn name_in(host: &str) -> &str {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => host,
    };
    let inside = name
        .strip_prefix('[')
        .and_then(|name| name.strip_suffix(']'));
    inside.unwrap_or(name)
}

pub(super) async fn layer(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    match app.guard.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    }
}
