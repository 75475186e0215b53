//! A spec's `token_headers`: where a pasted key goes, for a server that takes no bearer token.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result, ServerSpec};

/// Each header's name, and its value with a placeholder.
pub(crate) struct TokenHeaders(Vec<(String, String)>);

impl TokenHeaders {
    /// A header that the spec already sets needs no key.
    pub fn of(spec: &ServerSpec) -> Self {
        let is_set = |name: &str| spec.headers.keys().any(|it| it.eq_ignore_ascii_case(name));
        let all = spec.token_headers.clone().into_iter();
        Self(all.filter(|(name, _)| !is_set(name)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What a person has to give.
    pub fn request(&self) -> String {
        let names: Vec<_> = self.0.iter().map(|(name, _)| excerpt(name, 40)).collect();
        match &names[..] {
            [name] => format!("it needs a key for the header `{name}`"),
            _ => format!(
                "it needs values for the headers `{}`, in that order and with commas between them",
                names.join("`, `")
            ),
        }
    }

    /// The headers that carry a pasted token. With none named, it is a bearer token.
    pub fn carrying(&self, token: &str) -> Result<HeaderMap> {
        let bearer = [(AUTHORIZATION.to_string(), "Bearer {token}".to_owned())];
        let headers = if self.is_empty() {
            &bearer[..]
        } else {
            &self.0
        };
        let values: Vec<_> = token.splitn(headers.len(), ',').collect();
        if values.len() < headers.len() || values.contains(&"") {
            let error = Error::new(Code::InvalidInput, self.request());
            return Err(error.with_hint("write them like FIRST,SECOND"));
        }
        let unsendable = || Error::new(Code::InvalidInput, "no header can carry the token");
        let mut filled = HeaderMap::new();
        for ((name, template), value) in headers.iter().zip(values) {
            let value = template.replace(ServerSpec::TOKEN_PLACEHOLDER, value);
            let mut value = HeaderValue::try_from(value).map_err(|_| unsendable())?;
            value.set_sensitive(true);
            let name = HeaderName::try_from(name).map_err(|_| unsendable())?;
            filled.try_insert(name, value).map_err(|_| unsendable())?;
        }
        Ok(filled)
    }
}
