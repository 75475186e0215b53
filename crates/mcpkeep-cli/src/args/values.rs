//! Reading the values of options.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use mcpkeep::IpNet;
use mcpkeep::calls::{CallDetail, Outcome};
use serde::de::DeserializeOwned;

/// The value of a flag's environment variable. Anything unrecognised is an error, never a yes.
pub fn boolean(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" => Ok(true),
        "0" | "false" | "no" => Ok(false),
        _ => Err("expected true or false"),
    }
}

/// One of `names`, read as a spec's JSON would have it.
pub fn one_of<T>(names: &[&'static str]) -> impl TypedValueParser<Value = T> + use<T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

pub fn call_detail() -> impl TypedValueParser<Value = CallDetail> {
    one_of(&["full", "summary", "off"])
}

pub fn outcome(text: &str) -> Result<Outcome, String> {
    let names = Outcome::ALL.map(|outcome| outcome.to_string());
    serde_json::from_value(text.into()).map_err(|_| format!("expected one of {}", names.join(", ")))
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .trim()
        .parse()
        .ok()
        .filter(|seconds| (0.0..=86_400.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected seconds, from 0 to 86400")
}

/// A duration with its unit. A bare number is refused, since 30 days read as 30 seconds would
/// delete every agent.
pub fn span(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let seconds = match (number.trim().parse::<u32>().map(u64::from), unit) {
        (Ok(0), "") => 0,
        (Ok(seconds), "s") => seconds,
        (Ok(minutes), "m") => minutes * 60,
        (Ok(hours), "h") => hours * 3600,
        (Ok(days), "d") => days * 86_400,
        _ => return Err("expected a whole number and a unit, such as 90s, 15m, 12h or 30d"),
    };
    Ok(Duration::from_secs(seconds))
}

pub fn range(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "expected an address, or a range such as 10.0.0.0/8")
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text);
    let on_loopback = port
        .parse()
        .map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "expected a port, or an address and port such as 127.0.0.1:7420")
}

pub fn base_url(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || "?#@".contains(c);
    let rest = text.strip_prefix("http://");
    rest.or(text.strip_prefix("https://"))
        .filter(|rest| !rest.is_empty() && !rest.starts_with('/') && !rest.contains(is_odd))
        .map(|_| text.to_owned())
        .ok_or("expected an http or https URL with no query, such as http://127.0.0.1:7420")
}

/// `path` made absolute, if it is valid Unicode.
pub fn absolute_text(path: &Path) -> Option<String> {
    Some(std::path::absolute(path).ok()?.to_str()?.to_owned())
}

/// Whether this can name an environment variable.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && text.chars().all(is_in_name)
}

pub fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
