//! A callback gives back what the issuer put in it, however it was pasted.

use mcpkeep_oauth::{Answer, Callback};
use url::form_urlencoded::Serializer;

use super::provider;
use crate::oracle::{Fields, Oracle, assert_showable};
use crate::world::ORIGIN;

pub const CALLBACKS: Oracle = Oracle {
    name: "callbacks",
    rules,
    samples: &[
        &["3", "a b&c", "s?=#", ORIGIN, "'http://a/?code=1&state=2#x'"],
        &[
            "40",
            "é",
            "s",
            "http://other",
            "error=access_denied&error_description=%1b&state=2",
        ],
        &[
            "9",
            "c",
            "s",
            ORIGIN,
            "/cb\\?code\\=1\\&state=2&state=3&iss=http://127.0.0.1",
        ],
    ],
};

fn rules(mut input: Fields<'_>) -> Option<()> {
    let wrap_at = input.number_below(200);
    let (code, state, issuer) = (input.text()?, input.text()?, input.text()?);
    let anything = input.rest_as_text()?;
    let lenient = mcpkeep_oauth::Provider {
        sends_iss: false,
        ..provider()
    };
    match Callback::parse(anything).and_then(|callback| callback.verify(&lenient)) {
        Ok(Answer::Code(code)) => assert!(!code.expose().is_empty()),
        Ok(Answer::Refused(error)) | Err(error) => assert_showable(error.message()),
    }

    let pairs = [
        ("x", anything),
        ("code", code),
        ("iss", issuer),
        ("state", state),
    ];
    let query = Serializer::new(String::new()).extend_pairs(pairs).finish();
    if code.is_empty() || state.is_empty() {
        assert!(Callback::parse(&query).is_err());
        return None;
    }
    let url = format!("{ORIGIN}/oauth/callback?{query}");
    let (start, end) = url.split_at(wrap_at.min(url.len()));
    for pasted in [
        format!("{start}\r\n  {end}\n"),
        format!("“{url}#_=_”"),
        url.replace('&', "\\&").replace('?', "\\?"),
        format!("?{query}"),
        query.clone(),
    ] {
        let callback = Callback::parse(&pasted).unwrap();
        assert_eq!(callback.state(), state);
        match callback.verify(&provider()) {
            Ok(Answer::Code(read)) => assert_eq!((read.expose(), issuer), (code, ORIGIN)),
            Ok(Answer::Refused(error)) => panic!("{error}"),
            Err(_) => assert_ne!(issuer, ORIGIN),
        }
    }
    assert!(Callback::parse(&format!("{url}&state=other")).is_err());
    Some(())
}
