//! Sets of servers and catalogs: no entry is lost or changed, and no error quotes a value.

use mcpkeep::{Catalog, ServerName, ServerSet, fuzzing};

use crate::oracle::{CANARY, Fields, Oracle, assert_showable, tree_of};
use crate::world::{MANAGER, block_on};
use mcpkeep_cli::fuzzing::references::each_text;

pub const SERVER_SETS: Oracle = Oracle {
    name: "server-sets",
    rules: server_sets,
    samples: &[
        &[
            r#"{"mcpServers":{"a":{"url":"https://a.test","type":"sse","headers":{"K":"v"},
            "timeout":1.5,"oauth":{"client_id":"c","client_secret":"s","scopes":["r"],
            "grant_type":"client_credentials","extra_params":{"p":"q"}}}}}"#,
        ],
        &[
            r#"{"servers":{"b":{"command":"run","args":["-y"],"env":{"T":"${T}"},"disabled":true},
            "c":{"args":"x","trusted":true},"d":[]}}"#,
        ],
    ],
};

pub const CATALOGS: Oracle = Oracle {
    name: "catalogs",
    rules: catalogs,
    samples: &[
        &[
            r#"{"servers":[{"id":"A b","title":"T\n","description":"\u001b","tags":["x\ty"],
            "url":" https://a.test/mcp?k=v","api_key_variable":"KEY","timeout":5}]}"#,
        ],
        &[
            r#"{"servers":[{"id":"a","url":"https://a.test/${P}","headers":{"X":"${env:K}","Y":"y"}},
            {"id":"b","url":"http://b.test","type":"sse","oauth":{"scopes":["r"]},"title":null}]}"#,
        ],
        &[r#"{"servers":[{"id":"a","url":"https://a.test/\u001b[2J"}]}"#],
    ],
};

fn server_sets(input: Fields<'_>) -> Option<()> {
    let text = input.rest_as_text()?;
    let (entries, unreadable) = fuzzing::entries(ServerSet::from_json(text).ok()?);
    for (_, spec) in &entries {
        assert!(!spec.trusted && !spec.by_local_user);
        if let Err(error) = spec.validate() {
            assert_showable(error.message());
        }
        let written = serde_json::to_string(spec).unwrap();
        assert_eq!(ServerSet::spec_from_json(&written).as_ref(), Ok(spec));
    }

    let mut tree = tree_of(text)?;
    let section = tree.get("mcpServers").unwrap_or(&tree["servers"]);
    let read = entries.iter().map(|(name, _)| name);
    let mut names: Vec<_> = read
        .chain(unreadable.iter().map(|(name, _)| name))
        .collect();
    names.sort();
    names.dedup();
    let mut expected: Vec<_> = section.as_object().unwrap().keys().collect();
    expected.sort();
    assert_eq!(names, expected);

    each_text(&mut tree, &mut |text| text.push_str(CANARY));
    let marked = ServerSet::from_json(&tree.to_string()).unwrap();
    for (_, why) in fuzzing::entries(marked).1 {
        assert!(!why.contains(CANARY) || text.contains("CANARY"), "{why}");
    }
    Some(())
}

fn catalogs(input: Fields<'_>) -> Option<()> {
    let text = input.rest_as_text()?;
    let read = Catalog::empty().with_json(text);
    let catalog = read.inspect_err(|e| assert_showable(e.message())).ok()?;
    let manager = &*MANAGER;
    for written in tree_of(text)?["servers"].as_array().unwrap() {
        let id = ServerName::new(written["id"].as_str().unwrap()).unwrap();
        let entry = block_on(catalog.get(manager, id.as_str())).unwrap();
        let shown = [&entry.title, &entry.description, &entry.url];
        shown
            .into_iter()
            .chain(&entry.tags)
            .for_each(|text| assert_showable(text));

        let spec = entry.spec();
        assert_eq!(spec.url.as_deref(), written["url"].as_str().map(str::trim));
        assert!(spec.command.is_none() && spec.in_process.is_none());
        // A header that reads the environment is only for those who may have its key.
        assert!(
            !spec
                .headers
                .values()
                .any(|value| value.expose().contains("${"))
        );
        entry.spec_with_key_variable().validate().unwrap();
    }
    Some(())
}
