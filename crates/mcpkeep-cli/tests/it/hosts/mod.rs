//! `import`, `export`, `install` and `uninstall`, on sample files in a scratch home.
//!
//! The samples' servers are never started or contacted.

mod bad_files;
mod exporting;
mod importing;
mod installing;
mod undoing;

use std::path::Path;

use serde_json::Value;

use crate::home::Home;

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
