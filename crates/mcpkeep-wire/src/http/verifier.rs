//! Deciding whether to trust a server's certificate.
//!
//! The platform's verifier decides, unless the user has named that very certificate as trusted.
//! What `openssl req -x509` makes is marked as a CA, and may have its host only in the common name.
//! `openssl x509 -req` makes X.509 version 1. The platform's verifier refuses all of these, and Node
//! and curl accept them.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::{rfc4519::CN, rfc5280::ID_KP_SERVER_AUTH};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{ExtendedKeyUsage, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate};

pub(super) type Roots = Vec<CertificateDer<'static>>;

#[derive(Debug)]
pub(super) struct Verifier {
    platform: rustls_platform_verifier::Verifier,
    /// The extra roots, and those in `SSL_CERT_FILE`.
    named: Roots,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Reads the platform's roots, which blocks.
    pub fn new(mut roots: Roots, provider: Arc<CryptoProvider>) -> Result<Self, Error> {
        let mut named = roots.clone();
        if let Some(file) = std::env::var_os("SSL_CERT_FILE") {
            let found = CertificateDer::pem_file_iter(file).map(|found| {
                found
                    .map_while(Result::ok)
                    .filter(is_usable)
                    .collect::<Roots>()
            });
            named.extend(found.iter().flatten().cloned());
            // Elsewhere the platform's verifier reads the variable itself.
            if cfg!(any(windows, target_vendor = "apple")) {
                roots.extend(found.map_err(|why| Error::General(format!("SSL_CERT_FILE: {why}")))?);
            }
        }
        let algorithms = provider.signature_verification_algorithms;
        let platform = rustls_platform_verifier::Verifier::new_with_extra_roots(roots, provider)?;
        Ok(Self {
            platform,
            named,
            algorithms,
        })
    }
}

pub(super) fn is_usable(root: &CertificateDer<'_>) -> bool {
    RootCertStore::empty().add(root.clone()).is_ok()
}

pub(super) fn public_key_of(der: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let fields = Certificate::from_der(der).ok()?.tbs_certificate;
    Some(fields.subject_public_key_info.to_der().ok()?.into())
}

/// A certificate that the user has named needs no issuer. Its dates, purpose and names still count.
fn verify_named(
    der: &CertificateDer<'_>,
    fields: &TbsCertificate,
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<(), Error> {
    let malformed = |_| CertificateError::BadEncoding;
    if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired.into());
    }
    let purposes = fields.get::<ExtendedKeyUsage>().map_err(malformed)?;
    if purposes.is_some_and(|(_, purposes)| !purposes.0.contains(&ID_KP_SERVER_AUTH)) {
        return Err(CertificateError::InvalidPurpose.into());
    }
    let host = name.to_str();
    let mut attributes = fields.subject.0.iter().flat_map(|part| part.0.iter());
    if fields.get::<SubjectAltName>().map_err(malformed)?.is_none()
        && attributes
            .any(|it| it.oid == CN && it.value.value().eq_ignore_ascii_case(host.as_bytes()))
    {
        return Ok(());
    }
    verify_server_name(&ParsedCertificate::try_from(der)?, name)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.named.iter().any(|named| named == leaf)
            && let Ok(parsed) = Certificate::from_der(leaf)
        {
            verify_named(leaf, &parsed.tbs_certificate, name, now)?;
            return Ok(ServerCertVerified::assertion());
        }
        (self.platform).verify_server_cert(leaf, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.platform.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.named.iter().any(|named| named == leaf)
            && let Some(key) = public_key_of(leaf)
        {
            return verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms);
        }
        self.platform.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.platform.supported_verify_schemes()
    }
}
