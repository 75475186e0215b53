//! A host, as an OAuth client. Its id is either the URL of its metadata document, or its registration.
//!
//! Anyone may register anything, so a registration proves nothing, and need be neither stored nor
//! signed. A grant is bound to the whole id, and so to the redirect URIs and the secret in it.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::ACCEPT;
use http::{HeaderValue, Method, StatusCode};
use mcpkeep::text::{excerpt, visible};
use mcpkeep::{Code, Manager};
use mcpkeep_core::{digest, is_loopback};
use mcpkeep_wire::http::HttpRequest;
use serde::{Deserialize, Serialize};
use url::Url;

use super::error::OAuthError;

pub(super) const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];
const ID_PREFIX: &str = "mkc_";
const MAX_ID_BYTES: usize = 2000;
const MAX_NAME_CHARS: usize = 50;
const MAX_DOCUMENT_BYTES: usize = 16 << 10;
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// What a client says of itself, when it registers or in its document.
#[derive(Deserialize)]
pub struct Metadata {
    client_id: Option<String>,
    client_name: Option<String>,
    redirect_uris: Vec<String>,
    pub token_endpoint_auth_method: Option<String>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Client {
    /// Safe to show, but not verified.
    pub name: String,
    pub redirect_uris: Vec<String>,
    secret_digest: Option<String>,
}

/// What a registered client's id holds. The random first part makes each registration another client.
#[derive(Serialize, Deserialize)]
struct Registration(String, String, Vec<String>, Option<String>);

impl Client {
    /// Redirect URIs that we would never send a code to are left out.
    fn new(name: &str, mut redirect_uris: Vec<String>) -> Result<Self, OAuthError> {
        redirect_uris.retain(|uri| safe_redirect(uri).is_some());
        if redirect_uris.is_empty() {
            let why = "a redirect URI must be HTTPS, or HTTP on loopback, and have no fragment";
            return Err(OAuthError::new("invalid_redirect_uri", why));
        }
        let name = Some(name).filter(|name| !name.trim().is_empty());
        Ok(Self {
            name: excerpt(&visible(name.unwrap_or("An unnamed host")), MAX_NAME_CHARS),
            redirect_uris,
            secret_digest: None,
        })
    }

    /// A new client, and its id.
    pub fn register(
        metadata: Metadata,
        unique: &str,
        secret: Option<&str>,
    ) -> Result<(Self, String), OAuthError> {
        let client = Self::new(
            &metadata.client_name.unwrap_or_default(),
            metadata.redirect_uris,
        )?;
        let registration = Registration(
            format!("{unique:.12}"),
            client.name,
            client.redirect_uris,
            secret.map(digest_of),
        );
        let json = serde_json::to_vec(&registration).unwrap_or_default();
        let id = format!("{ID_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(json));
        let too_long = OAuthError::new(
            "invalid_redirect_uri",
            "give fewer or shorter redirect URIs",
        );
        Ok((Self::registered(&id).map_err(|_| too_long)?, id))
    }

    pub fn registered(id: &str) -> Result<Self, OAuthError> {
        let encoded = id
            .strip_prefix(ID_PREFIX)
            .filter(|_| id.len() <= MAX_ID_BYTES);
        let json = encoded.and_then(|encoded| BASE64_URL_SAFE_NO_PAD.decode(encoded).ok());
        let Some(Registration(_, name, redirect_uris, secret_digest)) =
            json.and_then(|json| serde_json::from_slice(&json).ok())
        else {
            return Err(unknown("the client id is unknown; register again"));
        };
        Self::new(&name, redirect_uris).map(|client| Self {
            secret_digest,
            ..client
        })
    }

    /// Fetches a client's metadata document, from an address that a stranger may name.
    pub(super) async fn fetch(manager: &Manager, url: &Url) -> Result<Self, OAuthError> {
        let (http, addresses) = manager.http();
        let mut request = HttpRequest::new(Method::GET, url.clone(), addresses.clone());
        request.follow_redirects = false;
        (request.headers).insert(ACCEPT, HeaderValue::from_static("application/json"));
        let fetching = async {
            let response = http.send(request).await?;
            let status = response.status;
            Ok::<_, mcpkeep::Error>((status, response.bytes(MAX_DOCUMENT_BYTES).await?))
        };
        let why = match tokio::time::timeout(FETCH_TIMEOUT, fetching).await {
            Ok(Ok((StatusCode::OK, body))) => return Self::from_document(url, &body),
            Ok(Ok((status, _))) => format!("answers with HTTP {}", status.as_u16()),
            Ok(Err(error)) if error.code() == Code::AddressBlocked => {
                "is at a private address".into()
            }
            Ok(Err(error)) if error.code() == Code::MessageTooLarge => {
                "is larger than 16 KiB".into()
            }
            _ => "cannot be reached".into(),
        };
        Err(unknown(&format!("the host's metadata document {why}")))
    }

    pub fn from_document(url: &Url, body: &[u8]) -> Result<Self, OAuthError> {
        let refuse = |why| Err(unknown(&format!("the host's metadata document {why}")));
        let Ok(document) = serde_json::from_slice::<Metadata>(body) else {
            return refuse("is not JSON with `redirect_uris`");
        };
        let mut methods = document.token_endpoint_auth_methods_supported;
        methods.push(document.token_endpoint_auth_method.unwrap_or("none".into()));
        match (document.client_id, document.client_name) {
            (id, _) if id.as_deref() != Some(url.as_str()) => refuse("has another `client_id`"),
            (_, None) => refuse("has no `client_name`"),
            _ if !methods.iter().any(|it| it == "none") => refuse("is not that of a public client"),
            (_, Some(name)) => Self::new(&name, document.redirect_uris),
        }
    }

    pub fn has_secret(&self, secret: Option<&str>) -> bool {
        self.secret_digest.is_none() || self.secret_digest == secret.map(digest_of)
    }

    /// Where a code may go: exactly a registered URI, or on loopback the same one with any port.
    pub fn redirect(&self, asked: &str) -> Option<Url> {
        let without_port =
            |mut url: Url| (is_loopback(&url) && url.set_port(None).is_ok()).then_some(url);
        let url = safe_redirect(asked)?;
        let on_loopback = without_port(url.clone());
        let is_it = |own: &String| {
            own == asked
                || on_loopback.is_some() && safe_redirect(own).and_then(without_port) == on_loopback
        };
        self.redirect_uris.iter().any(is_it).then_some(url)
    }
}

/// The document that a client id stands for, if the id is an HTTPS URL in its plain form, with a path.
pub fn document_url(id: &str) -> Option<Url> {
    safe_redirect(id).filter(|url| {
        url.scheme() == "https"
            && url.as_str() == id
            && url.path() != "/"
            && id.len() <= MAX_ID_BYTES
    })
}

fn safe_redirect(uri: &str) -> Option<Url> {
    Url::parse(uri).ok().filter(|url| {
        (url.scheme() == "https" || url.scheme() == "http" && is_loopback(url))
            && (url.username(), url.password(), url.fragment()) == ("", None, None)
    })
}

fn digest_of(secret: &str) -> String {
    format!("{:.32}", digest([secret]))
}

fn unknown(why: &str) -> OAuthError {
    OAuthError::new("invalid_client", why)
}
