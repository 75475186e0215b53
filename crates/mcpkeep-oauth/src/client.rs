//! The OAuth client that mcpkeep acts as.

use mcpkeep_core::{Code, Error, OAuthSettings, Result, Secret, Timestamp, TokenAuthMethod, hint};
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::hints::CLIENT_METADATA_URL;
use crate::{Discovered, PrivateKey};

/// The ways to present a secret. Every provider must take the first.
pub(crate) const SECRET_METHODS: &[TokenAuthMethod] = &[
    TokenAuthMethod::ClientSecretBasic,
    TokenAuthMethod::ClientSecretPost,
];

/// An OAuth client. It serialises with its secrets in the clear.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    /// The `client_id`.
    pub id: String,
    /// Kept even when `method` has no use for it.
    pub secret: Option<Secret>,
    /// For `private_key_jwt`.
    pub private_key: Option<PrivateKey>,
    /// How it authenticates at the token endpoint.
    pub method: TokenAuthMethod,
    /// When a registration has to be made again.
    pub secret_expires_at: Option<Timestamp>,
    /// Where it came from.
    pub origin: ClientOrigin,
    /// If the provider limits a registration to some scopes: those, and any that it would not add.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scopes: Option<Vec<String>>,
}

/// Where a client came from, which decides whether it may be replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientOrigin {
    /// The user gave it, so it is never discarded.
    Configured,
    /// Its id is the URL of a client ID metadata document.
    MetadataDocument,
    /// We registered it, and can register another.
    Registered,
}

impl Client {
    /// Gives a stored client the secret or key that is now configured for its id. A client that was
    /// not configured, or has another id, stays as it is.
    pub fn update_credentials(&mut self, settings: &OAuthSettings) {
        if self.origin == ClientOrigin::Configured && settings.client_id.as_ref() == Some(&self.id)
        {
            let secret_method = SECRET_METHODS.contains(&self.method).then_some(self.method);
            *self = Self::configured(&self.id, settings, secret_method);
        }
    }

    /// Stands for a client that is registered only when a person starts to sign in.
    pub fn unregistered() -> Self {
        Self::public("", ClientOrigin::Registered)
    }

    /// Whether registering again could get it one of these scopes.
    pub fn lacks_any(&self, scopes: &[String]) -> bool {
        (self.scopes.as_ref()).is_some_and(|own| scopes.iter().any(|scope| !own.contains(scope)))
    }

    /// Whether its secret has run out.
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.secret_expires_at.is_some_and(|expiry| expiry <= now)
    }

    pub(crate) fn public(id: &str, origin: ClientOrigin) -> Self {
        Self {
            id: id.to_owned(),
            secret: None,
            private_key: None,
            method: TokenAuthMethod::None,
            secret_expires_at: None,
            origin,
            scopes: None,
        }
    }

    fn configured(
        id: &str,
        settings: &OAuthSettings,
        secret_method: Option<TokenAuthMethod>,
    ) -> Self {
        let private_key = PrivateKey::of(settings);
        let natural = match (&private_key, &settings.client_secret) {
            (Some(_), _) => TokenAuthMethod::PrivateKeyJwt,
            (None, Some(_)) => secret_method.unwrap_or(TokenAuthMethod::ClientSecretBasic),
            (None, None) => TokenAuthMethod::None,
        };
        Self {
            secret: settings.client_secret.clone(),
            private_key,
            method: settings.token_auth_method.unwrap_or(natural),
            ..Self::public(id, ClientOrigin::Configured)
        }
    }
}

/// The client that needs no registration: the configured one, else a metadata document if the
/// provider takes those. A key that cannot sign is an error now, before anyone signs in.
pub fn known_client(discovered: &Discovered, settings: &OAuthSettings) -> Result<Option<Client>> {
    if let Some(id) = &settings.client_id {
        let method = discovered.metadata.first_auth_method(SECRET_METHODS);
        let client = Client::configured(id, settings, method);
        client.private_key.iter().try_for_each(PrivateKey::check)?;
        return Ok(Some(client));
    }
    let url = settings.client_metadata_url.as_ref();
    let Some(url) = url.filter(|_| discovered.metadata.takes_metadata_documents) else {
        return Ok(None);
    };
    if !Url::parse(url).is_ok_and(|url| url.path().len() > 1 && url.fragment().is_none()) {
        let message = "a client metadata URL needs a path, and no fragment";
        let hint = hint![
            "give one like https://example.com/client.json with ",
            CLIENT_METADATA_URL
        ];
        return Err(Error::new(Code::InvalidSpec, message).with_hint(hint));
    }
    Ok(Some(Client::public(url, ClientOrigin::MetadataDocument)))
}

pub(crate) fn method_named(name: &str) -> Option<TokenAuthMethod> {
    TokenAuthMethod::deserialize(StrDeserializer::<serde_json::Error>::new(name)).ok()
}
