//! Reading the URL, libpq's variables and its password file.

use mcpkeep_core::{Code, Result};
use tokio_postgres::config::SslMode;

use super::create;
use super::database::Database;
use crate::PostgresStore;
use crate::postgres::config::Config;

fn config(url: &str) -> Result<Config> {
    Config::new(url, |_| None)
}

#[test]
fn a_bad_url_is_refused_without_a_word_of_its_password() {
    for url in [
        "postgres://me:hunter2",
        "postgres://me:12/hunter2@db/x",
        "postgres://me:12?hunter2@db/x",
        "postgres://me:12#hunter2@db/x",
        "postgres://me:a@hunter2/b@db/x",
        "postgres://me:hunter2%ff@db/x",
        "postgres://db/x?sslpassword=hunter2",
        "postgres://db/x?password=a&hunter2",
        "postgres://db/x?password=a&hunter2=b",
        "postgres://db/x?sslmode=hunter2",
        "postgres://db/x?port=hunter2",
        "mysql://me:hunter2@db/x",
    ] {
        let error = config(url).err().expect(url);
        assert_eq!(error.code(), Code::InvalidInput, "{url}");
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[test]
fn a_parameter_that_cannot_be_honoured_is_named() {
    for parameter in [
        "service=main",
        "sslmod=require",
        "require_auth=scram-sha-256",
        "gssencmode=require",
        "target_session_attrs=standby",
        "connect_timeout=soon",
        "keepalives_count=few",
        "ssl_max_protocol_version=TLSv1.1",
        "sslrootcert=/no/such/file",
        "sslcert=/no/such/file",
    ] {
        let error = config(&format!("postgres://localhost/x?{parameter}"));
        let (error, name) = (error.err().expect(parameter), parameter.split('=').next());
        let name = format!("`{}`", name.unwrap());
        assert!(error.message().contains(&name), "{parameter}: {error}");
    }
}

#[test]
fn the_systems_authorities_are_used_only_with_a_check_of_the_name() {
    for query in ["sslmode=verify-ca", "sslmode=require&sslrootcert=system"] {
        let error = config(&format!("postgres://db/x?{query}")).err().unwrap();
        assert!(error.hint().unwrap().contains("verify-full"), "{error:?}");
    }
}

#[test]
fn the_place_is_host_port_and_database() {
    for (url, expected) in [
        ("postgres://me:p%40ss@db:6/x?sslmode=require", "db:6/x"),
        ("postgresql://db:6/x?user=me&password=pass", "db:6/x"),
        ("postgres:///x?host=/run/pg&port=6", "/run/pg:6/x"),
        ("postgres://me@%2Frun%2Fpg", "/run/pg:5432/me"),
        ("postgres://me@/x?host=/run/pg", "/run/pg:5432/x"),
        ("postgres://[::1]:6,localhost:7/x", "::1,localhost:6,7/x"),
    ] {
        assert_eq!(config(url).unwrap().place, expected);
    }
}

#[test]
fn tls_is_optional_by_default_only_on_this_machine() {
    for (url, expected) in [
        ("postgres://localhost/x", SslMode::Prefer),
        ("postgres://127.0.0.2,[::1]/x", SslMode::Prefer),
        ("postgres:///x?host=/run/pg", SslMode::Disable),
        ("postgres://db/x", SslMode::Require),
        ("postgres://localhost,db/x", SslMode::Require),
        ("postgres://localhost/x?host=db", SslMode::Require),
        ("postgres://localhost?hostaddr=192.0.2.1", SslMode::Require),
    ] {
        let found = config(url).unwrap().driver.get_ssl_mode();
        assert_eq!(found, expected, "{url}");
    }
}

#[test]
fn variables_stand_in_for_what_the_url_leaves_out() {
    let variable = |name: &str| match name {
        "PGHOST" => Some("db".to_owned()),
        "PGDATABASE" => Some("overridden".to_owned()),
        "PGPASSWORD" => Some(r"a 'b' \c".to_owned()),
        "PGSSLMODE" => Some("disable".to_owned()),
        _ => None,
    };
    let Config { driver, place, .. } = Config::new("postgres:///x", variable).unwrap();
    assert_eq!(place, "db:5432/x");
    assert_eq!(driver.get_password().unwrap(), br"a 'b' \c");
    assert_eq!(driver.get_ssl_mode(), SslMode::Disable);
}

#[test]
fn the_password_file_gives_its_first_matching_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let lines = "#*:*:*:*:comment\ndb:6:x:you:yours\ndb:6\ndb:*:x:me:a\\:b\\\\\n\
                 localhost:5432:me:me:socket\ndb:*:*:*:any\n";
    std::fs::write(&file, lines).unwrap();
    for (url, expected) in [
        ("me@db:6/x", Some(r"a:b\")),
        ("me@db:6/y", Some("any")),
        ("me:given@db:6/x", Some("given")),
        ("me@%2Frun%2Fpg", Some("socket")),
        ("me@other/x", None),
    ] {
        let path = file.path().display();
        let config = config(&format!("postgres://{url}?sslmode=disable&passfile={path}"));
        let driver = config.unwrap().driver;
        assert_eq!(driver.get_password(), expected.map(str::as_bytes), "{url}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_parameters_that_providers_put_in_their_urls_work() {
    let url = Database::new().await.url;
    // The first of two hosts, at which nothing listens.
    let gone = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = format!(
        "{},{}",
        gone.local_addr().unwrap().port(),
        url.port().unwrap()
    );
    drop(gone);
    for query in [
        "connect_timeout=10",
        "target_session_attrs=read-write",
        "keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=3",
        "tcp_user_timeout=9000&channel_binding=prefer&gssencmode=disable&client_encoding=UTF8",
        "options=-c%20work_mem%3D8MB+-c+search_path=public&fallback_application_name=mine",
        &format!("host=127.0.0.1,127.0.0.1&port={ports}&target_session_attrs=primary"),
    ] {
        let store = PostgresStore::open(&format!("{url}?{query}")).await;
        create(&store.expect(query), query).await;
    }
}
