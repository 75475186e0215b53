//! Client authentication with a signed JWT (RFC 7523).

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use mcpkeep_core::{Code, Error, OAuthSettings, Result, Secret, hint};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Context;
use crate::document::quote;
use crate::hints::{PRIVATE_KEY, SIGNING_ALGORITHM};

const LIFE_SECONDS: i64 = 300;
/// One for each kind of key. A key signs with exactly one of them.
const USUAL_ALGORITHMS: [Algorithm; 4] = [
    Algorithm::RS256,
    Algorithm::ES256,
    Algorithm::ES384,
    Algorithm::EdDSA,
];

/// A client's signing key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrivateKey {
    pem: Secret,
    algorithm: Option<String>,
    id: Option<String>,
}

impl PrivateKey {
    pub(crate) fn of(settings: &OAuthSettings) -> Option<Self> {
        Some(Self {
            pem: settings.private_key.clone()?,
            algorithm: settings.signing_algorithm.clone(),
            id: settings.key_id.clone(),
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.sign(&json!({})).map(drop)
    }

    /// An assertion for one request. Malicious metadata could name another provider's endpoint and
    /// replay the assertion there, so its audience is the issuer and not an endpoint.
    pub(crate) fn assertion(&self, cx: &Context, client_id: &str, issuer: &str) -> Result<Secret> {
        let now = cx.clock.now().as_second();
        self.sign(&json!({
            "iss": client_id,
            "sub": client_id,
            "aud": issuer,
            "jti": cx.random.id(),
            "iat": now,
            "exp": now + LIFE_SECONDS,
        }))
    }

    fn sign(&self, claims: &Value) -> Result<Secret> {
        let key = self.load()?;
        let sign = |algorithm| {
            let mut header = Header::new(algorithm);
            header.kid.clone_from(&self.id);
            jsonwebtoken::encode(&header, claims, &key)
                .ok()
                .map(Secret::from)
        };
        let Some(name) = &self.algorithm else {
            return USUAL_ALGORITHMS
                .into_iter()
                .find_map(sign)
                .ok_or_else(unreadable);
        };
        name.parse().ok().and_then(sign).ok_or_else(|| {
            let message = format!("the private key cannot sign with {}", quote(name));
            let hint = hint!["leave out ", SIGNING_ALGORITHM]
                .or("name one that fits the key, such as RS256, PS256 or ES256");
            Error::new(Code::InvalidSpec, message).with_hint(hint)
        })
    }

    fn load(&self) -> Result<EncodingKey> {
        // A key that has passed through an environment file often has its line ends escaped.
        let pem = Secret::from(self.pem.expose().replace("\\n", "\n"));
        let readers = [
            EncodingKey::from_rsa_pem,
            EncodingKey::from_ec_pem,
            EncodingKey::from_ed_pem,
        ];
        readers
            .iter()
            .find_map(|read| read(pem.expose().as_bytes()).ok())
            .ok_or_else(unreadable)
    }
}

fn unreadable() -> Error {
    let formats = " takes an RSA, P-256, P-384 or Ed25519 key in PEM, as `openssl pkcs8 -topk8 -nocrypt` writes it";
    Error::new(Code::InvalidSpec, "the private key cannot be used")
        .with_hint(hint![PRIVATE_KEY, formats])
}
