//! An in-memory network. The testkit's own implements the trait of another build of this crate.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use http::Method;
use mcpkeep_testkit::{Reply, Site};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use url::Url;

use crate::http::{
    AddressPolicy, HttpClient, HttpError, HttpOptions, HttpRequest, HttpResponse, Proxy,
};
use crate::network::{ByteStream, Network};

pub const PUBLIC: &str = "203.0.113.1";
pub const SERVER: &str = "http://mcp.test/mcp";

enum Mount {
    Accept(Box<dyn Fn(DuplexStream) + Send>),
    Hang,
}

#[derive(Default)]
pub struct World {
    names: Mutex<HashMap<String, Vec<IpAddr>>>,
    mounts: Mutex<HashMap<SocketAddr, Mount>>,
    dialled: Mutex<Vec<String>>,
}

impl World {
    /// `mcp.test` has a public address, where nothing listens yet.
    pub fn new() -> Arc<Self> {
        let world = Arc::new(Self::default());
        world.name("mcp.test", &[PUBLIC]);
        world
    }

    pub fn client(self: &Arc<Self>) -> HttpClient {
        self.client_with(Proxy::None, &[])
    }

    pub fn client_with(self: &Arc<Self>, proxy: Proxy, trusted: &[&Authority]) -> HttpClient {
        let extra_roots_pem = trusted
            .iter()
            .map(|authority| authority.pem().into())
            .collect();
        HttpClient::new(
            self.clone(),
            HttpOptions {
                extra_roots_pem,
                proxy,
            },
        )
        .unwrap()
    }

    pub fn name(&self, name: &str, addresses: &[&str]) {
        let addresses = addresses
            .iter()
            .map(|address| address.parse().unwrap())
            .collect();
        self.names.lock().insert(name.to_owned(), addresses);
    }

    pub fn mount(&self, ip: &str, port: u16, accept: impl Fn(DuplexStream) + Send + 'static) {
        self.mounts
            .lock()
            .insert(socket(ip, port), Mount::Accept(Box::new(accept)));
    }

    pub fn hang(&self, ip: &str, port: u16) {
        self.mounts.lock().insert(socket(ip, port), Mount::Hang);
    }

    /// A site on port 80 that answers `/mcp` with `hello`.
    pub async fn site(&self, ip: &str) -> Site {
        let site = hello_site().await;
        let served = site.clone();
        self.mount(ip, 80, move |stream| served.serve_http(stream));
        site
    }

    /// The same on port 443, with a certificate for `name`.
    pub async fn tls_site(&self, ip: &str, authority: &Authority, name: &str) -> Site {
        let site = hello_site().await;
        let (served, acceptor) = (site.clone(), authority.acceptor(name));
        self.mount(ip, 443, move |stream| serve_tls(&served, &acceptor, stream));
        site
    }

    /// The server's ends of the connections to an address, for a test that writes each byte itself.
    pub fn listen(&self, ip: &str, port: u16) -> mpsc::UnboundedReceiver<DuplexStream> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.mount(ip, port, move |stream| drop(sender.send(stream)));
        receiver
    }

    pub fn dialled(&self) -> Vec<String> {
        self.dialled.lock().clone()
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("World")
    }
}

#[async_trait]
impl Network for World {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        self.names
            .lock()
            .get(host)
            .cloned()
            .ok_or_else(|| io::Error::other("no such host"))
    }

    async fn dial(&self, address: SocketAddr) -> io::Result<Box<dyn ByteStream>> {
        self.dialled.lock().push(address.to_string());
        match self.mounts.lock().get(&address) {
            Some(Mount::Accept(accept)) => {
                let (ours, theirs) = tokio::io::duplex(64 * 1024);
                accept(theirs);
                return Ok(Box::new(ours));
            }
            Some(Mount::Hang) => {}
            None => return Err(io::ErrorKind::ConnectionRefused.into()),
        }
        std::future::pending().await
    }
}

/// A private certificate authority.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, "test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn der(&self) -> rustls::pki_types::CertificateDer<'static> {
        self.0.der().clone()
    }

    /// A certificate for a server or a client, and its key.
    pub fn issue(&self, name: &str) -> (rcgen::Certificate, KeyPair) {
        use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    pub fn acceptor(&self, name: &str) -> TlsAcceptor {
        let (certificate, key) = self.issue(name);
        acceptor_of(&certificate, &key)
    }

    /// It prefers HTTP/2, and takes HTTP/1.1.
    pub fn http2_acceptor(&self, name: &str) -> TlsAcceptor {
        let mut config = rustls::ServerConfig::clone(self.acceptor(name).config());
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Arc::new(config).into()
    }
}

pub fn acceptor_of(certificate: &rcgen::Certificate, key: &KeyPair) -> TlsAcceptor {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            key.serialize_der().try_into().unwrap(),
        )
        .unwrap();
    Arc::new(config).into()
}

pub async fn hello_site() -> Site {
    let site = Site::blank().await;
    site.intercept_path("/mcp").reply(Reply::text(200, "hello"));
    site
}

pub fn serve_tls(site: &Site, acceptor: &TlsAcceptor, stream: impl ByteStream) {
    let (site, handshake) = (site.clone(), acceptor.accept(stream));
    tokio::spawn(async move { handshake.await.map(|stream| site.serve_http(stream)) });
}

fn socket(ip: &str, port: u16) -> SocketAddr {
    SocketAddr::new(ip.parse().unwrap(), port)
}

pub fn url(text: &str) -> Url {
    text.parse().unwrap()
}

pub fn get(target: &str) -> HttpRequest {
    get_within(target, AddressPolicy::any())
}

pub fn get_within(target: &str, address_policy: AddressPolicy) -> HttpRequest {
    HttpRequest::new(Method::GET, url(target), address_policy)
}

pub fn post(target: &str) -> HttpRequest {
    let mut request = HttpRequest::new(Method::POST, url(target), AddressPolicy::any());
    request
        .headers
        .insert("authorization", "Bearer a-token".parse().unwrap());
    request.body = "payload".into();
    request
}

/// The whole body of the reply.
pub async fn fetch(client: &HttpClient, request: HttpRequest) -> Result<String, HttpError> {
    let body = client.send(request).await?.bytes(1 << 20).await.unwrap();
    Ok(String::from_utf8(body.to_vec()).unwrap())
}

/// The response of a server that sends `reply`, and that server.
pub async fn response_to(reply: Reply) -> (HttpResponse, Site) {
    let world = World::new();
    let site = world.site(PUBLIC).await;
    site.intercept_path("/it").reply(reply);
    (
        world
            .client()
            .send(get("http://mcp.test/it"))
            .await
            .unwrap(),
        site,
    )
}

pub async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    head
}

/// Takes the next connection and answers its first request with these bytes.
pub async fn answer(
    listener: &mut mpsc::UnboundedReceiver<DuplexStream>,
    bytes: &str,
) -> DuplexStream {
    let mut stream = listener.recv().await.unwrap();
    read_head(&mut stream).await;
    stream.write_all(bytes.as_bytes()).await.unwrap();
    stream
}

/// Runs the calling test again in a process whose proxy and certificate variables are only these.
/// True in that process, and false in this one once the other has passed.
pub fn in_environment(variables: &[(&str, &str)]) -> bool {
    const MARK: &str = "HTTP_TEST_CHILD";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    for name in [
        "ALL_PROXY",
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "NO_PROXY",
        "SSL_CERT_DIR",
    ] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    command.args(["--exact", std::thread::current().name().unwrap()]);
    let output = command
        .env(MARK, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
    false
}
