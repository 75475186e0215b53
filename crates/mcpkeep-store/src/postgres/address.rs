//! The database URL. It may hold a password, so no error or log repeats any of it.

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result};
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use url::Url;

/// The driver would log any other with its value, and ignore what it asks for.
const PARAMETERS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];
const FORM: &str = "write it like postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=verify-full, \
                    and percent-encode any of @ / ? # % in its parts";

pub(super) fn is_url(text: &str) -> bool {
    text.starts_with("postgres://") || text.starts_with("postgresql://")
}

pub(super) fn parse(text: &str) -> Result<PgConnectOptions> {
    let invalid = |problem: &str, hint: &str| {
        Error::new(Code::InvalidInput, format!("the PostgreSQL URL {problem}")).with_hint(hint)
    };
    let malformed = || invalid("is malformed", FORM);
    let url = Url::parse(text).ok().filter(|_| is_url(text));
    let url = url.ok_or_else(malformed)?;
    // An unescaped character ends a password early, and its parts pass for a port and a path.
    let rest = [url.path(), url.query().unwrap_or_default()];
    if url.fragment().is_some() || rest.iter().any(|part| part.contains('@')) {
        return Err(malformed());
    }
    if (url.query_pairs()).any(|(name, _)| !PARAMETERS.contains(&&*name)) {
        let hint = format!("use only {}", PARAMETERS.join(", "));
        return Err(invalid("has a parameter that is not supported", &hint));
    }
    let mut options = PgConnectOptions::from_url(&url).map_err(|_| malformed())?;
    if options.get_application_name().is_none() {
        options = options.application_name("mcpkeep");
    }
    Ok(options.disable_statement_logging())
}

/// Host, port and database, for messages.
pub(super) fn place(options: &PgConnectOptions) -> String {
    let socket = options.get_socket().map(|path| path.to_string_lossy());
    let host = socket.as_deref().unwrap_or(options.get_host());
    let database = options.get_database().unwrap_or(options.get_username());
    excerpt(&format!("{host}:{}/{database}", options.get_port()), 200)
}

#[cfg(test)]
mod tests {
    use super::*;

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
            "postgres://db/x?sslmode=hunter2",
            "mysql://me:hunter2@db/x",
        ] {
            let error = parse(url).unwrap_err();
            assert_eq!(error.code(), Code::InvalidInput, "{url}");
            assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
        }
    }

    #[test]
    fn the_place_is_host_port_and_database() {
        for (url, expected) in [
            ("postgres://me:p%40ss@db:6/x?sslmode=require", "db:6/x"),
            ("postgresql://db:6/x?user=me&password=pass", "db:6/x"),
            ("postgres:///x?host=/run/pg&port=6", "/run/pg:6/x"),
        ] {
            assert_eq!(place(&parse(url).unwrap()), expected);
        }
    }
}
