//! What a host sends when it signs in to our endpoint, and an admin's patterns for URLs.

use mcpkeep_core::{ServerSpec, TenantPolicy, is_loopback};
use mcpkeep_server::fuzzing::{Client, HostRequest, Kind, Resources, Signer, Token, document_url};
use url::Url;

use crate::oracle::{Fields, Oracle, assert_showable};

pub const CLIENTS: Oracle = Oracle {
    name: "oauth-clients",
    rules: clients,
    samples: &[
        &[
            r#"{"client_name": "a\u202eb", "redirect_uris": ["http://[::1]/b"]}"#,
            "http://[::1]:7/b",
        ],
        &[
            r#"{"redirect_uris": ["https://a.test/b?c", "app://b"]}"#,
            "https://a.test/b?c",
        ],
    ],
};

pub const REQUESTS: Oracle = Oracle {
    name: "authorization-requests",
    rules: requests,
    samples: &[&["client_id=a%20b&state=%ff#&returned=1&scope="]],
};

pub const RESOURCES: Oracle = Oracle {
    name: "resources",
    rules: resources,
    samples: &[
        &["HTTPS://ours.test:443/at/mcp/a?b"],
        &["https://ours.test/at"],
    ],
};

pub const TOKENS: Oracle = Oracle {
    name: "host-tokens",
    rules: tokens,
    samples: &[&["1800000000", "18", "+"], &["7", "4", "_"]],
};

pub const URL_PATTERNS: Oracle = Oracle {
    name: "url-patterns",
    rules: url_patterns,
    samples: &[&["https://a.ours.test/mcp/b?c", "http://*:*/a*"]],
};

fn clients(mut input: Fields<'_>) -> Option<()> {
    let (document, asked) = (input.bytes(), input.text()?);
    let _ = (
        Client::registered(asked),
        document_url(asked).map(|it| Client::from_document(&it, document)),
    );
    let metadata = serde_json::from_slice(document).ok()?;
    let (client, id) = Client::register(metadata, "0", Some("secret")).ok()?;
    assert_eq!(Client::registered(&id).unwrap(), client);
    assert!(client.has_secret(Some("secret")) && !client.has_secret(None));
    assert_showable(&client.name);
    let url = client.redirect(asked)?;
    let is_exact = client.redirect_uris.iter().any(|own| own == asked);
    assert!(is_loopback(&url) || url.scheme() == "https" && is_exact);
    Some(())
}

fn requests(input: Fields<'_>) -> Option<()> {
    let request = HostRequest::from_query(input.rest())?;
    let passed_on = HostRequest::from_sign_in(&request.sign_in()).unwrap();
    let url = Url::parse(&passed_on.url("https://ours.test")).unwrap();
    assert_eq!((url.path(), url.fragment()), ("/oauth/authorize", None));
    let returned = HostRequest::from_query(url.query().unwrap().as_bytes()).unwrap();
    assert!(returned.has_returned && returned.id() == request.id());
    Some(())
}

fn resources(input: Fields<'_>) -> Option<()> {
    let (text, ours) = (input.rest_as_text()?, "https://ours.test/at");
    let path = Resources::at(ours).path_of(text)?;
    let url = Url::parse(text).unwrap();
    assert_eq!(url.origin(), Url::parse(ours).unwrap().origin());
    assert_eq!(url.path(), format!("/at{path}"));
    Some(())
}

fn tokens(mut input: Fields<'_>) -> Option<()> {
    let (signer, number) = (Signer::new(&"secret".into()), input.number_below(1 << 31));
    let is_good = |text: &str| Token::parse(text).is_some_and(|token| signer.verifies(&token));
    let mut text = signer.sign(Kind::Access, "0123456789ab", number as u64);
    assert!(is_good(&text) && Token::parse(&text).unwrap().number == number as u64);
    let (at, added) = (input.number_below(text.len()), input.rest_as_text()?);
    text.insert_str(at, added);
    assert!(is_good(&text) == added.is_empty() && !is_good(added));
    Some(())
}

fn url_patterns(mut input: Fields<'_>) -> Option<()> {
    let (text, any_pattern) = (input.text()?, input.text()?);
    let allows = |pattern: &str| {
        let mut policy = TenantPolicy::default();
        policy.allow_urls = Some(vec![pattern.to_owned()]);
        let is_allowed = policy.check_target(&ServerSpec::remote(text)).is_ok();
        assert!(!is_allowed || policy.validate().is_ok() || pattern.len() > 500);
        is_allowed
    };
    allows(any_pattern);
    let url = allows("https://*.ours.test/mcp").then(|| Url::parse(text).unwrap())?;
    assert!(url.scheme() == "https" && url.port().is_none());
    assert!(url.host_str().unwrap().ends_with(".ours.test"));
    assert_eq!(url.path_segments().unwrap().next(), Some("mcp"));
    Some(())
}
