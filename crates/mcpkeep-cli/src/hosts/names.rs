//! Names that we can use, from those that hosts allow.

use mcpkeep::{Result, ServerName};

/// The nearest name to `typed`, ending in `suffix` if that is not empty.
pub fn usable(typed: &str, suffix: &str) -> Result<ServerName> {
    let latin = deunicode::deunicode_with_tofu(typed, " ");
    let mut words: Vec<_> = latin
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(64)
        .collect();
    if words.is_empty() || matches!(words[..], [word] if word.eq_ignore_ascii_case("mcp")) {
        words.push("server");
    }
    let name = |words: &[&str]| ServerName::new(&format!("{} {suffix}", words.join(" ")));
    // A long name is often a repository's address, whose end says the most.
    let ending = (0..words.len()).find_map(|start| name(&words[start..]).ok());
    let first = words[0];
    ending.map_or_else(|| name(&[&first[..first.len().min(16)]]), Ok)
}

#[test]
fn any_name_becomes_a_usable_one() {
    for (typed, expected) in [
        ("My Server", "my-server"),
        ("@scope/pkg", "scope-pkg"),
        ("Météo", "meteo"),
        ("Поиск", "poisk"),
        ("天气", "tian-qi"),
        ("MCP", "mcp-server"),
        ("?!", "server"),
        (
            "github.com/modelcontextprotocol/servers/tree/main/src/git",
            "servers-tree-main-src-git",
        ),
        (&"x".repeat(99), &"x".repeat(16)),
    ] {
        assert_eq!(usable(typed, "").unwrap().as_str(), expected);
    }
}
