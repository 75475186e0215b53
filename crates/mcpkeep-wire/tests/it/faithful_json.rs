//! JSON, objects and messages keep their text.

use mcpkeep_wire::{Capabilities, Frame, Json, Message, Object, RpcError};
use proptest::prelude::*;
use serde_json::json;

use crate::client::{capabilities, object};

/// Any Unicode, every escape, and lone surrogates.
fn string() -> impl Strategy<Value = String> {
    r#""([^"\\\x00-\x1f]|[\[\]{},: ]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}|\\ud[89a-f]00){0,8}""#
}

fn value() -> impl Strategy<Value = String> {
    let scalar = prop_oneof![
        string(),
        "true|false|null",
        r"-?(0|[1-9][0-9]{0,35})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,4})?",
    ];
    scalar.prop_recursive(4, 32, 4, |inner| {
        let element = (" ?", inner.clone()).prop_map(|(space, value)| space + &value);
        let member = (string(), " ?: ?", inner).prop_map(|(key, colon, v)| key + &colon + &v);
        prop_oneof![
            prop::collection::vec(element, 0..4).prop_map(|all| format!("[{}]", all.join(","))),
            prop::collection::vec(member, 0..4).prop_map(|all| format!("{{{}}}", all.join(","))),
        ]
    })
}

/// Compact at the top, with distinct keys.
fn members() -> impl Strategy<Value = String> {
    prop::collection::vec((string(), value()), 1..24).prop_map(|members| {
        let numbered = members.iter().enumerate();
        let texts =
            numbered.map(|(place, (key, value))| format!("\"{place}.{}:{value}", &key[1..]));
        format!("{{{}}}", Vec::from_iter(texts).join(","))
    })
}

proptest! {
    #[test]
    fn a_value_keeps_its_text(text in value()) {
        let json = Json::parse(format!(" {text}\n")).unwrap();
        prop_assert_eq!(json.as_str(), &text);
        prop_assert_eq!(serde_json::to_string(&json).unwrap(), text.clone());
        prop_assert_eq!(serde_json::from_str::<Json>(&text).unwrap(), json);
    }

    #[test]
    fn an_object_keeps_its_keys_their_order_and_their_values(text in members()) {
        let mut members = object(&text);
        members.set("added", Json::NULL);
        members.remove("added");
        prop_assert_eq!(members.to_json().to_string(), text);
    }

    #[test]
    fn an_array_splits_into_its_elements(elements in prop::collection::vec(value(), 0..6)) {
        let json: Json = format!("[ {}\n]", elements.join(" ,\t")).parse().unwrap();
        let split = json.elements().unwrap().map(|element| element.to_string());
        prop_assert_eq!(Vec::from_iter(split), elements);
    }

    #[test]
    fn a_message_keeps_its_payload(id in string(), params in members(), result in value()) {
        for rest in [
            format!(r#""id":{id},"method":"m","params":{params}"#),
            format!(r#""method":"m","params":{params}"#),
            format!(r#""id":{id},"result":{result}"#),
            format!(r#""id":null,"error":{{"code":-1,"message":"m","data":{result}}}"#),
        ] {
            let text = format!(r#"{{"jsonrpc":"2.0",{rest}}}"#);
            prop_assert_eq!(Message::parse(text.clone()).unwrap().encode(), text);
        }
    }

    #[test]
    fn a_damaged_message_is_judged_as_serde_judges_it(
        text in members(),
        place: prop::sample::Index,
        byte: u8,
    ) {
        let mut bytes = text.into_bytes();
        *place.get_mut(&mut bytes) = byte;
        let text = str::from_utf8(&bytes);
        let is_json = text.is_ok_and(|t| serde_json::from_str::<serde::de::IgnoredAny>(t).is_ok());
        let code = Message::parse(bytes).unwrap_err().error.code;
        prop_assert_eq!(code, if is_json { -32600 } else { -32700 });
    }
}

#[test]
fn of_duplicate_keys_only_the_checked_one_is_relayed() {
    for padding in [0, 40] {
        let others: String = (0..padding).map(|n| format!(r#""{n}":0,"#)).collect();
        let members = object(&format!(r#"{{{others}"name":"a","x":1,"n\u0061me":"b"}}"#));
        assert_eq!(members.string("name").unwrap(), "b");
        let expected = format!(r#"{{{others}"name":"b","x":1}}"#);
        assert_eq!(members.to_json().as_str(), expected);
    }
}

#[test]
fn nesting_ends_at_128_levels() {
    let nested = |levels| "[".repeat(levels) + r#""[[[""# + &"]".repeat(levels);
    assert!(Json::parse(nested(128)).is_ok());
    assert!(Json::parse(nested(129)).is_err());
    let text = format!(
        r#"{{"jsonrpc":"2.0","id":4,"method":"m","params":{}}}"#,
        nested(1 << 20)
    );
    let malformed = Message::parse(text).unwrap_err();
    assert_eq!(malformed.id, Some(Json::of(&4)));
    assert_eq!(malformed.error.code, RpcError::PARSE_ERROR);
}

#[test]
fn a_malformed_message_keeps_its_id_where_that_is_readable() {
    for (text, id) in [
        (r#"{"id":1,"method":"m"}"#, Some("1")),
        (r#"{"jsonrpc":"2.0","id":"a","method":7}"#, Some("\"a\"")),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"m","params":[]}"#,
            Some("1"),
        ),
        (r#"{"jsonrpc":"2.0","id":null,"method":"m"}"#, None),
        (r#"{"jsonrpc":"2.0","id":{},"method":"m"}"#, None),
        ("[]", None),
    ] {
        let malformed = Frame::parse(text).unwrap_err();
        assert_eq!(malformed.error.code, RpcError::INVALID_REQUEST, "{text}");
        assert_eq!(malformed.id.as_ref().map(Json::as_str), id, "{text}");
    }
}

#[test]
fn an_error_message_cut_inside_a_surrogate_pair_is_still_read() {
    let text = r#"{"jsonrpc":"2.0","id":1,"error":{"code":5,"message":"oh \ud83d"}}"#;
    let Ok(Message::Response { result, .. }) = Message::parse(text) else {
        panic!("not a response")
    };
    assert!(result.unwrap_err().message.starts_with("oh \u{fffd}"));
}

#[test]
fn capabilities_are_canonical_and_hold_only_what_is_relayed() {
    let declared =
        json!({"tasks": {}, "roots": {"listChanged": false}, "elicitation": {"form": {}}});
    let forms = capabilities(declared);
    assert_eq!(json!(forms), json!({"elicitation": {}, "roots": {}}));
    let by_url = object(r#"{"mode":"url"}"#);
    assert!(forms.can_answer("elicitation/create", &Object::new()));
    assert!(!forms.can_answer("elicitation/create", &by_url));

    let both = forms.union(&capabilities(
        json!({"elicitation": {"url": {}}, "sampling": {}}),
    ));
    assert_eq!(json!(both)["elicitation"], json!({"form": {}, "url": {}}));
    assert!(both.can_answer("elicitation/create", &by_url));
    assert!(both.can_answer("sampling/createMessage", &Object::new()));
    assert!(!both.can_answer("sampling/createMessage", &object(r#"{"tools":[]}"#)));
    assert!(!Capabilities::none().can_answer("roots/list", &Object::new()));
}
