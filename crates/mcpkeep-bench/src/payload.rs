//! The bytes that are relayed: tools, calls and results.

use std::sync::LazyLock;

use serde_json::{Value, json};

pub const TOKEN: &str = "bench-0123456789abcdef0123456789abcdef";
pub const ECHO: &str = "echo";
pub const LARGE: &str = "large";

/// 1 MiB of a JSON string's contents, like a source file: every line has escapes, and some are not ASCII.
pub static LARGE_TEXT: LazyLock<String> = LazyLock::new(|| {
    let mut text = String::new();
    for line in 0.. {
        if text.len() >= 1 << 20 {
            break;
        }
        text += &match line % 10 {
            0 => format!(r#"    let greeting_{line} = translate(\"Grüße aus Köln\", language);\n"#),
            _ => format!(r"    let total_{line} = items.iter().map(|item| item.price).sum();\n"),
        };
    }
    text
});

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    Stateless,
    Handshake,
}

impl Era {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stateless => "stateless",
            Self::Handshake => "handshake",
        }
    }

    pub fn revision(self) -> &'static str {
        match self {
            Self::Stateless => "2026-07-28",
            Self::Handshake => "2025-11-25",
        }
    }

    /// A request whose `params` hold these members, and what the era adds to them.
    pub fn request(self, id: u64, method: &str, members: &str) -> String {
        let meta = match self {
            Self::Stateless => {
                r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},"io.modelcontextprotocol/clientCapabilities":{}}"#
            }
            Self::Handshake => "",
        };
        let comma = if members.is_empty() || meta.is_empty() {
            ""
        } else {
            ","
        };
        format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{members}{comma}{meta}}}}}"#
        )
    }
}

pub const INITIALIZE: &str = r#""protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}"#;
pub const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

/// The members of a call. Its text is its own, so that no other call's reply can pass for its reply.
pub fn call(tool: &str, text: &str) -> String {
    format!(r#""name":"{tool}","arguments":{{"text":"{text}"}}"#)
}

/// `count` tools, which differ from every other server's, so that no two lists are shared.
pub fn tools(server: &str, count: usize) -> Value {
    const VERBS: [&str; 7] = [
        "List", "Create", "Update", "Delete", "Search", "Archive", "Export",
    ];
    const NOUNS: [&str; 11] = [
        "issues", "invoices", "pages", "branches", "contacts", "events", "files", "messages",
        "projects", "alerts", "orders",
    ];
    let tool = |index: usize| {
        let (verb, noun) = (VERBS[index % VERBS.len()], NOUNS[index % NOUNS.len()]);
        let name = [ECHO, LARGE].get(index).map(|name| (*name).to_owned());
        json!({
            "name": name.unwrap_or_else(|| format!("{}_{noun}_{index}", verb.to_lowercase())),
            "description": format!("{verb} the {noun} of the workspace {server}, newest first."),
            "inputSchema": {
                "type": "object",
                "properties": {"text": {"type": "string", "description": "What to look for"}},
                "required": ["text"],
            },
        })
    };
    (0..count).map(tool).collect()
}
