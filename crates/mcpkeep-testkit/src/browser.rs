//! Just enough of a browser to answer a [`TestIssuer`](crate::TestIssuer)'s consent page.
//!
//! The functions here use real sockets, on loopback only. [`Browser::on`] uses a
//! [`MemoryNetwork`] instead.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use mcpkeep_wire::{ByteStream, Network};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;
use url::{Host, Position, Url};

use crate::MemoryNetwork;
use crate::site::tls;

const TIMEOUT: Duration = Duration::from_secs(90);
const MAX_REDIRECTS: usize = 10;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Allows the sign-in at `link`, and gives the callback URL without visiting it.
pub async fn approve(link: &str) -> String {
    Browser::default().approve(link).await
}

/// Denies the sign-in at `link`, and gives the callback URL without visiting it.
pub async fn decline(link: &str) -> String {
    Browser::default().decline(link).await
}

/// The status and body at `url`. Redirects are not followed.
pub async fn get(url: &str) -> (u16, String) {
    Browser::default().get(url).await
}

/// Allows the sign-in at `link`, visits the callback, and gives its status and page.
pub async fn sign_in(link: &str) -> (u16, String) {
    get(&approve(link).await).await
}

/// A complete HTTP response.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The status code.
    pub status: u16,
    /// The response's headers.
    pub headers: HeaderMap,
    /// The body, as text.
    pub body: String,
}

impl Page {
    /// A header's value, if it is there and is ASCII.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The parsed body; `null` if it is not JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

/// An HTTP client with no cookies. By default it reaches loopback addresses and no others.
#[derive(Clone, Debug, Default)]
pub struct Browser {
    network: Option<MemoryNetwork>,
}

impl Browser {
    /// A browser that touches no socket. Its visits are among the network's records.
    pub fn on(network: &MemoryNetwork) -> Self {
        let network = Some(network.clone());
        Self { network }
    }

    /// See [`approve`]. An issuer that refuses the request gives a callback URL with `error`.
    pub async fn approve(&self, link: &str) -> String {
        let callback = self.try_approve(link).await;
        callback.unwrap_or_else(|page| panic!("no consent page at {link}: {page:?}"))
    }

    /// [`approve`](Self::approve), or the page at which the sign-in came to a dead end.
    pub async fn try_approve(&self, link: &str) -> Result<String, Page> {
        self.decide(link, "allow").await
    }

    /// See [`decline`].
    pub async fn decline(&self, link: &str) -> String {
        let callback = self.decide(link, "deny").await;
        callback.unwrap_or_else(|page| panic!("no consent page at {link}: {page:?}"))
    }

    /// See [`get`].
    pub async fn get(&self, url: &str) -> (u16, String) {
        let page = self.visit("GET", url, &[], "").await;
        (page.status, page.body)
    }

    /// Any request. Panics if there is no complete response.
    pub async fn visit(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Page {
        let page = self.try_visit(method, url, headers, body).await;
        page.unwrap_or_else(|error| panic!("cannot {method} {url}: {error}"))
    }

    /// [`visit`](Self::visit), for a connection that may be refused or broken.
    pub async fn try_visit(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<Page, Failure> {
        let url = Url::parse(url)?;
        let mut request = http::Request::builder()
            .method(method)
            .uri(&url[Position::BeforePath..Position::AfterQuery])
            .header("host", &url[Position::BeforeHost..Position::AfterPort]);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let request = request.body(Full::new(Bytes::from(body.to_owned())))?;
        let exchange = async {
            let mut io = self.connect(&url).await?;
            if let Some(name) = tls::certified_name(&url) {
                io = Box::new(tls::connector().connect(name.try_into()?, io).await?);
            }
            let io = TokioIo::new(io);
            let (mut sender, connection) = hyper::client::conn::http1::handshake(io).await?;
            // Tied to this future, so that abandoning a visit hangs up.
            let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok(Page {
                status: head.status.as_u16(),
                headers: head.headers,
                body: String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned(),
            })
        };
        tokio::time::timeout(TIMEOUT, exchange).await?
    }

    async fn connect(&self, url: &Url) -> Result<Box<dyn ByteStream>, Failure> {
        let port = url.port_or_known_default().ok_or("no port")?;
        let address: IpAddr = match (url.host().ok_or("no host")?, &self.network) {
            (Host::Ipv4(address), _) => address.into(),
            (Host::Ipv6(address), _) => address.into(),
            (Host::Domain(name), Some(network)) => network.resolve(name).await?[0],
            (Host::Domain("localhost"), None) => Ipv4Addr::LOCALHOST.into(),
            (Host::Domain(_), None) => return Err("not a loopback host".into()),
        };
        match &self.network {
            Some(network) => Ok(network.dial((address, port).into()).await?),
            None if address.is_loopback() => {
                Ok(Box::new(TcpStream::connect((address, port)).await?))
            }
            None => Err("not a loopback address".into()),
        }
    }

    /// Follows `link` to the consent page, answers it, and stops at the issuer's redirect.
    async fn decide(&self, link: &str, decision: &str) -> Result<String, Page> {
        let mut url = Url::parse(link).expect("a valid link");
        for _ in 0..MAX_REDIRECTS {
            let mut page = self.visit("GET", url.as_str(), &[], "").await;
            let at_issuer = url.path().ends_with("/authorize");
            if let Some(ticket) = ticket(&page.body) {
                let form = format!("ticket={ticket}&decision={decision}");
                let headers = [("content-type", "application/x-www-form-urlencoded")];
                let action = url.join("consent").expect("a valid path");
                page = self.visit("POST", action.as_str(), &headers, &form).await;
            }
            let Some(next) = page.header("location") else {
                return Err(page);
            };
            url = url.join(next).expect("a valid redirect");
            if at_issuer {
                return Ok(url.into());
            }
        }
        panic!("too many redirects from {link}");
    }
}

fn ticket(page: &str) -> Option<&str> {
    let (_, rest) = page.split_once(r#"name="ticket" value=""#)?;
    rest.split('"').next()
}
