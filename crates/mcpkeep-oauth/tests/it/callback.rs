use mcpkeep_core::{Code, Result};
use mcpkeep_oauth::{Answer, Callback, Provider};
use mcpkeep_wire::http::AddressPolicy;

use crate::fixture::assert_fails;

fn code_of(pasted: &str, sends_iss: bool) -> Result<String> {
    let provider = Provider {
        issuer: "https://as.test".into(),
        named_as: Some("https://as.test/".into()),
        authorization_endpoint: None,
        token_endpoint: "https://as.test/token".parse().unwrap(),
        revocation_endpoint: None,
        sends_iss,
        address_policy: AddressPolicy::public(),
        client_certificate: None,
    };
    let callback = Callback::parse(pasted)?;
    assert_eq!(callback.state(), "s-1");
    match callback.verify(&provider)? {
        Answer::Code(code) => Ok(code.expose().to_owned()),
        Answer::Refused(error) => Err(error),
    }
}

#[test]
fn a_paste_survives_what_terminals_and_people_do_to_it() {
    let pastes = [
        "http://127.0.0.1:1/cb?code=a%3Fb&state=s-1",
        "  'http://127.0.0.1:1/cb?code=a%3Fb&state=s-1'\n",
        "\"http://127.0.0.1:1/cb\\?code\\=a%3Fb\\&state\\=s-1\"",
        "<127.0.0.1:1/cb?code=a%3F\r\n  b&state=s-1#_=_>",
        "https://app.test/t=1/cb?x=1&x=2&code=a?b&state=s-1",
        "/cb?code=a%3Fb&state=s-1",
        "?code=a%3Fb&state=s-1",
        "code=a?b&state=s-1",
        "next=https://app.test/?a&code=a?b&state=s-1",
    ];
    for pasted in pastes {
        assert_eq!(code_of(pasted, false).as_deref(), Ok("a?b"), "{pasted}");
    }
}

#[test]
fn a_callback_that_is_incomplete_or_ambiguous_is_refused() {
    let long = format!("state=s-1&code={}", "a".repeat(40_000));
    let pastes = [
        "",
        "just-a-code",
        "code=a",
        "code=a&state=",
        "state=s-1",
        "code=a&code=b&state=s-1",
        "code=a&state=s-1&st%61te=2",
        "code=a&state=s-1&iss=https://as.test&iss=b",
        &long,
    ];
    for pasted in pastes {
        assert_fails(
            code_of(pasted, false),
            Code::InvalidCallback,
            &["the whole address"],
        );
    }
}

#[test]
fn iss_is_compared_exactly_whenever_it_is_there_and_demanded_when_promised() {
    for promised in [true, false] {
        assert!(code_of("code=a&state=s-1&iss=https%3A%2F%2Fas.test", promised).is_ok());
        assert_eq!(code_of("code=a&state=s-1", promised).is_err(), promised);
        for other in [
            "https://evil.test",
            "https://as.test/",
            "https://AS.test",
            "https://as.test:443",
            "",
        ] {
            assert_fails(
                code_of(&format!("code=a&state=s-1&iss={other}"), promised),
                Code::InvalidCallback,
                &[],
            );
        }
    }
}

#[test]
fn an_error_from_the_wrong_issuer_is_neither_believed_nor_shown() {
    let error = code_of(
        "error=access_denied&error_description=phone+us&state=s-1&iss=https://evil.test",
        true,
    )
    .unwrap_err();
    assert_eq!(error.code(), Code::InvalidCallback);
    assert!(
        !format!("{error:?}").contains("phone") && !format!("{error:?}").contains("access_denied")
    );
}

#[test]
fn a_refusal_says_why_in_safe_words_and_names_what_would_help() {
    let refusal = |query: &str| code_of(&format!("code=a&state=s-1&error={query}"), false);
    assert_fails(
        refusal("access_denied&error_description=no%1B%0Athanks"),
        Code::SignInDeclined,
        &["(no\u{fffd} thanks)"],
    );
    assert_fails(
        refusal("consent_required"),
        Code::SignInFailed,
        &["`oauth.no_consent_prompt`"],
    );
    let long = refusal(&format!("x&error_description={}", "a".repeat(9000))).unwrap_err();
    assert!(long.message().len() < 500);
}
