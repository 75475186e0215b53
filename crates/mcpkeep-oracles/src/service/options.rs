//! Option values mean what they say, and a database URL's password is never shown.

use std::time::Duration;

use mcpkeep_cli::fuzzing::values;
use mcpkeep_store::fuzzing as address;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::oracle::{CANARY, Fields, Oracle, assert_showable};

pub const DATABASE_URLS: Oracle = Oracle {
    name: "database-urls",
    rules: database_urls,
    samples: &[
        &["p@ss/w:rd", "?sslmode=require"],
        &["12", "?port=6&user=me"],
        &["", ""],
    ],
};

pub const VALUES: Oracle = Oracle {
    name: "option-values",
    rules: option_values,
    samples: &[
        &["90", " 15m"],
        &["86401", "1e3"],
        &["7420", "[::1]:7420"],
        &["0", "10.0.0.0/8"],
        &["30", "https://a.test/b"],
        &["1", "Yes"],
    ],
};

fn database_urls(mut input: Fields<'_>) -> Option<()> {
    let (password, rest) = (input.text()?, input.text()?);
    let shown = |password: &str, rest: &str| {
        let url = format!("postgres://me:{password}{CANARY}@db:5/x{rest}");
        let read = address::parse(&url).map(|options| address::place(&options));
        let text = read.clone().unwrap_or_else(|error| format!("{error:?}"));
        assert_showable(&text);
        assert!(!text.contains(CANARY), "{text}");
        read
    };
    let escaped = utf8_percent_encode(password, NON_ALPHANUMERIC).to_string();
    assert_eq!(shown(&escaped, "").unwrap(), "db:5/x");
    let _ = shown(password, "");
    (!rest.contains(CANARY)).then(|| drop(shown(&escaped, rest)))
}

fn option_values(mut input: Fields<'_>) -> Option<()> {
    let number = input.number_below(100_000) as u64;
    let whole = |seconds| Some(Duration::from_secs(seconds));
    for (unit, seconds) in [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)] {
        assert_eq!(
            values::span(&format!("{number}{unit}")).ok(),
            whole(number * seconds)
        );
    }
    let bare = number.to_string();
    assert_eq!(values::span(&bare).is_ok(), number == 0);
    assert_eq!(
        values::seconds(&bare).ok(),
        whole(number).filter(|_| number <= 86_400)
    );
    let port = values::address(&bare)
        .ok()
        .map(|address| address.port().into());
    assert_eq!(port, Some(number).filter(|&port| port < 65_536));

    let text = input.rest_as_text()?;
    assert!(values::seconds(text).ok() <= whole(86_400));
    if values::span(text).is_ok_and(|span| !span.is_zero()) {
        assert!(text.trim().ends_with(['s', 'm', 'h', 'd']));
    }
    if let Ok(address) = values::address(text) {
        // Only an address that is written out opens the service to other machines.
        assert!(address.ip().is_loopback() || text.parse() == Ok(address));
    }
    if let Ok(range) = values::range(text) {
        assert!(text.contains('/') || range.prefix_len() == range.max_prefix_len());
        assert_eq!(values::range(&range.to_string()), Ok(range));
    }
    if let Ok(url) = values::base_url(text) {
        assert!(url.starts_with("http") && !url.contains(['?', '#', '@', ' ']));
    }
    let is_yes = ["1", "true", "yes"].contains(&text.to_lowercase().as_str());
    assert_eq!(values::boolean(text) == Ok(true), is_yes);
    Some(())
}
