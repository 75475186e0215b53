//! The hosts, and how their dialects differ.

use std::fmt;

use clap::ValueEnum;

use crate::error::invalid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Host {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
    Windsurf,
    Zed,
    Opencode,
    Cline,
}

impl Host {
    pub fn all() -> &'static [Self] {
        Self::value_variants()
    }

    /// Its name on our command line.
    pub fn id(self) -> String {
        let value = self.to_possible_value();
        value.map_or_else(String::new, |value| value.get_name().to_owned())
    }

    /// The keys that lead to its servers. The first is where a new file gets them.
    pub fn sections(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::Vscode => &[&["servers"], &["mcp", "servers"], &["mcp.servers"]],
            Self::Codex => &[&["mcp_servers"]],
            Self::Zed => &[&["context_servers"]],
            Self::Opencode => &[&["mcp"], &["mcp", "servers"]],
            _ => &[&["mcpServers"]],
        }
    }

    /// How many units of its `timeout` setting make a second, where that is known.
    pub fn timeout_scale(self) -> Option<f64> {
        match self {
            Self::ClaudeCode | Self::Gemini | Self::Opencode => Some(1000.0),
            Self::Cline => Some(1.0),
            _ => None,
        }
    }

    pub fn has_no_project_file(self) -> mcpkeep::Error {
        let message = format!("{self} keeps no servers in a project");
        invalid(message, "leave --project out")
    }

    /// Whether it leaves `${NAME}` as it is.
    pub fn has_no_variables(self) -> bool {
        matches!(self, Self::ClaudeDesktop | Self::Codex | Self::Zed)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Windsurf => "Windsurf",
            Self::Zed => "Zed",
            Self::Opencode => "opencode",
            Self::Cline => "Cline",
        })
    }
}
