//! What a client sent.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderMap;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use url::form_urlencoded;

/// One recorded HTTP request, or one line of a byte stream.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The HTTP method, or `LINE` on a byte stream.
    pub method: String,
    /// The path, without the query.
    pub path: String,
    /// The query as sent, without the `?`.
    pub raw_query: String,
    /// Empty on a byte stream.
    pub headers: HeaderMap,
    /// The body as sent.
    pub body: String,
    /// The parsed body; `null` if it is not JSON. So is a parameter that has no Rust form, such as
    /// one with `1e999` or half a surrogate pair in it: see [`Request::raw`].
    pub json: Arc<Value>,
    /// Numbers the connection that carried it, from 1, to show whether connections are pooled.
    pub connection: usize,
    /// When it arrived, by tokio's clock, to show that a client did not come back too soon.
    pub received: Instant,
    pub(crate) closed: CancellationToken,
}

impl Request {
    pub(crate) fn with_body(body: &[u8]) -> Self {
        Self {
            body: String::from_utf8_lossy(body).into_owned(),
            json: Arc::new(readable_part(body, 2)),
            method: String::new(),
            path: String::new(),
            raw_query: String::new(),
            headers: HeaderMap::new(),
            connection: 0,
            received: Instant::now(),
            closed: CancellationToken::new(),
        }
    }

    /// A header's value, if it is there and is ASCII.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The token in `Authorization: Bearer`.
    pub fn bearer(&self) -> Option<&str> {
        self.credentials("bearer")
    }

    /// The id and secret in `Authorization: Basic`, each form-decoded as RFC 6749 asks.
    pub fn basic(&self) -> Option<(String, String)> {
        let pair = String::from_utf8(STANDARD.decode(self.credentials("basic")?).ok()?).ok()?;
        let (id, secret) = pair.split_once(':')?;
        let decode = |part| field(&format!("v={part}"), "v");
        Some((decode(id)?, decode(secret)?))
    }

    fn credentials(&self, scheme: &str) -> Option<&str> {
        let (given, rest) = self.header("authorization")?.split_once(' ')?;
        given.eq_ignore_ascii_case(scheme).then_some(rest)
    }

    /// A decoded query parameter.
    pub fn query(&self, name: &str) -> Option<String> {
        field(&self.raw_query, name)
    }

    /// A decoded field of a form body.
    pub fn form(&self, name: &str) -> Option<String> {
        field(&self.body, name)
    }

    /// The JSON-RPC method.
    pub fn rpc_method(&self) -> Option<&str> {
        self.json["method"].as_str()
    }

    /// The JSON-RPC id; `null` for a notification.
    pub fn id(&self) -> &Value {
        &self.json["id"]
    }

    /// The JSON-RPC parameters; `null` if there are none.
    pub fn params(&self) -> &Value {
        &self.json["params"]
    }

    /// The exact text of the member at `path`, such as `["params", "arguments"]`.
    pub fn raw(&self, path: &[&str]) -> Option<&str> {
        path.iter().try_fold(self.body.as_str(), |text, key| {
            let members: HashMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            members.get(*key).map(|member| member.get())
        })
    }

    /// Whether this is the JSON-RPC `method`.
    pub fn is_rpc(&self, method: &str) -> bool {
        self.rpc_method() == Some(method)
    }

    /// Whether this is a `tools/call`.
    pub fn is_call(&self) -> bool {
        self.is_rpc("tools/call")
    }

    /// Whether this asks for an event stream with `GET`.
    pub fn is_stream(&self) -> bool {
        self.method == "GET" && self.accepts("text/event-stream")
    }

    /// Whether this asks for any well-known document.
    pub fn is_metadata(&self) -> bool {
        self.path.contains("/.well-known/")
    }

    /// Whether this is a dynamic client registration.
    pub fn is_registration(&self) -> bool {
        self.path.ends_with("/register")
    }

    /// Whether this goes to the authorization endpoint.
    pub fn is_authorization(&self) -> bool {
        self.path.ends_with("/authorize")
    }

    /// Whether this goes to the token endpoint, for any grant type.
    pub fn is_token(&self) -> bool {
        self.path.ends_with("/token")
    }

    /// Whether this trades an authorization code for tokens.
    pub fn is_exchange(&self) -> bool {
        self.is_token() && self.form("grant_type").as_deref() == Some("authorization_code")
    }

    /// Whether this spends a refresh token.
    pub fn is_refresh(&self) -> bool {
        self.is_token() && self.form("grant_type").as_deref() == Some("refresh_token")
    }

    /// Whether this goes to the revocation endpoint.
    pub fn is_revocation(&self) -> bool {
        self.path.ends_with("/revoke")
    }

    /// Whether the exchange is over: the reply was sent in full, or either side hung up.
    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub(crate) fn accepts(&self, media_type: &str) -> bool {
        self.header("accept")
            .is_some_and(|accept| accept.contains(media_type))
    }

    pub(crate) fn is_typed(&self, media_type: &str) -> bool {
        self.header("content-type")
            .is_some_and(|given| given.starts_with(media_type))
    }
}

/// An object that cannot be parsed whole keeps the members that can, down to `levels`.
fn readable_part(text: &[u8], levels: u8) -> Value {
    serde_json::from_slice(text).unwrap_or_else(|_| {
        let members = serde_json::from_slice::<HashMap<String, &RawValue>>(text);
        let Some(members) = members.ok().filter(|_| levels > 0) else {
            return Value::Null;
        };
        let part = |member: &RawValue| readable_part(member.get().as_bytes(), levels - 1);
        let members = members.into_iter().map(|(key, member)| (key, part(member)));
        members.collect()
    })
}

fn field(encoded: &str, name: &str) -> Option<String> {
    form_urlencoded::parse(encoded.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}
