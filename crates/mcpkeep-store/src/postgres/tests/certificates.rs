//! What each `sslmode` accepts, on servers with certificates of the test's own.

use std::process::Command;

use mcpkeep_core::{Code, Error, Result};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
};
use tempfile::TempDir;
use url::Url;

use super::database::Database;
use crate::{PostgresStore, Store};

/// Names that count as other machines. `hostaddr` keeps every connection on loopback.
const NAMED: &str = "hostaddr=127.0.0.1&host=db.test";
const MISNAMED: &str = "hostaddr=127.0.0.1&host=other.test";

/// A server for `db.test`, which runs until it is dropped.
struct TlsServer {
    url: Url,
    folder: TempDir,
}

impl TlsServer {
    fn start(certificate: &Certificate, key: &KeyPair) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("server.crt"), certificate.pem()).unwrap();
        std::fs::write(folder.path().join("server.key"), key.serialize_pem()).unwrap();
        let url = script("new", &folder).trim().parse().unwrap();
        Self { url, folder }
    }

    /// The parameter that makes this the only root.
    fn trusting(&self, name: &str, root: &Certificate) -> String {
        let path = self.folder.path().join(name);
        std::fs::write(&path, root.pem()).unwrap();
        format!("sslrootcert={}", path.display())
    }
}

impl Drop for TlsServer {
    fn drop(&mut self) {
        script("crash", &self.folder);
    }
}

fn script(action: &str, folder: &TempDir) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/postgres");
    let output = Command::new(script).arg(action).arg(folder.path()).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

async fn open(url: &Url, query: &str) -> Result<()> {
    let store = PostgresStore::open(&format!("{url}?{query}")).await?;
    store.head().await.map(drop)
}

async fn assert_accepted(url: &Url, queries: impl IntoIterator<Item = String>) {
    for query in queries {
        open(url, &query).await.expect(&query);
    }
}

async fn assert_refused(url: &Url, queries: impl IntoIterator<Item = String>) {
    for query in queries {
        let error: Error = open(url, &query).await.expect_err(&query);
        assert_eq!(error.code(), Code::StoreUnavailable, "{query}: {error}");
        let hint = error.hint().unwrap();
        for advice in ["sslrootcert=PATH", "sslmode=require", "sslmode=disable"] {
            assert!(hint.contains(advice), "{query}: {error:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_certificate_is_checked_by_default_and_whenever_a_root_is_named() {
    let (signer, key) = (authority("signer.test"), KeyPair::generate().unwrap());
    let params = CertificateParams::new(["db.test".to_owned()]).unwrap();
    let server = TlsServer::start(&params.signed_by(&key, &signer).unwrap(), &key);
    let right = server.trusting("right.pem", signer.as_ref());
    let wrong = server.trusting("wrong.pem", authority("stranger.test").as_ref());

    let accepted = [
        format!("{NAMED}&{right}"),
        format!("{NAMED}&{right}&sslmode=verify-full&ssl_max_protocol_version=TLSv1.2"),
        format!("{MISNAMED}&{right}&sslmode=verify-ca"),
        format!("{MISNAMED}&{right}&sslmode=require"),
        format!("{MISNAMED}&sslmode=require&channel_binding=require"),
        format!("{MISNAMED}&{wrong}&sslmode=disable"),
        "channel_binding=require".to_owned(),
    ];
    assert_accepted(&server.url, accepted).await;
    let refused = [
        NAMED.to_owned(),
        "sslrootcert=system".to_owned(),
        format!("{MISNAMED}&{right}"),
        format!("{NAMED}&{wrong}&sslmode=require"),
        format!("{MISNAMED}&{wrong}&sslmode=verify-ca"),
        format!("{NAMED}&{wrong}&sslmode=verify-full"),
    ];
    assert_refused(&server.url, refused).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_self_signed_certificate_is_accepted_as_its_own_root() {
    let own = authority("db.test");
    let server = TlsServer::start(own.as_ref(), own.key());
    let right = server.trusting("right.pem", own.as_ref());
    let wrong = server.trusting("wrong.pem", authority("db.test").as_ref());

    let accepted = [
        format!("{NAMED}&{right}"),
        format!("{MISNAMED}&{right}&sslmode=require"),
    ];
    assert_accepted(&server.url, accepted).await;
    let refused = [
        format!("{MISNAMED}&{right}"),
        format!("{NAMED}&{wrong}&sslmode=require"),
    ];
    assert_refused(&server.url, refused).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn another_machine_without_tls_is_used_only_if_the_url_says_so() {
    let url = Database::new().await.url;
    assert_refused(&url, [NAMED.to_owned()]).await;
    let modes = ["disable", "prefer"].map(|mode| format!("{NAMED}&sslmode={mode}"));
    assert_accepted(&url, modes).await;
    let unbound = open(&url, "channel_binding=require").await.unwrap_err();
    assert!(unbound.message().contains("channel binding"), "{unbound}");
}
