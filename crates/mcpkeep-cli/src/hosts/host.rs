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
            Self::Vscode => &[
                &["servers"],
                &["mcp", "servers"],
                &["mcp.servers"],
                &["mcpServers"],
            ],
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

    /// Whether it takes every `${…}` literally.
    pub fn has_no_variables(self) -> bool {
        matches!(self, Self::ClaudeDesktop | Self::Codex | Self::Zed)
    }

    /// Whether `${NAME}`, without `env:`, is a variable in its files.
    pub fn has_bare_variables(self) -> bool {
        matches!(
            self,
            Self::ClaudeCode | Self::Gemini | Self::Cursor | Self::Windsurf
        )
    }

    /// Whether its local servers get its own environment, and not only a fixed list of variables.
    pub fn passes_on_environment(self) -> bool {
        !matches!(self, Self::ClaudeDesktop | Self::Codex)
    }

    /// Whether it starts local servers in the folder that it was run in, which may be below a
    /// project's own.
    pub fn runs_in_terminal(self) -> bool {
        matches!(
            self,
            Self::ClaudeCode | Self::Codex | Self::Gemini | Self::Opencode
        )
    }

    /// The variable that moves its files, if there is one.
    pub fn folder_variable(self) -> Option<&'static str> {
        match self {
            Self::ClaudeCode => Some("CLAUDE_CONFIG_DIR"),
            Self::Codex => Some("CODEX_HOME"),
            Self::Gemini => Some("GEMINI_CLI_HOME"),
            _ => None,
        }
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
