use std::error::Error as _;

use mcpkeep_core::Code;
use mcpkeep_core::hint::Part;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

use super::world::*;
use crate::http::{HttpClient, HttpOptions, Proxy};

const SECURE: &str = "https://mcp.test/mcp";

#[tokio::test(start_paused = true)]
async fn an_extra_root_is_trusted_for_names_and_addresses_and_connections_are_reused() {
    let authority = Authority::new();
    for (name, ip, target) in [
        ("mcp.test", PUBLIC, SECURE),
        ("2001:db8::1", "2001:db8::1", "https://[2001:db8::1]/mcp"),
    ] {
        let world = World::new();
        let site = world.tls_site(ip, &authority, name).await;
        let client = world.client_with(Proxy::None, &[&authority]);
        for _ in 0..2 {
            assert_eq!(fetch(&client, post(target)).await.unwrap(), "hello");
        }
        assert_eq!(site.connections(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_authority_or_a_wrong_name_is_sent_nothing() {
    let (trusted, stranger) = (Authority::new(), Authority::new());
    for (authority, name, remedy) in [
        (&stranger, "mcp.test", Part::setting("root_certificates")),
        (
            &trusted,
            "other.test",
            Part::from(
                "use a host name that the certificate has among its subject alternative names",
            ),
        ),
    ] {
        let world = World::new();
        let site = world.tls_site(PUBLIC, authority, name).await;
        let failure = world
            .client_with(Proxy::None, &[&trusted])
            .send(post(SECURE))
            .await
            .unwrap_err();
        assert_eq!((failure.error.code(), failure.sent), (Code::Tls, false));
        assert!(failure.error.next_step().unwrap().has(remedy));
        assert!(failure.error.source().unwrap().is::<std::io::Error>());
        assert!(site.requests().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_self_signed_certificate_that_is_marked_as_a_ca_says_how_to_make_one_that_works() {
    let fetch_marked = async |is_ca| {
        let (world, key) = (World::new(), KeyPair::generate().unwrap());
        let mut params = CertificateParams::new(["mcp.test".to_owned()]).unwrap();
        params.is_ca = is_ca;
        let certificate = params.self_signed(&key).unwrap();
        let (site, acceptor) = (hello_site().await, acceptor_of(&certificate, &key));
        world.mount(PUBLIC, 443, move |stream| {
            serve_tls(&site, &acceptor, stream)
        });
        let options = HttpOptions {
            extra_roots_pem: vec![certificate.pem().into()],
            proxy: Proxy::None,
        };
        let client = HttpClient::new(world, options).unwrap();
        client.send(get(SECURE)).await.map(drop)
    };

    let refused = fetch_marked(IsCa::Ca(BasicConstraints::Unconstrained)).await;
    assert!(
        refused
            .unwrap_err()
            .error
            .hint()
            .unwrap()
            .contains("CA:FALSE")
    );
    fetch_marked(IsCa::ExplicitNoCa).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn https_to_a_plain_server_says_so() {
    let world = World::new();
    let _site = world.site(PUBLIC).await;
    let client = world.client_with(Proxy::None, &[&Authority::new()]);
    let error = client
        .send(get("https://mcp.test:80/mcp"))
        .await
        .unwrap_err()
        .error;
    assert_eq!(error.code(), Code::Tls);
    assert!(error.hint().unwrap().contains("plain HTTP"));
}

#[test]
fn an_extra_root_that_is_no_certificate_is_refused_at_once() {
    for pem in [
        "hello",
        "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
    ] {
        let options = HttpOptions {
            extra_roots_pem: vec![pem.into()],
            proxy: Proxy::None,
        };
        assert_eq!(
            HttpClient::new(World::new(), options).unwrap_err().code(),
            Code::InvalidInput
        );
    }
}

#[tokio::test(start_paused = true)]
async fn ssl_cert_file_is_trusted_and_is_read_only_when_needed() {
    let folder = tempfile::tempdir().unwrap();
    if !in_environment(&[(
        "SSL_CERT_FILE",
        folder.path().join("roots.pem").to_str().unwrap(),
    )]) {
        return;
    }
    let (world, authority) = (World::new(), Authority::new());
    let _site = world.tls_site(PUBLIC, &authority, "mcp.test").await;
    let client = world.client();
    assert_eq!(
        client.send(get(SECURE)).await.unwrap_err().error.code(),
        Code::Tls
    );
    std::fs::write(std::env::var("SSL_CERT_FILE").unwrap(), authority.pem()).unwrap();
    assert_eq!(fetch(&client, get(SECURE)).await.unwrap(), "hello");
}
