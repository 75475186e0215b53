use http::{HeaderMap, HeaderValue};
use proptest::prelude::*;

use crate::http::Challenge;

fn parse_under(name: &'static str, values: &[&str]) -> Option<Challenge> {
    let mut headers = HeaderMap::new();
    for value in values {
        headers.append(name, HeaderValue::from_bytes(value.as_bytes()).unwrap());
    }
    Challenge::from_headers(&headers)
}

fn parse(values: &[&str]) -> Option<Challenge> {
    parse_under("www-authenticate", values)
}

#[test]
fn well_formed_and_malformed_challenges_read_the_same() {
    let expected = Challenge {
        resource_metadata: Some("https://a.test/m?x=1".into()),
        scope: Some("read write".into()),
        ..Challenge::default()
    };
    let spellings: [&[&str]; 8] = [
        &[r#"Bearer resource_metadata="https://a.test/m?x=1", scope="read write""#],
        &[
            r#"Basic realm="x", scope="no", bearer Scope="read write",RESOURCE_METADATA="https://a.test/m?x=1""#,
        ],
        &[
            r#"Basic scope="no""#,
            r#"Bearer scope="read write""#,
            r#"Bearer resource_metadata="https://a.test/m?x=1""#,
        ],
        &[r#"Bearer resource_metadata=https://a.test/m?x=1, scope="read write""#],
        &[
            r#"Bearer realm="é \" scope=no" resource_metadata="https://a.test/m?x=1" scope = "read write""#,
        ],
        &["Bearer resource_metadata='https://a.test/m?x=1'; scope='read write'"],
        &[r#"Bearer, resource_metadata="https://a.test/m?x=1", scope="read write"#],
        &[
            r#"Negotiate YQ==, Bearer resource_metadata="https://a.test/m?x=1", scope="read write", DPoP error=no"#,
        ],
    ];
    for headers in spellings {
        assert_eq!(parse(headers).as_ref(), Some(&expected), "{headers:?}");
    }
    assert_eq!(
        parse_under("x-amzn-remapped-www-authenticate", spellings[0]),
        Some(expected)
    );
}

#[test]
fn only_the_bearer_scheme_is_a_challenge_with_no_parameter() {
    assert_eq!(parse(&["Bearer"]), Some(Challenge::default()));
    assert_eq!(parse(&[r#"Basic realm="Bearer of news""#]), None);
    assert_eq!(parse(&[]), None);
}

#[test]
fn resource_metadata_counts_in_any_scheme() {
    let gateway = r#"Cloudflare-Access resource_metadata="https://a.test/m""#;
    let headers: [&[&str]; 3] = [
        &[gateway],
        &["Bearer", gateway],
        &["DPoP resource_metadata=https://a.test/m"],
    ];
    for headers in headers {
        let found = parse(headers).unwrap().resource_metadata;
        assert_eq!(found.as_deref(), Some("https://a.test/m"), "{headers:?}");
    }
}

#[test]
fn values_are_unescaped_sanitized_and_never_cut_in_half() {
    let long = "x".repeat(9000);
    let header = format!(
        "Bearer error=invalid_token, error_description=\"a \\\"b\\\"\t\u{202e}\", scope=\"{long}\""
    );
    let challenge = parse(&[&header]).unwrap();
    assert_eq!(challenge.error.unwrap(), "invalid_token");
    assert_eq!(challenge.error_description.unwrap(), "a \"b\" \u{fffd}");
    assert_eq!(challenge.scope, None);
}

proptest! {
    #[test]
    fn nothing_that_follows_spoils_a_parameter(noise in "[ =,;'\"\\\\aé\u{a0}\u{2003}]{0,24}") {
        let challenge = parse(&[&format!("Bearer scope=\"read\", {noise}")]);
        prop_assert_eq!(challenge.and_then(|challenge| challenge.scope), Some("read".to_owned()));
    }
}
