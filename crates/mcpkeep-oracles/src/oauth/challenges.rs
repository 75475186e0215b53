//! A challenge reads the same by the grammar and in each sloppy form.

use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, HeaderValue};
use mcpkeep::text::excerpt;
use mcpkeep_wire::http::Challenge;

use crate::oracle::{Fields, Oracle, assert_showable};

pub const CHALLENGES: Oracle = Oracle {
    name: "challenges",
    rules,
    samples: &[
        &[
            "read write",
            r#"Bearer error="invalid_token", resource_metadata="https://a/b""#,
        ],
        &[
            r#"é", Basic 'x'\"#,
            "Basic realm=a, bearer scope='b c' error = d;",
        ],
    ],
};

fn read(header: &[u8]) -> Option<Challenge> {
    let value = HeaderValue::from_bytes(header).ok()?;
    Challenge::from_headers(&HeaderMap::from_iter([(WWW_AUTHENTICATE, value)]))
}

fn rules(mut input: Fields<'_>) -> Option<()> {
    let (scope, anything) = (input.text()?, input.rest());
    if let Some(found) = read(anything) {
        let has = |word: &[u8]| {
            anything
                .windows(word.len())
                .any(|it| it.eq_ignore_ascii_case(word))
        };
        assert!(has(b"bearer") || has(b"resource_metadata"));
        let values = [
            found.resource_metadata,
            found.scope,
            found.error,
            found.error_description,
        ];
        values
            .iter()
            .flatten()
            .for_each(|value| assert_showable(value));
    }

    HeaderValue::from_str(scope)
        .ok()
        .filter(|_| scope.len() <= 8192)?;
    let quoted = |quote: char| {
        let escaped = scope
            .replace('\\', r"\\")
            .replace(quote, &format!("\\{quote}"));
        format!("{quote}{escaped}{quote}")
    };
    let (double, single) = (quoted('"'), quoted('\''));
    let expected = Challenge {
        scope: Some(excerpt(scope, usize::MAX)).filter(|scope| !scope.is_empty()),
        error: Some("e".to_owned()),
        ..Challenge::default()
    };
    for header in [
        format!("Bearer scope={double}, error=e"),
        format!("Basic scope=no, error={double}, BEARER Error=\"e\", Scope={double}"),
        format!("Bearer scope={double} error=e"),
        format!("Bearer realm=https://a/b, scope = {single}; error='e', DPoP error_description=no"),
    ] {
        assert_eq!(
            read(header.as_bytes()).as_ref(),
            Some(&expected),
            "{header}"
        );
    }
    assert_eq!(read(format!("Basic realm={double}").as_bytes()), None);
    Some(())
}
