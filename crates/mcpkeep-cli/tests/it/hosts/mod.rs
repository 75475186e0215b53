//! `import`, `export`, `install` and `uninstall`, on sample files in a scratch home.
//!
//! The samples' servers are never started or contacted.

mod bad_files;
mod exporting;
mod importing;
mod installing;
mod overriding;
mod projects;
mod undoing;
mod upgrading;
mod wrapping;

use std::path::Path;

use serde_json::{Value, json};

use crate::home::{Home, Running};

pub struct Sample {
    host: &'static str,
    /// Where the host keeps it, in the scratch folder.
    path: &'static str,
    text: &'static str,
}

macro_rules! samples {
    ($($host:literal $extension:literal $path:literal,)*) => {
        [$(Sample {
            host: $host,
            path: concat!("user/", $path),
            text: include_str!(concat!("samples/", $host, $extension)),
        }),*]
    };
}

const SAMPLES: [Sample; 10] = samples! {
    "claude-desktop" ".json" ".config/Claude/claude_desktop_config.json",
    "claude-code" ".json" ".claude.json",
    "cursor" ".json" ".cursor/mcp.json",
    "vscode" ".json" ".config/Code/User/mcp.json",
    "codex" ".toml" ".codex/config.toml",
    "gemini" ".json" ".gemini/settings.json",
    "windsurf" ".json" ".codeium/windsurf/mcp_config.json",
    "zed" ".json" ".config/zed/settings.json",
    "opencode" ".json" ".config/opencode/opencode.json",
    "cline" ".json" ".cline/data/settings/cline_mcp_settings.json",
};

fn sample(host: &str) -> &'static Sample {
    SAMPLES.iter().find(|sample| sample.host == host).unwrap()
}

impl Home {
    fn with_samples() -> Self {
        let home = Self::new();
        for sample in &SAMPLES {
            home.save(sample.path, sample.text);
        }
        home
    }

    /// A home with one host's sample, whose servers are imported.
    async fn having_imported(host: &str) -> (Self, &'static Sample) {
        let (home, sample) = (Self::new(), sample(host));
        home.save(sample.path, sample.text);
        home.json("import").await;
        (home, sample)
    }

    fn save(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    fn text(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    fn parsed(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path)).unwrap()
    }

    /// The agent's servers as `export` gives them.
    async fn servers(&self, agent: &str) -> Value {
        self.json(format!("export --agent {agent}")).await["mcpServers"].take()
    }

    /// Starts an entry as its host would, from `folder`, and gives the answer to one request.
    async fn ask(&self, entry: &Value, folder: &str, method: &str, params: Value) -> Value {
        let words = entry["args"].as_array().unwrap().iter();
        let mut command = self.command("");
        command
            .args(words.map(|word| word.as_str().unwrap()))
            .current_dir(self.path(folder));
        let mut running = Running::new(command);
        let client = json!({"name": "host", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        let mut answer = Value::Null;
        for (id, method, params) in [(1, "initialize", hello), (2, method, params)] {
            running
                .send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
                .await;
            while answer["id"] != id {
                answer = serde_json::from_str(&running.prints().await).unwrap();
            }
        }
        running.finish().await;
        answer
    }

    /// The names of the servers' tools that an entry offers.
    async fn tools_of(&self, entry: &Value, folder: &str) -> Vec<String> {
        let answer = self.ask(entry, folder, "tools/list", json!({})).await;
        let tools = answer["result"]["tools"].as_array().unwrap().iter();
        let names = tools.map(|tool| tool["name"].as_str().unwrap().to_owned());
        names.filter(|name| !name.starts_with("mcp_")).collect()
    }

    /// The names of what is in a folder.
    fn contents(&self, folder: impl AsRef<Path>) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(folder)).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }
}

fn utf16(text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
}
