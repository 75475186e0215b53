//! An export shows no secret, and loses nothing else.

use mcpkeep::{ServerName, ServerSpec};

use crate::oracle::{CANARY, Fields, Oracle};
use mcpkeep_cli::fuzzing::secrets::Withheld;

pub const EXPORTS: Oracle = Oracle {
    name: "exports",
    rules: exports,
    samples: &[
        &["team", "mcp/é", "--dir=/a b"],
        &["", "sk-0123456789abcdef?x", "postgres://u:p@h/d?a=b"],
    ],
};

fn exports(mut input: Fields<'_>) -> Option<()> {
    let (label, path, word) = (input.text()?, input.text()?, input.text()?);
    // A reference is no secret, and what it would become is not ours to know.
    let is_special = |text: &str| text.contains('$') || text.contains("CANARY");
    if [label, path, word].into_iter().any(is_special) {
        return None;
    }
    let secret = format!("{word}{CANARY}");
    let url = format!("https://u:{CANARY}@a.test/{path}?a=1&key={CANARY}");
    let (assigned, flag) = (format!("{label}={secret}"), format!("--token={secret}"));
    let arguments = [word, "--api-key", CANARY, &flag, "-e", &assigned];
    for spec in [
        ServerSpec::remote(url).with_header(label, &*secret),
        ServerSpec::local("run", arguments).with_env(label, &*secret),
    ] {
        let withheld = Withheld::from(&ServerName::new("docs").unwrap(), &spec);
        let exported = serde_json::to_string(&withheld.spec).unwrap();
        assert!(!exported.contains(CANARY), "{exported}");
        let written = |spec: &ServerSpec| serde_json::to_value(spec).unwrap();
        let restored = withheld.restore(&withheld.spec).unwrap();
        assert_eq!(written(&restored), written(&spec));
    }
    Some(())
}
