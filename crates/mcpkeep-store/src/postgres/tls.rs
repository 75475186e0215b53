//! TLS to the database, with libpq's meaning of `sslmode` and `sslrootcert`.

use std::fmt::Display;
use std::sync::Arc;

use mcpkeep_core::{Error, Result};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::version::{TLS12, TLS13};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    SupportedProtocolVersion,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{Parameters, invalid};
use super::config::{bad_value, hosts_and_addresses};

/// The value of `sslrootcert` that names the operating system's authorities.
pub(super) const SYSTEM_ROOTS: &str = "system";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Mode {
    pub(super) fn of(parameters: &Parameters) -> Result<Self> {
        let mode = match parameters.get("sslmode").map(String::as_str) {
            Some("disable") => Self::Disable,
            Some("allow" | "prefer") => Self::Prefer,
            Some("require") => Self::Require,
            Some("verify-ca") => Self::VerifyCa,
            Some("verify-full") => Self::VerifyFull,
            _ => {
                let modes = "verify-full, verify-ca, require, prefer, allow or disable";
                return Err(bad_value("sslmode", modes));
            }
        };
        if hosts_and_addresses(parameters).all(|host| host.starts_with('/')) {
            return Ok(Self::Disable);
        }
        // Anyone can get a certificate from a public authority, so only its name proves anything.
        match (mode, parameters.get("sslrootcert").map(String::as_str)) {
            (Self::VerifyFull, _) => Ok(mode),
            (Self::VerifyCa, None) | (_, Some(SYSTEM_ROOTS)) => Err(invalid(
                "relies on the system's certificate authorities without `sslmode=verify-full`",
                "write sslmode=verify-full, or name your own authority with sslrootcert=PATH",
            )),
            _ => Ok(mode),
        }
    }

    /// The driver decides only whether TLS is used. [`Verifier`] checks the certificate.
    pub(super) fn for_driver(self) -> &'static str {
        match self {
            Self::Disable => "disable",
            Self::Prefer => "prefer",
            Self::Require | Self::VerifyCa | Self::VerifyFull => "require",
        }
    }
}

pub(super) fn connector(parameters: &Parameters, mode: Mode) -> Result<MakeRustlsConnect> {
    let get = |name: &str| parameters.get(name).map(String::as_str);
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = Verifier::new(parameters, mode, provider.clone())?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(parameters)?)
        .map_err(|_| bad_value("ssl_max_protocol_version", "TLSv1.3"))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let sends_certificate = match get("sslcertmode") {
        None | Some("allow") => mode != Mode::Disable,
        Some("disable") => false,
        Some(_) => return Err(bad_value("sslcertmode", "allow or disable")),
    };
    let mut config = match (get("sslcert").filter(|_| sends_certificate), get("sslkey")) {
        (None, _) => builder.with_no_client_auth(),
        (Some(_), None) => return Err(invalid("has `sslcert` without `sslkey`", "give both")),
        (Some(chain), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(|why| bad_file("sslkey", why))?;
            let config = builder.with_client_auth_cert(read_all("sslcert", chain)?, key);
            config.map_err(|why| bad_file("sslkey", why))?
        }
    };
    config.enable_sni = get("sslsni") != Some("0");
    // A server demands this with `sslnegotiation=direct`.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn versions(parameters: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>> {
    const NAMES: [&str; 4] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
    let minor = |name: &str, default| match parameters.get(name) {
        None => Ok(default),
        Some(value) => (NAMES.iter())
            .position(|known| known.eq_ignore_ascii_case(value))
            .ok_or_else(|| bad_value(name, "TLSv1.2 or TLSv1.3")),
    };
    let range = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let known = [(3, &TLS13), (2, &TLS12)].into_iter();
    let allowed = known.filter(|(minor, _)| range.contains(minor));
    Ok(allowed.map(|(_, version)| version).collect())
}

fn read_all<T: PemObject>(parameter: &str, path: &str) -> Result<Vec<T>> {
    let items = T::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match items.map_err(|why| bad_file(parameter, why))? {
        items if items.is_empty() => Err(bad_file(parameter, "it holds nothing of that kind")),
        items => Ok(items),
    }
}

fn bad_file(parameter: &str, why: impl Display) -> Error {
    let problem = format!("names a file in `{parameter}` that cannot be used ({why})");
    invalid(
        &problem,
        "name an unencrypted PEM file that this user can read",
    )
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    authorities: Option<Arc<WebPkiServerVerifier>>,
    /// The certificates in `sslrootcert`, one of which may be the server's own.
    named: Vec<CertificateDer<'static>>,
    checks_name: bool,
    provider: Arc<CryptoProvider>,
}

impl Verifier {
    fn new(parameters: &Parameters, mode: Mode, provider: Arc<CryptoProvider>) -> Result<Self> {
        let mut verifier = Self {
            authorities: None,
            named: Vec::new(),
            checks_name: mode == Mode::VerifyFull,
            provider: provider.clone(),
        };
        let mut roots = RootCertStore::empty();
        // A file replaces the system's authorities, and is checked in every mode that uses TLS.
        match (mode, parameters.get("sslrootcert").map(String::as_str)) {
            (Mode::Disable, _) | (Mode::Prefer | Mode::Require, None) => return Ok(verifier),
            (_, None | Some(SYSTEM_ROOTS)) => {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            }
            (_, Some(path)) => {
                verifier.named = read_all("sslrootcert", path)?;
                roots.add_parsable_certificates(verifier.named.iter().cloned());
            }
        }
        if roots.is_empty() {
            let problem = "needs a certificate authority to check the server with, and has none";
            return Err(invalid(problem, "name its PEM file with sslrootcert=PATH"));
        }
        let revoked = parameters.get("sslcrl");
        let revoked = revoked.map(|path| read_all("sslcrl", path)).transpose()?;
        let authorities = WebPkiServerVerifier::builder_with_provider(roots.into(), provider)
            .with_crls(revoked.unwrap_or_default())
            .build();
        verifier.authorities = Some(authorities.map_err(|why| bad_file("sslcrl", why))?);
        Ok(verifier)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext, Other};
        use rustls::Error::InvalidCertificate;
        let Some(authorities) = &self.authorities else {
            return Ok(ServerCertVerified::assertion());
        };
        match authorities.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The name is checked last, so the chain is good.
            Err(InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
                if !self.checks_name => {}
            // `openssl req -x509` marks a self-signed certificate as an authority, which rustls
            // refuses in a server once it has checked the dates. libpq takes it if it is the root.
            Err(InvalidCertificate(Other(_))) if self.named.contains(certificate) => {
                if self.checks_name {
                    rustls::client::verify_server_name(&certificate.try_into()?, name)?;
                }
            }
            verdict => return verdict,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        (self.provider.signature_verification_algorithms).supported_schemes()
    }
}
