//! JSON text, JSON-RPC messages, tool definitions and mirrored headers, against `serde_json`.

use std::collections::BTreeMap;

use http::HeaderValue;
use mcpkeep_wire::{Frame, Item, Json, ListKind, Message, Object, mirror};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::oracle::{Fields, Oracle, Target, assert_showable, tree_of};

/// What the relay reads.
pub const JSON: Target = Target(&[
    Oracle {
        name: "values",
        rules: values,
        samples: &[
            &[r#" {"a" : [1, -2.5e3, true, null], "b\"\\": {"]": "}\ud83d\ude00"}, "\u0061": 2} "#],
            &[r#"[123456789012345678901234567890,"\ud800",{"\udc00":[],"é":{}},"\\"]"#],
            &[
                r#"{"a":0,"b":0,"c":0,"d":0,"e":0,"f":0,"g":0,"h":0,"i":0,"j":0,"k":0,"l":0,"m":0,
                "n":0,"o":0,"p":0,"q":0,"r":0,"q":1,"a":1,"s":0}"#,
            ],
        ],
    },
    Oracle {
        name: "long-values",
        rules: long_values,
        samples: &[
            &["700", r#"{"a":[{"text":""#, r#"é\"\\"#, r#""},1],"b":2}"#],
            &[
                "2047",
                r#"[[[[[[0"#,
                r#",{"\u0061":"]\n"}"#,
                r#"]]]]],"x"]"#,
            ],
            &["31", r#"[""#, "a", r#"\\","\ud83d\ude00"]"#],
        ],
    },
    Oracle {
        name: "messages",
        rules: messages,
        samples: &[
            &["{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"a/b\",\"params\":{\"x\":[\r\n1]}}"],
            &[r#"{"jsonrpc":"2.0","id":"a","result":{"content":[]},"error":null}"#],
            &[r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"no","data":[]}}"#],
            &["\u{feff}[{\"jsonrpc\":\"2.0\",\"method\":\"ping\",\"params\":null},7]"],
        ],
    },
    Oracle {
        name: "tools",
        rules: tools,
        samples: &[
            &[
                r#"{"name":"t","title":null,"inputSchema":{"type":"object","properties":{
                "a":{"type":"string","x-mcp-header":"A"},
                "b":{"properties":{"c":{"type":["integer","null"],"x-mcp-heade\u0072":"C"}}}}}}"#,
                r#"{"a":" é\n","b":{"c":42}}"#,
            ],
            &[
                r#"{"name":"t","inputSchema":{"type":"object","default":{"x-mcp-header":1},
                "anyOf":[{"$defs":{"d":{}}}],"properties":{"f":{"type":"boolean","x-mcp-header":"F"}}}}"#,
                r#"{"f":true}"#,
            ],
        ],
    },
    Oracle {
        name: "header-values",
        rules: header_values,
        samples: &[&["plain text"], &["=?base64?w6k=?="], &[" é\r\n"]],
    },
]);

fn values(input: Fields<'_>) -> Option<()> {
    agrees_with_serde(input.rest())
}

/// A piece is repeated, so that values grow long enough to be skipped, and cross every block's edge.
fn long_values(mut input: Fields<'_>) -> Option<()> {
    let (times, start, piece) = (input.number_below(2100), input.bytes(), input.bytes());
    let times = times.min(4200 / piece.len().max(1));
    agrees_with_serde(&[start, &piece.repeat(times), input.rest()].concat())
}

fn agrees_with_serde(bytes: &[u8]) -> Option<()> {
    let ours = Json::parse(bytes.to_vec());
    let text = str::from_utf8(bytes).ok();
    let valid = text.filter(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
    let valid = valid.filter(|text| depth(text) <= Json::MAX_DEPTH);
    assert_eq!(ours.as_ref().ok().map(Json::as_str), valid.map(str::trim));
    assert_same_parts(&ours.ok()?);
    Some(())
}

fn depth(text: &str) -> usize {
    let (mut in_string, mut is_escaped, mut depth, mut deepest) = (false, false, 0, 0);
    for byte in text.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

fn assert_same_parts(json: &Json) {
    let text = json.as_str();
    if let Some(elements) = json.elements() {
        let ours: Vec<_> = elements.collect();
        let theirs: Vec<&RawValue> = serde_json::from_str(text).unwrap();
        assert!((ours.iter().map(Json::as_str)).eq(theirs.iter().map(|raw| raw.get())));
        ours.iter().for_each(assert_same_parts);
    } else if let Ok(object) = Object::parse(json) {
        // Half a surrogate pair is a key only for us.
        if let Ok(theirs) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) {
            assert_eq!(object.len(), theirs.len());
            for (name, raw) in theirs {
                assert_eq!(object.get(&name).map(Json::as_str), Some(raw.get()));
            }
        }
        let written = object.to_json().as_str().parse().unwrap();
        assert_eq!(Object::parse(&written).unwrap(), object);
        object.iter().for_each(|(_, part)| assert_same_parts(part));
    } else {
        let theirs = serde_json::from_str::<String>(text).ok();
        assert_eq!(json.string().as_deref(), theirs.as_deref());
        assert_eq!(json.lossy_string().is_some(), json.is_string());
        assert!(theirs.is_none() || json.lossy_string() == theirs);
    }
}

fn messages(input: Fields<'_>) -> Option<()> {
    let bytes = input.rest();
    let encode = |message: Message| {
        let line = message.encode();
        assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
        assert_eq!(Message::parse(line.clone()).unwrap().encode(), line);
        line
    };
    let mut ours = Vec::new();
    Frame::for_each(bytes.to_vec().into(), |read| {
        ours.push(read.ok().map(encode))
    });
    if Frame::parse(bytes.to_vec()).is_err() {
        assert!(ours.iter().all(Option::is_none));
        ours.truncate(1);
    }

    let text = str::from_utf8(bytes).ok()?;
    let theirs = match tree_of(text.strip_prefix('\u{feff}').unwrap_or(text))? {
        Value::Array(batch) if (1..=Frame::MAX_BATCH).contains(&batch.len()) => batch,
        single => vec![single],
    };
    assert_eq!(ours.len(), theirs.len());
    for (line, message) in ours.iter().zip(theirs) {
        // `-0` is a float for `serde_json`.
        if !message["error"]["code"].is_f64() {
            let relayed = line
                .as_ref()
                .map(|line| serde_json::from_slice(line).unwrap());
            assert_eq!(relayed, as_relayed(&message));
        }
    }
    ours.iter().any(Option::is_some).then_some(())
}

/// What JSON-RPC defines of a message, or `None` if it is none.
fn as_relayed(message: &Value) -> Option<Value> {
    let (id, params, error) = (&message["id"], &message["params"], &message["error"]);
    let has_id = id.is_string() || id.is_number();
    let mut relayed = json!({"jsonrpc": "2.0"});
    if !message["method"].is_null() {
        relayed["method"] = message["method"].as_str()?.into();
        if message.get("id").is_some() {
            relayed["id"] = has_id.then(|| id.clone())?;
        }
        if !params.is_null() && !params.as_object()?.is_empty() {
            relayed["params"] = params.clone();
        }
    } else if !error.is_null() {
        let words = error["message"].as_str().unwrap_or_default();
        relayed["id"] = if has_id { id.clone() } else { Value::Null };
        relayed["error"] = json!({"code": error["code"].as_i64()?, "message": words});
        if let Some(data) = error.get("data") {
            relayed["error"]["data"] = data.clone();
        }
    } else {
        relayed["id"] = has_id.then(|| id.clone())?;
        relayed["result"] = message.get("result")?.clone();
    }
    (message["jsonrpc"] == "2.0").then_some(relayed)
}

fn tools(mut input: Fields<'_>) -> Option<()> {
    let (definition, arguments) = (input.text()?, input.text()?);
    let read = Item::new(ListKind::Tools, definition.parse().ok()?);
    let mut tree = tree_of(definition)?;
    let respelled = Item::new(ListKind::Tools, Json::of(&tree));
    assert_eq!(read.is_ok(), respelled.is_ok(), "spelling decides");
    let show = |withheld: &mcpkeep_wire::Withheld| {
        assert_showable(&withheld.name);
        assert_showable(&withheld.reason);
    };
    let tool = read.inspect_err(show).ok()?;

    let kept = tree_of(tool.definition.as_str()).unwrap();
    let members = tree.as_object_mut().unwrap();
    members.retain(|name, value| !value.is_null() || kept.get(name).is_some());
    assert_eq!(kept, tree);

    let (headers, arguments) = (
        tool.mirrored_headers(&arguments.parse().ok()?),
        tree_of(arguments)?,
    );
    let mut expected = BTreeMap::new();
    find_mirrored(&tree["inputSchema"], &arguments, &mut expected);
    assert_eq!(headers.len(), expected.len());
    for (name, header) in headers {
        let sent = header.map(|header| mirror::decode(&header).unwrap());
        match expected[name.as_str()] {
            Value::String(text) => assert_eq!(sent.as_ref(), Some(text)),
            Value::Bool(flag) => assert_eq!(sent, Some(flag.to_string())),
            Value::Number(number) if number.is_f64() => assert!(sent.is_some()),
            Value::Number(number) => assert_eq!(sent, Some(number.to_string())),
            _ => assert_eq!(sent, None),
        }
    }
    Some(())
}

fn find_mirrored<'a>(schema: &Value, argument: &'a Value, found: &mut BTreeMap<String, &'a Value>) {
    if let Some(name) = schema["x-mcp-header"].as_str() {
        found.insert(format!("mcp-param-{}", name.to_lowercase()), argument);
    }
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        find_mirrored(property, &argument[name], found);
    }
}

fn header_values(input: Fields<'_>) -> Option<()> {
    let text = input.rest_as_text()?;
    let header = mirror::encode(text);
    assert_eq!(mirror::decode(&header).as_deref(), Some(text));
    // HTTP drops the space around a value.
    assert_eq!(header.as_bytes(), header.as_bytes().trim_ascii());
    assert_showable(header.to_str().unwrap());

    let decoded = mirror::decode(&HeaderValue::from_str(text).ok()?)?;
    assert!(decoded == text || text.starts_with("=?base64?") && text.ends_with("?="));
    Some(())
}
