//! The token endpoint's replies. Only a definite rejection may end a grant.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use mcpkeep::{Timestamp, TokenAuthMethod};
use mcpkeep_oauth::{
    Client, ClientOrigin, TokenClient, TokenError, TokenErrorKind, Tokens, refresh,
};
use url::form_urlencoded::Serializer;

use super::provider;
use crate::oracle::{CANARY, Fields, Oracle, assert_showable, tree_of};
use crate::world::{NOW, answering, block_on, reply};

const DAY: u64 = 86_400;

pub const TOKEN_REPLIES: Oracle = Oracle {
    name: "token-replies",
    rules: token_replies,
    samples: &[
        &[
            "200",
            r#"{"access_token":"a","refresh_token":"r","expires_in":"60","scope":"a,b c"}"#,
        ],
        &[
            "200",
            r#"{"authed_user":{"access_token":" a ","expires_in":1e300,"scope":["a"]}}"#,
        ],
        &[
            "400",
            r#"{"error":"invalid_grant","error_description":"CANARY-7f3a is\u001b old"}"#,
        ],
        &["503", r#"{"error":"invalid_client"}"#],
        &["200", "access_token=a&expires_in=0&error="],
    ],
};

pub const RETRY_AFTER: Oracle = Oracle {
    name: "retry-after",
    rules: retry_after,
    samples: &[
        &["7", "Sun, 09 Sep 2001 01:46:50 GMT"],
        &["90000", "1.5e400"],
    ],
};

fn refresh_with(reply: Vec<u8>) -> Result<Tokens, TokenError> {
    let client = Client {
        id: "client".to_owned(),
        secret: None,
        private_key: None,
        scopes: None,
        method: TokenAuthMethod::None,
        secret_expires_at: None,
        origin: ClientOrigin::Registered,
    };
    let token_client = TokenClient {
        provider: &provider(),
        client: &client,
        resource: None,
    };
    let cx = answering(vec![("", reply)]);
    block_on(refresh(
        &cx,
        token_client,
        &CANARY.into(),
        &[],
        Arc::new(|| true),
    ))
}

fn token_replies(mut input: Fields<'_>) -> Option<()> {
    let status = input.number_below(600).max(200);
    let body = input.rest();
    let outcome = |body: &[u8]| {
        let outcome = refresh_with(reply(status, "", body));
        outcome.map_err(|failure| (failure.kind, failure.error.message().to_owned()))
    };
    let read = outcome(body);
    let is_definite = matches!(&read, Err((kind, _)) if *kind != TokenErrorKind::Transient);
    assert!(!is_definite || matches!(status / 100, 2 | 4) && !matches!(status, 408 | 429));
    match &read {
        Ok(tokens) => {
            assert_eq!(status / 100, 2);
            assert!(
                HeaderValue::from_str(tokens.access.expose())
                    .unwrap()
                    .to_str()
                    .is_ok()
            );
            assert!(!tokens.refresh.as_ref().unwrap().expose().is_empty());
            assert!(tokens.expires_at.is_none_or(|expiry| expiry >= NOW));
        }
        Err((_, message)) => {
            assert_showable(message);
            assert!(!message.contains(CANARY), "{message}");
        }
    }

    let document = tree_of(str::from_utf8(body).ok()?)?;
    let text = |name| {
        document[name]
            .as_str()
            .filter(|text: &&str| !text.is_empty())
    };
    assert!(!is_definite || text("error").is_some());
    if let (200, None, Some(access)) = (status, text("error"), text("access_token"))
        && access.bytes().all(|byte| byte.is_ascii_graphic())
    {
        let tokens = read.as_ref().unwrap();
        assert_eq!(tokens.access.expose(), access);
        let next = text("refresh_token").unwrap_or(CANARY);
        assert_eq!(tokens.refresh, Some(next.into()));
    }

    let mut form = Serializer::new(String::new());
    for (name, value) in document.as_object()? {
        form.append_pair(name, value.as_str()?);
    }
    assert_eq!(outcome(form.finish().as_bytes()), read);
    Some(())
}

fn retry_after(mut input: Fields<'_>) -> Option<()> {
    let wait = |value: &str| {
        let reply = reply(429, &format!("retry-after: {value}\r\n"), b"");
        let failure = refresh_with(reply).unwrap_err();
        assert_eq!(failure.kind, TokenErrorKind::Transient);
        failure.error.retry_after()
    };
    let seconds = input.number_below(100_000_000) as u64;
    let then = Timestamp::from_second(NOW.as_second() + seconds as i64).unwrap();
    let date = then.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
    let expected = Some(Duration::from_secs(seconds.min(DAY)));
    assert_eq!(
        (wait(&seconds.to_string()), wait(&date)),
        (expected, expected)
    );

    let anything = input.rest_as_text()?;
    HeaderValue::from_str(anything).ok()?;
    assert!(wait(anything) <= Some(Duration::from_secs(DAY)));
    Some(())
}
