use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use mcpkeep_core::Code;
use mcpkeep_core::hint::Part;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, SupportedProtocolVersion, server::WebPkiClientVerifier};
use tokio::io::AsyncWriteExt;
use tokio_rustls::TlsAcceptor;
use x509_cert::der::{Decode, Encode};

use super::world::*;
use crate::http::{ClientCertificate, HttpClient, HttpError, HttpOptions, Proxy};

const SECURE: &str = "https://mcp.test/mcp";

/// A client of a server that answers with the name in the certificate that it was shown.
fn client_of_server(
    authority: &Authority,
    version: &'static SupportedProtocolVersion,
    protocol: &'static [u8],
    is_optional: bool,
) -> HttpClient {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(authority.der()).unwrap();
    let mut verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    if is_optional {
        verifier = verifier.allow_unauthenticated();
    }
    let (certificate, key) = authority.issue("mcp.test");
    let mut config = rustls::ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[version])
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![certificate.into()], key.into())
        .unwrap();
    config.alpn_protocols = vec![protocol.into()];
    let (world, acceptor) = (World::new(), TlsAcceptor::from(Arc::new(config)));
    world.mount(PUBLIC, 443, move |stream| {
        let handshake = acceptor.accept(stream).into_fallible();
        tokio::spawn(async move {
            let stream = match handshake.await {
                Ok(stream) => stream,
                // Like a socket, it takes what the client writes before that reads the alert.
                Err((_, mut raw)) => {
                    return drop(tokio::io::copy(&mut raw, &mut tokio::io::sink()).await);
                }
            };
            let shown = stream.get_ref().1.peer_certificates();
            let has = |name: &str| {
                shown.is_some_and(|it| memchr::memmem::find(&it[0], name.as_bytes()).is_some())
            };
            let name = ["alice", "bobby"].into_iter().find(|name| has(name));
            serve_name(stream, protocol, name.unwrap_or("guest")).await;
        });
    });
    world.client_with(Proxy::None, &[authority])
}

async fn serve_name(mut stream: impl crate::ByteStream, protocol: &[u8], name: &'static str) {
    if protocol == b"h2" {
        let mut connection = h2::server::handshake(stream).await.unwrap();
        while let Some(Ok((_, mut reply))) = connection.accept().await {
            let body = reply.send_response(http::Response::new(()), false);
            body.unwrap().send_data(name.into(), true).unwrap();
        }
        return;
    }
    loop {
        read_head(&mut stream).await;
        let reply = format!("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n{name}");
        stream.write_all(reply.as_bytes()).await.unwrap();
    }
}

fn certificate_for(authority: &Authority, name: &str) -> ClientCertificate {
    let (certificate, key) = authority.issue(name);
    ClientCertificate::new(certificate.pem().into(), Some(key.serialize_pem().into()))
}

async fn seen_as(
    client: &HttpClient,
    certificate: Option<&ClientCertificate>,
) -> Result<String, HttpError> {
    let mut request = get(SECURE);
    request.client_certificate = certificate.cloned();
    fetch(client, request).await
}

const SETUPS: [(&SupportedProtocolVersion, &[u8]); 4] = [
    (&TLS12, b"http/1.1"),
    (&TLS12, b"h2"),
    (&TLS13, b"http/1.1"),
    (&TLS13, b"h2"),
];

#[tokio::test(start_paused = true)]
async fn a_connection_or_session_with_a_certificate_serves_only_that_certificate() {
    let authority = Authority::new();
    let [alice, bobby] = ["alice", "bobby"].map(|name| certificate_for(&authority, name));
    let callers = [
        (Some(&alice), "alice"),
        (None, "guest"),
        (Some(&bobby), "bobby"),
    ];
    for (version, protocol) in SETUPS {
        let client = client_of_server(&authority, version, protocol, true);
        for round in 0..3 {
            for (certificate, name) in callers {
                assert_eq!(seen_as(&client, certificate).await.unwrap(), name);
            }
            if round == 1 {
                client.forget_connections();
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_or_untrusted_certificate_is_named_and_nothing_has_run() {
    let authority = Authority::new();
    let untrusted = certificate_for(&Authority::new(), "alice");
    for (version, protocol) in SETUPS {
        let client = client_of_server(&authority, version, protocol, false);
        for certificate in [None, Some(&untrusted)] {
            let HttpError { error, sent } = seen_as(&client, certificate).await.unwrap_err();
            assert_eq!((error.code(), sent), (Code::Tls, false), "{error}");
            assert!(error.next_step().unwrap().has(Part::field("client_cert")));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_1_certificate_serves_either_side_but_only_with_its_own_key() {
    let [own, other] = [(); 2].map(|()| rcgen::KeyPair::generate().unwrap());
    let mut params = rcgen::CertificateParams::default();
    (params.distinguished_name).push(rcgen::DnType::CommonName, "mcp.test");
    let modern = params.self_signed(&own).unwrap();
    let mut old = x509_cert::Certificate::from_der(modern.der()).unwrap();
    old.tbs_certificate.version = x509_cert::Version::V1;
    old.tbs_certificate.extensions = None;
    let der = old.to_der().unwrap();
    let encoded = BASE64_STANDARD.encode(&der);
    let pem = format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n");

    for (servers_key, clients_key, expected) in [
        (&own, &own, Ok("guest")),
        (&other, &own, Err(Code::Tls)),
        (&own, &other, Err(Code::Tls)),
    ] {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let key = servers_key.serialize_der().try_into().unwrap();
        let key = provider.key_provider.load_private_key(key).unwrap();
        let pair = SingleCertAndKey::from(CertifiedKey::new(vec![der.clone().into()], key));
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(pair));
        let (world, acceptor) = (World::new(), TlsAcceptor::from(Arc::new(config)));
        world.mount(PUBLIC, 443, move |stream| {
            let handshake = acceptor.accept(stream);
            tokio::spawn(async move {
                if let Ok(stream) = handshake.await {
                    serve_name(stream, b"http/1.1", "guest").await;
                }
            });
        });
        let options = HttpOptions {
            extra_roots_pem: vec![pem.clone().into()],
            proxy: Proxy::None,
        };
        let client = HttpClient::new(world, options).unwrap();
        let key = Some(clients_key.serialize_pem().into());
        let seen = seen_as(
            &client,
            Some(&ClientCertificate::new(pem.clone().into(), key)),
        )
        .await;
        assert_eq!(seen.as_deref().map_err(|it| it.error.code()), expected);
    }
}

#[tokio::test]
async fn files_are_read_however_they_were_saved_and_a_bad_one_is_explained() {
    let (authority, folder) = (Authority::new(), tempfile::tempdir().unwrap());
    let client = client_of_server(&authority, &TLS13, b"h2", false);
    let (certificate, key) = authority.issue("alice");
    let (pem, key) = (certificate.pem(), key.serialize_pem());
    let with_file = async |contents: Vec<u8>| {
        let file = folder.path().join("client.pem");
        std::fs::write(&file, contents).unwrap();
        let certificate = ClientCertificate::new(file.to_str().unwrap().into(), None);
        seen_as(&client, Some(&certificate)).await
    };

    let windows = format!("\u{feff}{key}Bag Attributes\n{pem}").replace('\n', "\r\n");
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for good in [[&*pem, &key].concat().into(), windows.into(), utf16] {
        assert_eq!(with_file(good).await.unwrap(), "alice");
    }
    let other_key = authority.issue("bobby").1.serialize_pem();
    let encrypted = key.replace("PRIVATE", "ENCRYPTED PRIVATE");
    for (bad, words) in [
        (pem.clone().into(), "no private key"),
        (key.clone().into(), "no certificate"),
        ([&*pem, &other_key].concat().into(), "own key"),
        ([&*pem, &encrypted].concat().into(), "passphrase"),
        (certificate.der().to_vec(), "DER"),
    ] {
        let HttpError { error, sent } = with_file(bad).await.unwrap_err();
        let said = format!("{error} {}", error.hint().unwrap());
        assert!(said.contains(words) && !sent, "{said}");
    }
}
