//! TLS with the platform's roots and any extra ones. Verification cannot be turned off.

use std::io;
use std::sync::Arc;

use mcpkeep_core::hint::{Hint, Part};
use mcpkeep_core::{Code, Error, Result, hint, text};
use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::sign::SingleCertAndKey;
use rustls::{AlertDescription, CertificateError, ClientConfig};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use url::Url;

use super::client_certificate::Identity;
use super::verifier::{Roots, Verifier, is_usable};
use crate::network::ByteStream;

const HTTP1: &[u8] = b"http/1.1";
const HTTP2: &[u8] = b"h2";

pub(super) struct Tls {
    extra_roots: Roots,
    /// Loading the platform's roots takes tens of milliseconds, and many runs never need them.
    config: OnceCell<ClientConfig>,
}

impl Tls {
    pub fn new(extra_roots_pem: &[Vec<u8>]) -> Result<Self> {
        let mut extra_roots = Roots::new();
        for pem in extra_roots_pem {
            let roots = CertificateDer::pem_slice_iter(pem)
                .collect::<Result<Roots, _>>()
                .unwrap_or_default();
            if roots.is_empty() || !roots.iter().all(is_usable) {
                let message = "an extra root certificate cannot be read";
                let hint = "give PEM text that starts with -----BEGIN CERTIFICATE-----";
                return Err(Error::new(Code::InvalidInput, message).with_hint(hint));
            }
            extra_roots.extend(roots);
        }
        Ok(Self {
            extra_roots,
            config: OnceCell::new(),
        })
    }

    /// The stream under TLS, and whether the server chose HTTP/2.
    pub async fn secure(
        &self,
        stream: Box<dyn ByteStream>,
        url: &Url,
        identity: Option<&Identity>,
        offers_http2: bool,
    ) -> Result<(Box<dyn ByteStream>, bool)> {
        let mut config = self.config.get_or_try_init(|| self.load()).await?.clone();
        let protocols = offers_http2.then_some(HTTP2).into_iter().chain([HTTP1]);
        config.alpn_protocols = protocols.map(Vec::from).collect();
        if let Some(Identity(pair)) = identity {
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(pair.clone()));
            // Whoever resumed this session would be taken for the certificate's holder.
            config.resumption = Resumption::disabled();
        }
        let connector = TlsConnector::from(Arc::new(config));
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let handshake = async {
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            connector.connect(name, stream).await
        };
        match handshake.await {
            Ok(stream) => {
                let is_http2 = stream.get_ref().1.alpn_protocol() == Some(HTTP2);
                Ok((Box::new(stream), is_http2))
            }
            Err(cause) => Err(failed_handshake(url, cause)),
        }
    }

    async fn load(&self) -> Result<ClientConfig> {
        let roots = self.extra_roots.clone();
        let loading = async {
            let config = tokio::task::spawn_blocking(|| configure(roots)).await?;
            config.map_err(io::Error::other)
        };
        loading.await.map_err(|cause| {
            let hint =
                "install the system's CA certificates, or name a file of them in SSL_CERT_FILE";
            let message = format!("cannot load the root certificates: {cause}");
            Error::new(Code::Tls, message)
                .with_hint(Part::for_operator(hint))
                .with_source(cause)
        })
    }
}

fn configure(roots: Roots) -> Result<ClientConfig, rustls::Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = Verifier::new(roots, provider.clone())?;
    // rustls calls every verifier but its own dangerous, the platform's included.
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    Ok(config)
}

/// The server's rejection of our certificate, or of its absence, if that is what broke a connection.
/// Under TLS 1.3 it arrives after our side of the handshake is over, and no request was read.
pub(super) fn rejection_in(cause: &(dyn std::error::Error + 'static), url: &Url) -> Option<Error> {
    let mut causes = std::iter::successors(Some(cause), |cause| cause.source());
    let inner = causes.find_map(|cause| cause.downcast_ref::<io::Error>())?;
    let alert = inner.get_ref()?.downcast_ref()?;
    is_about_client_certificate(alert).then(|| rejected(url, &alert.to_string()))
}

pub(super) fn rejected(url: &Url, reason: &str) -> Error {
    handshake_error(url, reason).with_hint(hint![
        "if the server wants a client certificate, give one that it trusts with ",
        Part::field("client_cert"),
        " and ",
        Part::field("client_key")
    ])
}

fn is_about_client_certificate(error: &rustls::Error) -> bool {
    use AlertDescription::*;
    matches!(
        error,
        rustls::Error::AlertReceived(
            CertificateRequired
                | BadCertificate
                | UnsupportedCertificate
                | CertificateRevoked
                | CertificateExpired
                | CertificateUnknown
                | UnknownCA
                | AccessDenied
                | DecryptError
                | HandshakeFailure
        )
    )
}

fn handshake_error(url: &Url, reason: &str) -> Error {
    let url = text::display_url(url);
    Error::new(Code::Tls, text::excerpt(reason, 300))
        .context(format!("the TLS handshake with {url} failed"))
}

fn failed_handshake(url: &Url, cause: io::Error) -> Error {
    let error = handshake_error(url, &cause.to_string());
    let error = match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(problem)) => error.with_hint(remedy(problem)),
        Some(rustls::Error::InvalidMessage(_)) => {
            error.with_hint("the server may speak plain HTTP: check the URL's scheme and port")
        }
        Some(alert) if is_about_client_certificate(alert) => rejected(url, &cause.to_string()),
        _ => error,
    };
    error.with_source(cause)
}

/// What fixes a bad certificate. Trusting another root does not help with a name or a date.
fn remedy(problem: &CertificateError) -> Hint {
    use CertificateError::*;
    let roots = Part::setting("root_certificates");
    match problem {
        NotValidForName | NotValidForNameContext { .. } => {
            hint!["use a host name that the certificate has among its subject alternative names"]
        }
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
            hint![Part::for_operator("check this machine's clock")]
                .or("have the certificate renewed")
        }
        // What `openssl req -x509` makes by default. rustls does not export the error's type.
        Other(cause) if format!("{cause:?}").contains("CaUsedAsEndEntity") => {
            let own = "the server's own certificate is marked as a CA: name that certificate with ";
            hint![own, roots]
        }
        _ => {
            let private_ca = "if the server uses a private CA, name its certificate with ";
            hint![private_ca, roots].or(Part::for_operator("name it in SSL_CERT_FILE"))
        }
    }
}
