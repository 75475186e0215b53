//! TLS with the platform's roots and any extra ones. Verification cannot be turned off.

use std::io;
use std::sync::Arc;

use mcpkeep_core::hint::{Hint, Part};
use mcpkeep_core::{Code, Error, Result, hint, text};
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
                let message = "an extra root certificate cannot be read";
                let hint = "give PEM text that starts with -----BEGIN CERTIFICATE-----";
                return Err(Error::new(Code::InvalidInput, message).with_hint(hint));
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
            Err(cause) => Err(failed_handshake(url, cause)),
        }
    }

    async fn load(&self) -> Result<TlsConnector> {
        let roots = self.extra_roots.clone();
        let loading = async {
            let config = tokio::task::spawn_blocking(|| configure(roots)).await?;
            config.map_err(io::Error::other)
        };
        let config = loading.await.map_err(|cause| {
            let hint =
                "install the system's CA certificates, or name a file of them in SSL_CERT_FILE";
            let message = format!("cannot load the root certificates: {cause}");
            Error::new(Code::Tls, message)
                .with_hint(Part::for_operator(hint))
                .with_source(cause)
        })?;
        Ok(Arc::new(config).into())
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

fn failed_handshake(url: &Url, cause: io::Error) -> Error {
    let (url, reason) = (text::display_url(url), cause.to_string());
    let error = Error::new(Code::Tls, text::excerpt(&reason, 300))
        .context(format!("the TLS handshake with {url} failed"));
    let error = match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(problem)) => error.with_hint(remedy(problem)),
        Some(rustls::Error::InvalidMessage(_)) => {
            error.with_hint("the server may speak plain HTTP: check the URL's scheme and port")
        }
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
            let remake = "the server's own certificate is marked as a CA, which cannot be trusted: \
                make one with `-addext basicConstraints=CA:FALSE`, and name it with ";
            hint![remake, roots]
        }
        _ => {
            let private_ca = "if the server uses a private CA, name its certificate with ";
            hint![private_ca, roots].or(Part::for_operator("name it in SSL_CERT_FILE"))
        }
    }
}
