//! A host's authorization request, on its way through the operator's platform as a `sign_in`.
//!
//! Anyone can send such a request, so none is stored: the `sign_in` holds all of it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcpkeep_core::digest;
use url::form_urlencoded::{Serializer, parse};

pub(crate) const AUTHORIZE_PATH: &str = "/oauth/authorize";
const PREFIX: &str = "host-";
/// Set by a page link, so that a browser is not sent to the platform again and again.
const RETURNED: &str = "returned";
/// As a `sign_in`, it still fits the 8 KiB that proxies allow a request line.
const MAX_BYTES: usize = 5000;

#[derive(Debug, PartialEq)]
pub struct HostRequest {
    /// Encoded in one way, whatever way it came in. Parameters with no value are left out.
    pub query: String,
    pub has_returned: bool,
}

impl HostRequest {
    /// `None` if it is too long.
    pub fn from_query(query: &[u8]) -> Option<Self> {
        let pairs = parse(query).filter(|(name, value)| name != RETURNED && !value.is_empty());
        let request = Self {
            query: Serializer::new(String::new()).extend_pairs(pairs).finish(),
            has_returned: parse(query).any(|(name, _)| name == RETURNED),
        };
        (request.query.len() <= MAX_BYTES).then_some(request)
    }

    pub fn from_sign_in(sign_in: &str) -> Option<Self> {
        let encoded = sign_in.strip_prefix(PREFIX)?;
        Self::from_query(&BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?)
    }

    pub fn sign_in(&self) -> String {
        format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(&self.query))
    }

    /// What a login that is for this request alone records.
    pub fn id(&self) -> String {
        digest([PREFIX, &self.query])
    }

    /// Where a browser goes on once it is logged in.
    pub fn url(&self, base_url: &str) -> String {
        format!("{base_url}{AUTHORIZE_PATH}?{}&{RETURNED}=1", self.query)
    }
}
