//! The certificate that a request presents for mutual TLS.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::config::TextFile;
use mcpkeep_core::hint::Part;
use mcpkeep_core::{Code, Error, Result, Secret, hint, is_pem};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::verifier::public_key_of;

const READ_TIMEOUT: Duration = Duration::from_secs(10);
const CERT: &str = "client_cert";
const KEY: &str = "client_key";

/// A certificate chain and its private key, each as PEM text or as the path of a PEM file.
///
/// Files are read at the first use, once for a value and its clones. It serialises as it was given,
/// so the key in a file is never copied elsewhere.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClientCertificate {
    cert: Secret,
    key: Option<Secret>,
    #[serde(skip)]
    loaded: Arc<OnceCell<Identity>>,
}

impl PartialEq for ClientCertificate {
    fn eq(&self, other: &Self) -> bool {
        (&self.cert, &self.key) == (&other.cert, &other.key)
    }
}

impl Eq for ClientCertificate {}

impl ClientCertificate {
    /// Without `key`, the key is beside the certificates. Never pass a path from an untrusted user.
    pub fn new(cert: Secret, key: Option<Secret>) -> Self {
        Self {
            cert,
            key,
            loaded: Arc::default(),
        }
    }

    pub(super) async fn identity(&self) -> Result<Identity> {
        if let Some(identity) = self.loaded.get() {
            return Ok(identity.clone());
        }
        // Not `get_or_try_init`: a request that nobody polls would keep the others waiting.
        let identity = Box::pin(self.load()).await?;
        let _ = self.loaded.set(identity.clone());
        Ok(identity)
    }

    async fn load(&self) -> Result<Identity> {
        let cert = pem(CERT, &self.cert).await?;
        let chain = CertificateDer::pem_slice_iter(cert.expose().as_bytes());
        let chain: Vec<_> = chain.collect::<Result<_, _>>().unwrap_or_default();
        if chain.is_empty() {
            let error = unusable(format!("`{CERT}` has no certificate that can be read"));
            return Err(error.with_hint("give PEM that has -----BEGIN CERTIFICATE-----"));
        }
        let key = match &self.key {
            Some(key) => private_key(KEY, &pem(KEY, key).await?)?,
            None => private_key(CERT, &cert)?,
        };
        // Not `CertifiedKey::from_der`, which refuses a certificate of X.509 version 1.
        let key = default_provider().key_provider.load_private_key(key);
        let key = key.ok().filter(|key| {
            let certified = chain.first().and_then(public_key_of);
            certified.is_some() && certified == key.public_key()
        });
        let key = key.ok_or_else(|| {
            let hint = "give the certificate's own key, of type RSA (2048 bits or more), ECDSA or \
                Ed25519, and put the certificate before those of its issuers";
            unusable("the key cannot be used with the client certificate".into()).with_hint(hint)
        })?;
        Ok(Identity(Arc::new(CertifiedKey::new(chain, key))))
    }
}

/// A chain with the key that fits it. Only the key's holder can make one, so equal chains may share
/// a connection.
#[derive(Clone, derive_more::Debug)]
#[debug("Identity")]
pub(super) struct Identity(pub Arc<CertifiedKey>);

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

impl Eq for Identity {}

impl Hash for Identity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.cert.hash(state);
    }
}

async fn pem(field: &str, given: &Secret) -> Result<Secret> {
    if is_pem(given.expose()) {
        return Ok(given.clone());
    }
    let path = PathBuf::from(given.expose());
    let reading = tokio::task::spawn_blocking(move || TextFile::read(&path));
    let why = match tokio::time::timeout(READ_TIMEOUT, reading).await {
        Ok(Ok(Ok(file))) => return Ok(file.text().into()),
        Ok(Ok(Err(error))) => error.to_string(),
        _ => "its file could not be read in time".to_owned(),
    };
    Err(unusable(format!("`{field}`: {why}"))
        .with_hint("name a readable PEM file; `openssl` converts DER and PKCS #12 files to PEM"))
}

fn private_key(field: &str, pem: &Secret) -> Result<PrivateKeyDer<'static>> {
    if pem.expose().contains("ENCRYPTED") {
        let error = unusable(format!("the key in `{field}` needs a passphrase"));
        return Err(error.with_hint("decrypt it with `openssl pkey -in KEY -out NEW_KEY`"));
    }
    PrivateKeyDer::from_pem_slice(pem.expose().as_bytes()).map_err(|_| {
        unusable(format!("`{field}` has no private key that can be read"))
            .with_hint(hint!["give the key as PEM, with ", Part::field(KEY)])
    })
}

/// The code is one that is retried, since a file may be half-way through being renewed.
fn unusable(message: String) -> Error {
    Error::new(Code::Tls, message)
}
