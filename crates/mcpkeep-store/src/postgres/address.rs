//! Splitting a database URL into libpq's parameters. It may hold a password, so no error or log
//! repeats a value from it.

use std::collections::BTreeMap;

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result};
use percent_encoding::percent_decode_str;

/// Values under libpq's names. `host` and `port` are lists with commas, and no value is empty.
pub type Parameters = BTreeMap<String, String>;

/// The parameters that the driver reads as libpq does.
pub(super) const PASSED_ON: [&str; 16] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "options",
    "password",
    "port",
    "sslnegotiation",
    "tcp_user_timeout",
    "user",
];

/// The other parameters that are supported, for some values at least.
const READ_HERE: [&str; 19] = [
    "client_encoding",
    "fallback_application_name",
    "gssdelegation",
    "gssencmode",
    "gsslib",
    "keepalives_count",
    "krbsrvname",
    "passfile",
    "ssl_max_protocol_version",
    "ssl_min_protocol_version",
    "sslcert",
    "sslcertmode",
    "sslcompression",
    "sslcrl",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "sslsni",
    "target_session_attrs",
];
const FORM: &str = "write it like postgres://USER:PASSWORD@HOST:5432/DATABASE, \
                    and percent-encode any of @ / ? # % & in its parts";

pub(super) fn invalid(problem: &str, hint: &str) -> Error {
    Error::new(Code::InvalidInput, format!("the PostgreSQL URL {problem}")).with_hint(hint)
}

fn malformed() -> Error {
    invalid("is malformed", FORM)
}

/// The `url` crate does not suit: libpq takes several hosts, and a user with no host.
pub fn parse(text: &str) -> Result<Parameters> {
    let (_, rest) = (text.trim_end().split_once("://"))
        .filter(|_| crate::is_postgres_url(text))
        .ok_or_else(malformed)?;
    let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    // An unescaped `/`, `?` or `#` ends a password early, and errors would then show its parts as a
    // port and a path.
    if text.contains('#') || rest.contains('@') {
        return Err(malformed());
    }
    let (credentials, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let servers = servers.split(',').map(host_and_port);
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.collect::<Result<_>>()?;

    let mut parameters = Parameters::new();
    for (name, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", path.strip_prefix('/').unwrap_or(path)),
    ] {
        parameters.insert(name.to_owned(), decode(value)?);
    }
    read_query(query, &mut parameters)?;
    parameters.retain(|name, value| match name.as_str() {
        "port" => !value.trim_matches(',').is_empty(),
        _ => !value.is_empty(),
    });
    Ok(parameters)
}

fn host_and_port(server: &str) -> Result<(&str, &str)> {
    let (host, port) = match server.strip_prefix('[') {
        Some(server) => match server.split_once(']').ok_or_else(malformed)? {
            (host, "") => (host, ""),
            (host, port) => (host, port.strip_prefix(':').ok_or_else(malformed)?),
        },
        None => server.split_once(':').unwrap_or((server, "")),
    };
    match port.is_empty() || port.parse::<u16>().is_ok() {
        true => Ok((host, port)),
        false => Err(malformed()),
    }
}

fn read_query(query: &str, parameters: &mut Parameters) -> Result<()> {
    let mut follows_password = false;
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
        let (name, value) = match (decode(name)?, value) {
            (name, "true") if name == "ssl" => ("sslmode".to_owned(), "require".to_owned()),
            // Many URL builders write a space as `+`.
            (name, _) if name == "options" => (name, decode(&value.replace('+', " "))?),
            (name, _) => (name, decode(value)?),
        };
        if !PASSED_ON
            .iter()
            .chain(&READ_HERE)
            .any(|known| *known == name)
        {
            // It may be the rest of a password with an unescaped `&`.
            let name = match follows_password {
                true => "after `password`".to_owned(),
                false => format!("`{}`", excerpt(&name, 40)),
            };
            let problem = format!("has a parameter, {name}, that is not supported");
            return Err(invalid(&problem, "remove that parameter"));
        }
        follows_password = name == "password";
        parameters.insert(name, value);
    }
    Ok(())
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8().ok();
    decoded.map(String::from).ok_or_else(malformed)
}

/// Host, port and database, for messages.
pub fn place(parameters: &Parameters) -> String {
    let get = |name: &str| parameters.get(name).map(String::as_str);
    let host = get("host").unwrap_or_default();
    let port = get("port").unwrap_or("5432");
    let database = get("dbname").or(get("user")).unwrap_or_default();
    excerpt(&format!("{host}:{port}/{database}"), 200)
}
