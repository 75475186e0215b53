//! Turning a URL and libpq's environment variables into the driver's settings.

use std::error::Error as _;
use std::net::IpAddr;
use std::path::Path;

use mcpkeep_core::{Error, Result};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{self, PASSED_ON, Parameters, invalid};
use super::{passfile, tls};

/// The environment variable that supplies each parameter when the URL leaves it out.
const VARIABLES: [(&str, &str); 19] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("sslcert", "PGSSLCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];
/// Where distributions put the server's socket.
const SOCKET_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/private/tmp", "/tmp"];
/// The default `connect_timeout` for several hosts, so that a silent one leaves time for the next.
const SECONDS_PER_HOST: &str = "3";

/// The settings for a connection.
pub(super) struct Config {
    pub driver: tokio_postgres::Config,
    pub tls: MakeRustlsConnect,
    /// Host, port and database, for messages.
    pub place: String,
}

impl Config {
    pub(super) fn new(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut parameters = address::parse(url)?;
        for (name, variable_name) in VARIABLES {
            let value = variable(variable_name).filter(|value| !value.is_empty());
            set_default(&mut parameters, name, value);
        }
        add_defaults(&mut parameters);
        let mode = tls::Mode::of(&parameters)?;
        Ok(Self {
            driver: driver_config(&parameters, mode)?,
            tls: tls::connector(&parameters, mode)?,
            place: address::place(&parameters),
        })
    }
}

fn set_default(parameters: &mut Parameters, name: &str, value: Option<String>) {
    if let Some(value) = value {
        parameters.entry(name.to_owned()).or_insert(value);
    }
}

fn add_defaults(parameters: &mut Parameters) {
    let host = parameters.get("hostaddr").cloned();
    let host = host.unwrap_or_else(|| default_host(parameters));
    set_default(parameters, "host", Some(host));
    set_default(parameters, "user", whoami::username().ok());
    let name = parameters.get("fallback_application_name").cloned();
    let name = name.unwrap_or_else(|| "mcpkeep".to_owned());
    set_default(parameters, "application_name", Some(name));
    if hosts(parameters).count() > 1 {
        set_default(parameters, "connect_timeout", Some(SECONDS_PER_HOST.into()));
    }
    // libpq's default, `prefer`, lets anyone on the network pose as the server.
    let mode = match parameters.get("sslrootcert").map(String::as_str) {
        Some(tls::SYSTEM_ROOTS) => "verify-full",
        _ if is_local(parameters) => "prefer",
        _ => "verify-full",
    };
    set_default(parameters, "sslmode", Some(mode.to_owned()));
    if !parameters.contains_key("password") {
        let password = passfile::find(parameters);
        set_default(parameters, "password", password);
    }
}

fn default_host(parameters: &Parameters) -> String {
    let port = parameters.get("port").map_or("5432", String::as_str);
    let has_socket = |folder: &&str| Path::new(&format!("{folder}/.s.PGSQL.{port}")).exists();
    let folder = SOCKET_FOLDERS.into_iter().find(has_socket);
    folder.unwrap_or("localhost").to_owned()
}

/// Every host name, socket folder and address that is given.
pub(super) fn hosts_and_addresses(parameters: &Parameters) -> impl Iterator<Item = &str> {
    let addresses = parameters.get("hostaddr").into_iter();
    hosts(parameters).chain(addresses.flat_map(|list| list.split(',')))
}

fn hosts(parameters: &Parameters) -> impl Iterator<Item = &str> {
    let hosts = parameters.get("host").into_iter();
    hosts.flat_map(|list| list.split(','))
}

fn is_local(parameters: &Parameters) -> bool {
    hosts_and_addresses(parameters).all(|host| {
        host.starts_with('/')
            || host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

fn driver_config(parameters: &Parameters, mode: tls::Mode) -> Result<tokio_postgres::Config> {
    let get = |name: &str| parameters.get(name).map(String::as_str);
    if !matches!(get("gssencmode"), None | Some("disable" | "prefer")) {
        return Err(bad_value("gssencmode", "disable or prefer"));
    }
    let has_several_hosts = hosts(parameters).count() > 1;
    let session = match get("target_session_attrs") {
        // The store refuses a standby, so with several hosts the driver must skip standbys.
        None | Some("any" | "primary" | "prefer-standby") if !has_several_hosts => "any",
        None | Some("any" | "primary" | "prefer-standby" | "read-write") => "read-write",
        Some(_) => return Err(bad_value("target_session_attrs", "read-write or primary")),
    };
    let renamed = [
        ("sslmode", Some(mode.for_driver())),
        ("target_session_attrs", Some(session)),
        ("keepalives_retries", get("keepalives_count")),
    ];
    let settings = PASSED_ON.map(|name| (name, get(name))).into_iter();
    let text = settings.chain(renamed).filter_map(|(name, value)| {
        let value = value?.replace('\\', r"\\").replace('\'', r"\'");
        Some(format!("{name}='{value}' "))
    });
    let parsed = text.collect::<String>().parse();
    parsed.map_err(|error: tokio_postgres::Error| {
        // The driver names the parameter, and not its value.
        let why = error.source().map(ToString::to_string).unwrap_or_default();
        let why = why.replace("keepalives_retries", "keepalives_count");
        invalid(&format!("has an {why}"), "correct it, or remove it")
    })
}

pub(super) fn bad_value(name: &str, allowed: &str) -> Error {
    let problem = format!("has a value for `{name}` that is not supported");
    invalid(&problem, &format!("write {allowed}"))
}
