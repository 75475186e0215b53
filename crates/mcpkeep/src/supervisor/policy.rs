//! Which of a server's tools its spec and a person's switches let through.

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{ServerName, exposed_name};
use wildmatch::WildMatch;

use super::ServerSettings;
use crate::db::ServerRow;

/// One server's tool policy. Its methods take the server's own name for a tool.
pub(crate) struct ToolPolicy<'a> {
    pub server: &'a ServerName,
    pub row: &'a ServerRow,
    max_name_chars: usize,
}

impl<'a> ToolPolicy<'a> {
    pub fn new(server: &'a ServerName, row: &'a ServerRow, settings: &ServerSettings) -> Self {
        let max_name_chars = settings.max_name_chars;
        Self {
            server,
            row,
            max_name_chars,
        }
    }

    pub fn exposed_name(&self, name: &str) -> String {
        exposed_name(self.server, name, self.max_name_chars)
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.spec_allows(tool) && !self.row.tools_off.contains(tool)
    }

    /// Whether any tool could be refused.
    pub fn is_restrictive(&self) -> bool {
        let spec = &self.row.spec;
        let allows_all = spec.allow_tools.is_empty() && spec.deny_tools.is_empty();
        !allows_all || spec.pin_tools || !self.row.tools_off.is_empty()
    }

    /// As [`ToolPolicy::allows`], whatever a person has switched off.
    pub fn spec_allows(&self, tool: &str) -> bool {
        let spec = &self.row.spec;
        spec.allows_tool(tool) && !spec.deny_tools.iter().any(|deny| self.denies(deny, tool))
    }

    /// People copy a name from their host, so a deny also matches the exposed name. An allow does
    /// not: `read_*` would match every tool of a server named `read`.
    fn denies(&self, pattern: &str, tool: &str) -> bool {
        let (pattern, server) = (WildMatch::new(pattern), self.server);
        pattern.matches(tool)
            || pattern.matches(&format!("{server}_{tool}"))
            || pattern.matches(&self.exposed_name(tool))
    }

    /// A warning for each pattern that matches none of these tools, and so is probably mistyped.
    pub fn warnings(&self, tools: &[&str]) -> Vec<String> {
        let spec = &self.row.spec;
        let warning = |field: &str, pattern: &str| {
            format!("`{}` in `{field}` matches no tool", excerpt(pattern, 128))
        };
        let mut warnings = Vec::new();
        for deny in &spec.deny_tools {
            if !tools.iter().any(|tool| self.denies(deny, tool)) {
                warnings.push(warning("deny_tools", deny));
            }
        }
        for allow in &spec.allow_tools {
            let pattern = WildMatch::new(allow);
            if !tools.iter().any(|tool| pattern.matches(tool)) {
                warnings.push(warning("allow_tools", allow) + " under the server's own names");
            }
        }
        warnings
    }
}
