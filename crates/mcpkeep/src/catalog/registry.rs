//! Reading pages from an MCP registry, by version 0.1 of its API.

use std::time::Duration;

use http::header::{ACCEPT, DATE};
use http::{HeaderValue, Method, StatusCode};
use jiff::fmt::rfc2822::DateTimeParser;
use mcpkeep_core::{Backoff, Class, Code, Error, Result, Timestamp, parse_http_url, text};
use mcpkeep_wire::http::{AddressPolicy, HttpRequest, HttpResponse};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use super::listing::Listing;
use crate::env::Env;

const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PAGE_BYTES: usize = 16 << 20;
const MAX_CURSOR: usize = 2048;
const RETRIES: u32 = 3;
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(4));
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Registry {
    /// The list of servers.
    pub url: Url,
}

pub(super) struct Page {
    pub listings: Vec<Listing>,
    pub next_cursor: Option<String>,
    /// By the registry's clock.
    pub served_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Body<'a> {
    /// Must be there, but Go writes an empty list as `null`.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    servers: Option<Vec<&'a RawValue>>,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "nextCursor", alias = "next_cursor")]
    next_cursor: Option<String>,
}

impl Registry {
    /// Takes the base URL, with or without the API's own path.
    pub fn at(base: &str) -> Result<Self> {
        let mut url = parse_http_url(base).map_err(|error| {
            let hint = format!("write it like {}", super::Catalog::DEFAULT_REGISTRY);
            error.with_code(Code::InvalidInput).with_hint(hint)
        })?;
        let path = url.path().trim_end_matches('/');
        let base = ["/v0.1/servers", "/v0.1"].map(|api| path.strip_suffix(api));
        let base = base.into_iter().flatten().next().unwrap_or(path);
        url.set_path(&format!("{base}/v0.1/servers"));
        url.set_fragment(None);
        Ok(Self { url })
    }

    pub async fn page(
        &self,
        env: &Env,
        since: Option<Timestamp>,
        cursor: Option<&str>,
    ) -> Result<Page> {
        let mut url = self.url.clone();
        let since = since.map(|since| format!("{since:.0}"));
        url.query_pairs_mut()
            .extend_pairs([("limit", "100"), ("version", "latest")])
            .extend_pairs(since.iter().flat_map(|since| {
                [
                    ("updated_since", since.as_str()),
                    ("include_deleted", "true"),
                ]
            }))
            .extend_pairs(cursor.map(|cursor| ("cursor", cursor)));
        let mut failures = 0;
        loop {
            let timed_out = |_| Err(Error::new(Code::Timeout, "it did not answer in time"));
            let fetched = tokio::time::timeout(PAGE_TIMEOUT, self.fetch(env, url.clone())).await;
            let error = match fetched.unwrap_or_else(timed_out) {
                Ok(page) => return Ok(page),
                Err(error) => error,
            };
            let asked = error.retry_after().unwrap_or_default();
            if error.class() != Class::Transient || failures == RETRIES || asked > MAX_RETRY_AFTER {
                return Err(self.in_context(error));
            }
            tokio::time::sleep(asked.max(BACKOFF.wait(failures, env.random_number()))).await;
            failures += 1;
        }
    }

    pub fn in_context(&self, error: Error) -> Error {
        error.context(format_args!(
            "cannot read the registry at {}",
            text::display_url(&self.url)
        ))
    }

    async fn fetch(&self, env: &Env, url: Url) -> Result<Page> {
        // The operator names the registry, which may well be a private one.
        let mut request = HttpRequest::new(Method::GET, url, AddressPolicy::any());
        let json = HeaderValue::from_static("application/json");
        request.headers.insert(ACCEPT, json);
        let response = env.wire.http.send(request).await?;
        if response.status != StatusCode::OK {
            return Err(refusal(&response, env.now()));
        }
        let date = response.headers.get(DATE);
        let served_at = date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let bytes = response.bytes(MAX_PAGE_BYTES).await?;
        let json = String::from_utf8_lossy(&bytes);
        let body: Body<'_> = serde_json::from_str(&json)
            .map_err(|_| no_registry("its reply is not a list of servers"))?;
        let next_cursor = body.metadata.and_then(|metadata| metadata.next_cursor);
        if next_cursor
            .as_ref()
            .is_some_and(|cursor| cursor.len() > MAX_CURSOR)
        {
            return Err(no_registry("its cursor is too long"));
        }
        let read = |item: &RawValue| {
            let item: Value = serde_json::from_str(item.get()).unwrap_or_default();
            Listing::read(&item, &self.url)
        };
        Ok(Page {
            listings: body.servers.into_iter().flatten().map(read).collect(),
            next_cursor: next_cursor.filter(|cursor| !cursor.is_empty()),
            served_at,
        })
    }
}

fn refusal(response: &HttpResponse, now: Timestamp) -> Error {
    let message = format!("it answered {}", response.status);
    let code = match response.status.as_u16() {
        429 => Code::RateLimited,
        408 | 500.. => Code::ServerError,
        401 | 403 => return Error::new(Code::Forbidden, message),
        _ => return no_registry(&message),
    };
    Error::new(code, message)
        .with_hint("try again later")
        .with_retry_after(response.retry_after(now))
}

fn no_registry(why: &str) -> Error {
    Error::new(Code::NotMcp, why).with_hint("give the base URL of a registry with the v0.1 API")
}
