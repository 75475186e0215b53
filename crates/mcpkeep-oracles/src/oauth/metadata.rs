//! Whatever discovery accepts is safe to sign in with, and is what the documents said.

use http::HeaderMap;
use mcpkeep_core::{OAuthSettings, is_loopback};
use mcpkeep_oauth::{Target, discover};
use mcpkeep_wire::http::AddressPolicy;
use serde_json::Value;
use url::Url;

use crate::oracle::{Fields, Oracle, assert_showable, tree_of};
use crate::world::{ORIGIN, answering, block_on, reply};

const ISSUER: &str = r#"{"issuer":"http://127.0.0.1/","token_endpoint":"https://a.test/t",
    "authorization_endpoint":"http://127.0.0.1/a?b","revocation_endpoint":"http://[::1]/r",
    "code_challenge_methods_supported":["plain","S256"],"scopes_supported":["openid",1]}"#;

pub const METADATA: Oracle = Oracle {
    name: "metadata",
    rules,
    samples: &[
        &[
            r#"{"resource":"http://127.0.0.1/mcp","scopes_supported":"a b",
            "authorization_servers":["http://127.0.0.1"]}"#,
            ISSUER,
        ],
        &["<html>", ISSUER],
    ],
};

fn rules(mut input: Fields<'_>) -> Option<()> {
    let (resource, issuer) = (input.bytes(), input.text()?);
    let cx = answering(vec![
        (
            "GET /.well-known/oauth-protected-resource",
            reply(200, "", resource),
        ),
        ("", reply(200, "", issuer.as_bytes())),
    ]);
    let url: Url = format!("{ORIGIN}/mcp").parse().unwrap();
    let target = Target {
        client_certificate: None,
        url: &url,
        headers: &HeaderMap::new(),
        address_policy: &AddressPolicy::any(),
        settings: &OAuthSettings::default(),
    };
    let mut tried = Vec::new();
    let found = block_on(discover(&cx, &target, None, &mut tried));
    tried.iter().for_each(|each| assert_showable(&each.outcome));
    let found = found.inspect_err(|e| assert_showable(e.message())).ok()?;

    let (provider, audience) = (found.provider, Url::parse(&found.resource?).unwrap());
    assert_eq!(audience.origin(), url.origin());
    assert!(matches!(audience.path().trim_end_matches('/'), "" | "/mcp"));
    assert_eq!(Url::parse(&provider.issuer).unwrap().origin(), url.origin());
    let others = [
        &provider.authorization_endpoint,
        &provider.revocation_endpoint,
    ];
    for endpoint in others
        .into_iter()
        .flatten()
        .chain([&provider.token_endpoint])
    {
        assert!(
            endpoint.scheme() == "https" || endpoint.scheme() == "http" && is_loopback(endpoint)
        );
        assert!(!endpoint.authority().contains('@') && endpoint.fragment().is_none());
    }

    // With no metadata at all, the endpoints are the defaults.
    let document = tree_of(issuer)?;
    let token_endpoint = Url::parse(document["token_endpoint"].as_str()?).ok();
    assert_eq!(token_endpoint, Some(provider.token_endpoint));
    assert_eq!(document["issuer"], provider.issuer);
    let methods = &document["code_challenge_methods_supported"];
    let is_s256 = |method: &Value| method == "S256";
    assert!(is_s256(methods) || methods.as_array().unwrap().iter().any(is_s256));
    Some(())
}
