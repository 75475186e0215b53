//! Which of a server's tools its spec, its tenant's policy and a person's switches let through.

use std::sync::Arc;

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{ServerName, TenantSettings, Writes, exposed_name};
use mcpkeep_wire::Item;
use wildmatch::WildMatch;

use super::ServerSettings;
use crate::db::ServerRow;

/// One server's tool policy. Its methods take the server's own name for a tool.
pub(crate) struct ToolPolicy<'a> {
    pub server: &'a ServerName,
    pub row: &'a ServerRow,
    pub tenant: Arc<TenantSettings>,
    max_name_chars: usize,
}

impl<'a> ToolPolicy<'a> {
    pub fn new(
        server: &'a ServerName,
        row: &'a ServerRow,
        tenant: Arc<TenantSettings>,
        settings: &ServerSettings,
    ) -> Self {
        let max_name_chars = settings.max_name_chars;
        Self {
            server,
            row,
            tenant,
            max_name_chars,
        }
    }

    pub fn exposed_name(&self, name: &str) -> String {
        exposed_name(self.server, name, self.max_name_chars)
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.spec_allows(tool) && !self.row.tools_off.contains(tool)
    }

    /// Whether the tool is listed.
    pub fn offers(&self, tool: &Item) -> bool {
        self.allows(&tool.key) && self.treatment(tool) != Writes::Deny
    }

    /// What `writes` and `ask_tools` say of a call. The stricter wins.
    pub fn treatment(&self, tool: &Item) -> Writes {
        let spec = &self.row.spec;
        let matches = |pattern: &String| WildMatch::new(pattern).matches(&tool.key);
        // A tenant could call every tool a reading one, so only the operator's list counts for it.
        let for_tenant = self.tenant.policy.writes;
        let by_writes = match (tool.is_read_only, spec.read_tools.iter().any(matches)) {
            (true, _) => Writes::Allow,
            (false, true) if self.row.trusted || spec.managed => Writes::Allow,
            (false, true) => for_tenant,
            (false, false) => for_tenant.max(self.row.writes()),
        };
        match self.restricts(&spec.ask_tools, &tool.key) {
            true => by_writes.max(Writes::Ask),
            false => by_writes,
        }
    }

    /// Whether any call could be refused or held.
    pub fn is_restrictive(&self) -> bool {
        let (spec, tenant) = (&self.row.spec, &self.tenant.policy);
        let patterns = [
            &spec.allow_tools,
            &spec.deny_tools,
            &spec.ask_tools,
            &tenant.deny_tools,
        ];
        patterns.iter().any(|patterns| !patterns.is_empty())
            || self.row.writes().max(tenant.writes) != Writes::Allow
            || spec.pin_tools
            || !self.row.tools_off.is_empty()
    }

    /// As [`ToolPolicy::allows`], whatever a person has switched off.
    pub fn spec_allows(&self, tool: &str) -> bool {
        let spec = &self.row.spec;
        spec.allows_tool(tool)
            && !self.restricts(&spec.deny_tools, tool)
            && !self.is_denied_to_tenant(tool)
    }

    pub fn is_denied_to_tenant(&self, tool: &str) -> bool {
        self.restricts(&self.tenant.policy.deny_tools, tool)
    }

    /// People copy a name from their host, so a pattern that restricts also matches the exposed name.
    /// One that permits does not: `read_*` would match every tool of a server named `read`.
    /// A catalog's author knows the server by its id, whatever name a tenant gives it.
    pub fn restricts(&self, patterns: &[String], tool: &str) -> bool {
        let entry = self.row.follows.as_ref();
        patterns.iter().map(|it| WildMatch::new(it)).any(|pattern| {
            pattern.matches(tool)
                || pattern.matches(&format!("{}_{tool}", self.server))
                || pattern.matches(&self.exposed_name(tool))
                || entry.is_some_and(|it| pattern.matches(&format!("{}_{tool}", it.catalog)))
        })
    }

    /// A warning for each pattern that matches none of these tools, and so is probably mistyped.
    pub fn warnings(&self, tools: &[&str]) -> Vec<String> {
        let spec = &self.row.spec;
        let warning = |field: &str, pattern: &str| {
            format!("`{}` in `{field}` matches no tool", excerpt(pattern, 128))
        };
        let mut warnings = Vec::new();
        for (field, patterns) in [
            ("deny_tools", &spec.deny_tools),
            ("ask_tools", &spec.ask_tools),
        ] {
            for pattern in patterns.chunks(1) {
                if !tools.iter().any(|tool| self.restricts(pattern, tool)) {
                    warnings.push(warning(field, &pattern[0]));
                }
            }
        }
        for (field, patterns) in [
            ("allow_tools", &spec.allow_tools),
            ("read_tools", &spec.read_tools),
        ] {
            for text in patterns {
                let pattern = WildMatch::new(text);
                if !tools.iter().any(|tool| pattern.matches(tool)) {
                    warnings.push(warning(field, text) + " under the server's own names");
                }
            }
        }
        warnings
    }
}
