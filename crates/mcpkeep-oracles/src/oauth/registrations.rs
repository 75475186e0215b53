//! A registration's reply gives the client that it names, or an error that shows no secret.

use http::HeaderMap;
use mcpkeep::TokenAuthMethod;
use mcpkeep_core::OAuthSettings;
use mcpkeep_oauth::{Target, discover, register};
use mcpkeep_wire::http::AddressPolicy;

use crate::oracle::{CANARY, Fields, Oracle, assert_showable, tree_of};
use crate::world::{ORIGIN, answering, block_on, reply};

const ISSUER: &[u8] = br#"{"issuer":"http://127.0.0.1","token_endpoint":"http://127.0.0.1/t",
    "authorization_endpoint":"http://127.0.0.1/a","registration_endpoint":"http://127.0.0.1/r",
    "code_challenge_methods_supported":["S256"]}"#;

pub const REGISTRATIONS: Oracle = Oracle {
    name: "registrations",
    rules,
    samples: &[
        &[
            "201",
            r#"{"client_id":"c","client_secret":"CANARY-7f3a","client_secret_expires_at":1e300,
            "token_endpoint_auth_method":"private_key_jwt"}"#,
        ],
        &[
            "200",
            r#"{"client_id":"c","token_endpoint_auth_method":"client_secret_post"}"#,
        ],
        &[
            "400",
            r#"{"error":"invalid_redirect_uri","error_description":"no\u001b"}"#,
        ],
    ],
};

fn rules(mut input: Fields<'_>) -> Option<()> {
    let (status, body) = (input.number_below(600).max(200), input.rest());
    let cx = answering(vec![
        ("POST /r", reply(status, "", body)),
        ("oauth-authorization-server", reply(200, "", ISSUER)),
        ("", reply(404, "", b"")),
    ]);
    let target = Target {
        client_certificate: None,
        url: &format!("{ORIGIN}/mcp").parse().unwrap(),
        headers: &HeaderMap::new(),
        address_policy: &AddressPolicy::any(),
        settings: &OAuthSettings::default(),
    };
    let found = block_on(discover(&cx, &target, None, &mut Vec::new())).unwrap();
    let outcome = block_on(register(
        &cx,
        &found,
        target.settings,
        ORIGIN,
        "oracle".into(),
        &[],
    ));
    let document = str::from_utf8(body).ok().and_then(tree_of);
    let text = |name| {
        let text = document.as_ref()?[name].as_str();
        text.filter(|text: &&str| !text.is_empty())
    };
    let client = outcome.inspect_err(|error| {
        assert_showable(error.message());
        let may_quote = status / 100 != 2 || text("error").is_some();
        assert!(may_quote || !error.message().contains(CANARY));
        assert!(!matches!(status, 200 | 201) || text("client_id").is_none());
    });
    let client = client.ok()?;
    assert_eq!(status / 100, 2);
    assert_ne!(client.method, TokenAuthMethod::PrivateKeyJwt);
    assert!(client.secret.is_some() || client.method == TokenAuthMethod::None);
    document.as_ref()?;
    assert_eq!(Some(&*client.id), text("client_id"));
    assert_eq!(client.secret, text("client_secret").map(Into::into));
    Some(())
}
