//! Where browsers and providers reach the service.

use std::str::FromStr;

use mcpkeep::{Code, Error, ManagerBuilder};
use url::Url;

use super::{CONNECT_PATH, client_metadata, web_url};
use crate::web::CALLBACK_PATH;
use crate::web::assets::PUBLIC_LOGO_PATH;

/// A validated `HttpOptions::public_url`. Every manager on the service's store must be configured
/// with it.
#[derive(Debug, Clone)]
pub struct PublicUrl(pub(crate) Url);

impl PublicUrl {
    /// Has the manager hand out this service's `/connect/{id}` as its sign-in links.
    pub fn configure(&self, builder: ManagerBuilder) -> ManagerBuilder {
        builder
            .connect_url(self.with_path(CONNECT_PATH))
            .redirect_uri(self.with_path(CALLBACK_PATH))
    }

    /// For [`ManagerBuilder::client_metadata_url`]. `None` if no provider would take it, as when it
    /// is not HTTPS.
    pub fn client_metadata_url(&self) -> Option<String> {
        let is_named = self.0.domain().is_some_and(|name| name != "localhost");
        (is_named && self.0.scheme() == "https").then(|| self.with_path(client_metadata::PATH))
    }

    /// For [`ManagerBuilder::logo_url`]: where the service serves its [`Brand`](crate::Brand)'s logo.
    pub fn logo_url(&self) -> String {
        self.with_path(PUBLIC_LOGO_PATH)
    }

    pub(crate) fn with_path(&self, path: &str) -> String {
        self.0.as_str().trim_end_matches('/').to_owned() + path
    }
}

impl FromStr for PublicUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let url = web_url(text).filter(|url| url.query().is_none() && url.fragment().is_none());
        url.map(Self).ok_or_else(|| {
            let message =
                "the public URL must be http or https, with no credentials, query or fragment";
            Error::new(Code::InvalidInput, message)
                .with_hint("write it like https://mcp.example.com")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_url_is_a_plain_web_address() {
        for odd in [
            "mcp.test",
            "ftp://mcp.test",
            "https://a:b@mcp.test",
            "https://mcp.test?a",
        ] {
            assert!(odd.parse::<PublicUrl>().is_err(), "{odd}");
        }
    }

    #[test]
    fn the_client_metadata_is_offered_only_where_a_provider_could_fetch_it() {
        let offered = |url: &str| url.parse::<PublicUrl>().unwrap().client_metadata_url();
        let expected = "https://mcp.test/keep/oauth/client.json";
        assert_eq!(offered("https://mcp.test/keep/").unwrap(), expected);
        for near in ["http://mcp.test", "https://localhost", "https://127.0.0.1"] {
            assert_eq!(offered(near), None, "{near}");
        }
    }
}
