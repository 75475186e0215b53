//! TLS with the platform's roots and any extra ones. Verification cannot be turned off.

use std::io;
use std::sync::Arc;

use mcpkeep_core::{Code, Error, Result, text};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use url::Url;

use crate::network::ByteStream;

type Roots = Vec<CertificateDer<'static>>;

pub(super) struct Tls {
    extra_roots: Roots,
    /// Loading the platform's roots takes tens of milliseconds, and many runs never need them.
    connector: OnceCell<TlsConnector>,
}

impl Tls {
    pub fn new(extra_roots_pem: &[Vec<u8>]) -> Result<Self> {
        let mut extra_roots = Roots::new();
        for pem in extra_roots_pem {
            let roots = CertificateDer::pem_slice_iter(pem)
                .collect::<Result<Roots, _>>()
                .unwrap_or_default();
            if roots.is_empty() || !roots.iter().all(is_usable) {
                return Err(Error::new(
                    Code::InvalidInput,
                    "an extra root certificate cannot be read",
                )
                .with_hint("give PEM text that starts with -----BEGIN CERTIFICATE-----"));
            }
            extra_roots.extend(roots);
        }
        Ok(Self {
            extra_roots,
            connector: OnceCell::new(),
        })
    }

    pub async fn secure(
        &self,
        stream: Box<dyn ByteStream>,
        url: &Url,
    ) -> Result<Box<dyn ByteStream>> {
        let connector = self.connector.get_or_try_init(|| self.load()).await?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let handshake = async {
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            connector.connect(name, stream).await
        };
        match handshake.await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(cause) => Err(failed_handshake(url, &cause)),
        }
    }

    async fn load(&self) -> Result<TlsConnector> {
        let roots = self.extra_roots.clone();
        let loaded = match tokio::task::spawn_blocking(|| configure(roots)).await {
            Ok(loaded) => loaded.map_err(|cause| cause.to_string()),
            Err(cause) => Err(cause.to_string()),
        };
        loaded
            .map(|config| Arc::new(config).into())
            .map_err(|cause| {
                Error::new(
                    Code::Tls,
                    format!("cannot load the root certificates: {cause}"),
                )
                .with_hint(
                    "install the system's CA certificates, or name a file of them in SSL_CERT_FILE",
                )
            })
    }
}

fn is_usable(root: &CertificateDer<'_>) -> bool {
    RootCertStore::empty().add(root.clone()).is_ok()
}

fn configure(mut roots: Roots) -> Result<ClientConfig, rustls::Error> {
    // Elsewhere the platform's verifier reads the variable itself.
    if cfg!(any(windows, target_vendor = "apple"))
        && let Some(file) = std::env::var_os("SSL_CERT_FILE")
    {
        let found = CertificateDer::pem_file_iter(file)
            .map_err(|cause| rustls::Error::General(format!("SSL_CERT_FILE: {cause}")))?;
        roots.extend(found.map_while(Result::ok).filter(is_usable));
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = Verifier::new_with_extra_roots(roots, provider.clone())?;
    // rustls calls every verifier but its own dangerous, the platform's included.
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

fn failed_handshake(url: &Url, cause: &io::Error) -> Error {
    let reason = text::excerpt(&cause.to_string(), 300);
    let error = Error::new(
        Code::Tls,
        format!(
            "the TLS handshake with {} failed: {reason}",
            text::display_url(url)
        ),
    );
    match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(flaw)) => error.with_hint(remedy(flaw)),
        Some(rustls::Error::InvalidMessage(_)) => {
            error.with_hint("the server may speak plain HTTP: check the URL's scheme and port")
        }
        _ => error,
    }
}

/// Trusting another root mends only one kind of flaw.
fn remedy(flaw: &CertificateError) -> &'static str {
    use CertificateError::{
        Expired, ExpiredContext, NotValidForName, NotValidForNameContext, NotValidYet,
        NotValidYetContext, Other,
    };
    match flaw {
        NotValidForName | NotValidForNameContext { .. } => {
            "use a host name that the certificate has among its subject alternative names"
        }
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
            "check this machine's clock, or have the certificate renewed"
        }
        // What `openssl req -x509` makes by default. rustls does not export the error's type.
        Other(cause) if format!("{cause:?}").contains("CaUsedAsEndEntity") => {
            "the server's own certificate is marked as a CA, which cannot be trusted: make one with \
             `-addext basicConstraints=CA:FALSE`, and name it with --ca-file"
        }
        _ => {
            "if the server uses a private CA, name a file with its certificate with --ca-file, or \
             in MCPKEEP_CA_FILE or SSL_CERT_FILE"
        }
    }
}
