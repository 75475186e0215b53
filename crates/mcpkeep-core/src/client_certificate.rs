//! The rules for a spec's `client_cert` and `client_key`.

use std::path::Path;

use crate::hint::Part;
use crate::spec::invalid;
use crate::{Code, Error, Result, ServerSpec, hint};

/// Whether a certificate or key is given as its text. If not, it is the path of a file.
pub fn is_pem(value: &str) -> bool {
    value.contains("-----BEGIN")
}

/// The fields that name a file, with their paths.
fn files(spec: &ServerSpec) -> impl Iterator<Item = (&'static str, &str)> {
    let fields = [
        ("client_cert", &spec.client_cert),
        ("client_key", &spec.client_key),
    ];
    fields
        .into_iter()
        .filter_map(|(field, value)| Some((field, value.as_ref()?.expose())))
        .filter(|(_, value)| !is_pem(value))
}

/// Errors quote no value, since one may be a key.
pub(crate) fn validate(spec: &ServerSpec, url: &str) -> Result<()> {
    if spec.client_cert.is_none() && spec.client_key.is_some() {
        let hint = hint!["give its certificate with ", Part::field("client_cert")];
        return Err(invalid("there is a client key and no certificate", hint));
    }
    if spec.client_cert.is_some() && url.trim().to_ascii_lowercase().starts_with("http:") {
        let message = "a client certificate needs TLS";
        return Err(invalid(message, "use the server's https:// URL"));
    }
    // Each host starts mcpkeep in a folder of its own choice.
    match files(spec).find(|(_, path)| !path.starts_with("${") && Path::new(path).is_relative()) {
        Some((field, _)) => Err(invalid(
            format!("`{field}` is neither PEM text nor the whole path of a file"),
            "give text that begins with -----BEGIN, or an absolute path",
        )),
        None => Ok(()),
    }
}

impl ServerSpec {
    /// Fails if it names a certificate or key file, which only a trusted author may.
    #[doc(hidden)]
    pub fn refuse_certificate_files(&self) -> Result<()> {
        let Some((field, _)) = files(self).next() else {
            return Ok(());
        };
        let message = format!("`{field}` names a file, and this server's author is not trusted");
        Err(Error::new(Code::NotTrusted, message).with_hint("give the PEM text itself"))
    }
}
