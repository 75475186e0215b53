//! Arguments and results come through byte for byte.

use std::cell::RefCell;

use mcpkeep_testkit::{Outcome, Tool};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};
use serde_json::json;

use crate::host::Way;
use crate::world::{World, both_eras};

/// Any Unicode, written plainly or in escapes, half surrogate pairs included.
fn string() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        any::<char>().prop_map(|c| json!(c)
            .to_string()
            .replace("\\\"", "\\u0022")
            .replace('"', "")),
        any::<u16>().prop_map(|unit| format!("\\u{unit:04X}")),
        Just(r#"\/\"\\"#.to_owned()),
        Just("\u{2028}\u{feff}𝄞".to_owned()),
    ];
    vec(piece, 0..6).prop_map(|pieces| format!("\"{}\"", pieces.concat()))
}

/// Keys come in no order, and may repeat.
fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    vec((string(), " ?", value), 0..5).prop_map(|members| {
        let members = members
            .iter()
            .map(|(key, space, value)| format!("{key}:{space}{value}"));
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    })
}

fn value() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        string(),
        "-?[1-9][0-9]{29}",
        r"-?(0|[1-9][0-9]{0,2})\.[0-9]{1,30}([eE][+-]?[0-9]{1,3})?",
        "true|false|null|-0",
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        let array = vec(inner.clone(), 0..4).prop_map(|items| format!("[{}]", items.join(", ")));
        prop_oneof![array, object(inner)]
    })
}

/// A result's members, none of which we know how to read, around the arguments.
fn members(arguments: &str) -> String {
    format!(
        r#""zebra":{arguments},"content":[{{"type":"hologram","of":{arguments}}}],"structuredContent":{arguments},"\u0061lpha":1.0"#
    )
}

#[test]
fn arguments_and_results_are_unchanged_between_every_host_and_server() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let (_world, servers, hosts) = runtime.block_on(async {
        let world = World::new().await;
        let reflect = Tool::new("reflect", |call| async move {
            let members = members(call.request().raw(&["params", "arguments"]).unwrap());
            let era = if call.is_stateless() {
                r#","resultType":"complete""#
            } else {
                ""
            };
            Outcome::raw(format!("{{{members}{era}}}"))
        });
        let (mut servers, mut hosts) = (Vec::new(), Vec::new());
        for (name, server) in ["old", "new"].into_iter().zip(both_eras()) {
            servers.push((name, world.start(name, server.tool(reflect.clone())).await));
        }
        for way in Way::ALL {
            hosts.push(world.host(way).await);
        }
        (world, servers, RefCell::new(hosts))
    });

    let config = Config {
        cases: 48,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&object(value()), |arguments| {
        for host in &mut *hosts.borrow_mut() {
            for (name, server) in &servers {
                let call = json!({"name": format!("{name}_reflect"), "arguments": "?"});
                let message = host.message("tools/call", call);
                let sent = message.to_string().replace(r#""?""#, &arguments);
                let id = runtime.block_on(host.begin_as(&message, sent));
                let response = runtime.block_on(host.response_text(id));

                let run = server.runs().pop().unwrap();
                prop_assert_eq!(run.request.raw(&["params", "arguments"]), Some(&*arguments));
                let end = if host.way.is_stateless() {
                    r#","resultType":"complete","_meta""#
                } else {
                    "}}"
                };
                let expected = format!(r#""result":{{{}{end}"#, members(&arguments));
                prop_assert!(
                    response.contains(&expected),
                    "{} lacks {}",
                    response,
                    expected
                );
            }
        }
        Ok(())
    });
    outcome.unwrap();
}
