use std::error::Error as _;

use mcpkeep_core::Code;
use mcpkeep_core::hint::Part;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use tokio::io::AsyncWriteExt;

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
async fn a_self_signed_certificate_is_trusted_if_it_is_named_and_otherwise_valid() {
    fn only_common_name(params: &mut CertificateParams, name: &str) {
        params.subject_alt_names.clear();
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, name);
    }
    let is_trusted = async |is_named: bool, change: fn(&mut CertificateParams)| {
        let (world, key) = (World::new(), KeyPair::generate().unwrap());
        let mut params = CertificateParams::new(["mcp.test".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        change(&mut params);
        let certificate = params.self_signed(&key).unwrap();
        let lookalike = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
        let (site, acceptor) = (hello_site().await, acceptor_of(&certificate, &key));
        world.mount(PUBLIC, 443, move |stream| {
            serve_tls(&site, &acceptor, stream)
        });
        let named = if is_named { certificate } else { lookalike };
        let options = HttpOptions {
            extra_roots_pem: vec![named.pem().into()],
            proxy: Proxy::None,
        };
        let sent = HttpClient::new(world, options)
            .unwrap()
            .send(get(SECURE))
            .await;
        sent.inspect_err(|it| assert_eq!(it.error.code(), Code::Tls))
            .is_ok()
    };

    assert!(is_trusted(true, |_| {}).await);
    assert!(is_trusted(true, |it| it.is_ca = IsCa::ExplicitNoCa).await);
    assert!(is_trusted(true, |it| only_common_name(it, "MCP.test")).await);
    assert!(!is_trusted(false, |_| {}).await);
    assert!(!is_trusted(true, |it| only_common_name(it, "other.test")).await);
    assert!(!is_trusted(true, |it| it.not_after = rcgen::date_time_ymd(2001, 1, 1)).await);
    assert!(!is_trusted(true, |it| it.not_before = rcgen::date_time_ymd(3001, 1, 1)).await);
    let for_clients = |it: &mut CertificateParams| {
        it.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ClientAuth]
    };
    assert!(!is_trusted(true, for_clients).await);
    let for_another_name = |it: &mut CertificateParams| {
        only_common_name(it, "mcp.test");
        it.subject_alt_names = vec![rcgen::SanType::DnsName("other.test".try_into().unwrap())];
    };
    assert!(!is_trusted(true, for_another_name).await);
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

#[tokio::test(start_paused = true)]
async fn a_close_without_close_notify_ends_only_a_body_that_has_no_length() {
    for (length, expected) in [
        ("", Ok("ok".into())),
        ("Content-Length: 3\r\n", Err(Code::ConnectionLost)),
    ] {
        let (world, authority) = (World::new(), Authority::new());
        let mut listener = world.listen(PUBLIC, 443);
        let client = world.client_with(Proxy::None, &[&authority]);
        let serving = async {
            let stream = listener.recv().await.unwrap();
            let mut stream = authority.acceptor("mcp.test").accept(stream).await.unwrap();
            read_head(&mut stream).await;
            let response = format!("HTTP/1.0 200 OK\r\n{length}\r\nok");
            stream.write_all(response.as_bytes()).await.unwrap();
            stream.flush().await.unwrap();
        };
        let (response, ()) = tokio::join!(client.send(get(SECURE)), serving);
        let body = response.unwrap().bytes(100).await;
        assert_eq!(body.map_err(|error| error.code()), expected);
    }
}
