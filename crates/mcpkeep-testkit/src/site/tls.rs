//! The private authority that vouches for every `https` site of this process.

use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use url::Url;

static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (params.distinguished_name).push(DnType::CommonName, "mcpkeep test authority");
    CertifiedIssuer::self_signed(params, new_key()).expect("a root certificate")
});

/// The root that a client must trust to reach an `https` site. Each process makes its own.
pub fn root_certificate_pem() -> String {
    AUTHORITY.pem()
}

/// A new P-256 key, for a client that signs its assertions.
pub fn private_key_pem() -> String {
    new_key().serialize_pem()
}

/// A client certificate that every site of this process trusts, followed by its key.
pub fn client_certificate_pem() -> String {
    let (certificate, key) = issue("client.test".to_owned());
    certificate.pem() + &key.serialize_pem()
}

/// The host as a certificate names it, if `url` is one for TLS.
pub(crate) fn certified_name(url: &Url) -> Option<String> {
    let host = url.host_str().filter(|_| url.scheme() == "https")?;
    Some(host.trim_matches(['[', ']']).to_owned())
}

pub(super) fn acceptor(origin: &str, requires_certificate: bool) -> Option<TlsAcceptor> {
    let (certificate, key) = issue(certified_name(
        &Url::parse(origin).expect("a valid origin"),
    )?);
    let clients = match requires_certificate {
        true => {
            WebPkiClientVerifier::builder_with_provider(roots().into(), default_provider().into())
                .build()
                .expect("a verifier")
        }
        false => WebPkiClientVerifier::no_client_auth(),
    };
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("a provider that has them")
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![certificate.into()], key.into())
        .expect("a key that fits its certificate");
    Some(Arc::new(config).into())
}

/// For the browser, which has a client certificate for the sites that ask.
pub(crate) fn connector() -> TlsConnector {
    let (certificate, key) = issue("browser.test".to_owned());
    let config = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("a provider that has them")
        .with_root_certificates(roots())
        .with_client_auth_cert(vec![certificate.into()], key.into())
        .expect("a key that fits its certificate");
    Arc::new(config).into()
}

fn roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add(AUTHORITY.der().clone()).expect("a usable root");
    roots
}

fn issue(name: String) -> (rcgen::Certificate, KeyPair) {
    let key = new_key();
    let certificate = CertificateParams::new([name])
        .and_then(|params| params.signed_by(&key, &AUTHORITY))
        .expect("a certificate");
    (certificate, key)
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("a key pair")
}
