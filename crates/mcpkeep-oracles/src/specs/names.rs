//! Every name that we make is one that we, and any host, can use.

use mcpkeep_core::{ServerName, exposed_name, server_of_exposed};

use crate::oracle::{Fields, Oracle, assert_showable};
use mcpkeep_cli::fuzzing::{names, references, values};

pub const NAMES: Oracle = Oracle {
    name: "names",
    rules,
    samples: &[
        &[" My_Server.v2", "create_issue", "create.issue"],
        &["7zip", "a_0123abcd", "é"],
        &["@scope/Météo 天气", "", "mcpkeep-key"],
    ],
};

fn rules(mut input: Fields<'_>) -> Option<()> {
    let (typed, tool, other) = (input.text()?, input.text()?, input.text()?);
    let variable = references::name_from(other);
    assert!(values::is_name(&variable) && !variable.starts_with("MCPKEEP_"));

    let server = names::usable(typed, "").unwrap();
    assert_eq!(ServerName::new(server.as_str()).as_ref(), Ok(&server));
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'))
    };
    assert!(server.as_str().split('-').all(is_word) && server.as_str() != "mcp");

    let exposed = exposed_name(&server, tool, 48);
    assert!(exposed.len() <= 48 && exposed.starts_with(|c: char| c.is_ascii_alphabetic()));
    assert!(
        exposed
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
    );
    assert_eq!(server_of_exposed(&exposed), Some(server.as_str()));
    assert_eq!(exposed == exposed_name(&server, other, 48), tool == other);

    let as_typed = ServerName::new(typed).inspect_err(|error| assert_showable(error.message()));
    assert_eq!(as_typed.ok()?, server);
    Some(())
}
