//! Each host's way of writing a variable, as our `${NAME}`.

use std::path::{MAIN_SEPARATOR_STR, Path};

use mcpkeep::text::excerpt;
use mcpkeep_core::escape_references;
use serde_json::Value;

use super::fields::Parsed;
use super::{Server, env_file};
use crate::args::values::{is_in_name, is_name};
use crate::hosts::Host;
use crate::hosts::document::Document;
use crate::hosts::places::Place;
use crate::hosts::references::{self, each_text};

pub struct Dialect<'a> {
    place: &'a Place,
    /// The questions that VS Code asks for `${input:id}`.
    inputs: &'a [Value],
}

impl<'a> Dialect<'a> {
    pub fn new(document: &'a Document, place: &'a Place) -> Self {
        let top = &document.value;
        let inputs = top["inputs"].as_array().or(top["mcp"]["inputs"].as_array());
        Self {
            place,
            inputs: inputs.map_or(&[], Vec::as_slice),
        }
    }

    /// Rewrites every text in an entry.
    pub fn rewrite(&self, entry: &mut Value, server: &mut Server) -> Parsed<()> {
        let mut outcome = Ok(());
        each_text(entry, &mut |text| match self.text(text, server) {
            Ok(rewritten) => *text = rewritten,
            Err(why) => outcome = Err(why),
        });
        outcome
    }

    fn text(&self, mut rest: &str, server: &mut Server) -> Parsed<String> {
        if self.place.host.is_some_and(Host::has_no_variables) {
            return Ok(escape_references(rest));
        }
        let mut rewritten = String::new();
        while let Some(at) = rest.find(['$', '{']) {
            rewritten.push_str(&rest[..at]);
            rest = &rest[at..];
            let (ours, length) = match self.reference(rest, server)? {
                Some(found) => found,
                None => (rest[..1].to_owned(), 1),
            };
            rewritten.push_str(&ours);
            rest = &rest[length..];
        }
        Ok(rewritten + rest)
    }

    /// What the reference that `text` begins with becomes, and its length.
    fn reference(&self, text: &str, server: &mut Server) -> Parsed<Option<(String, usize)>> {
        let braced = |opening: &str| {
            let rest = text.strip_prefix(opening)?;
            let inner = rest[..rest.floor_char_boundary(4096)].split_once('}')?.0;
            Some((inner, opening.len() + inner.len() + 1))
        };
        let is_opencode = self.place.host == Some(Host::Opencode);
        if let Some((inner, length)) = braced("${")
            && !is_opencode
            && let Some(ours) = self.braced(inner, server)?
        {
            return Ok(Some((ours, length)));
        }
        // The host passes any other `${` on as it is, so it must not become a reference of ours.
        if text.starts_with("${") && self.place.host.is_some() {
            let dollar = escape_references("${").trim_end_matches('{').to_owned();
            return Ok(Some((dollar, 1)));
        }
        if let Some((name, length)) = braced("{env:").filter(|(n, _)| is_opencode && is_name(n)) {
            return Ok(Some((format!("${{{name}}}"), length)));
        }
        if let Some((file, length)) = braced("{file:").filter(|_| is_opencode) {
            return Ok(Some((env_file::reference(file, self.place)?, length)));
        }
        let bare = text.strip_prefix('$').unwrap_or_default();
        let name = bare.split(|c| !is_in_name(c)).next().unwrap_or_default();
        // Gemini CLI leaves `$word` alone if there is no such variable, as in a password.
        let is_variable = || !name.contains(char::is_lowercase) || std::env::var_os(name).is_some();
        let is_reference = self.place.host == Some(Host::Gemini) && is_name(name) && is_variable();
        Ok(is_reference.then(|| (format!("${{{name}}}"), name.len() + 1)))
    }

    /// What `${inner}` becomes, or `None` if its host does not expand it.
    fn braced(&self, inner: &str, server: &mut Server) -> Parsed<Option<String>> {
        let (host, project) = (self.place.host, self.place.project.as_deref());
        let is_claude_codes = self.place.is_in_use && host == Some(Host::ClaudeCode);
        let shown = |path: &Path| escape_references(&path.to_string_lossy());
        let only_in_host = || format!("only its host knows `${{{}}}`", excerpt(inner, 40));
        Ok(Some(match inner.split_once(':').unwrap_or((inner, "")) {
            ("env", name) if is_name(name) => format!("${{{name}}}"),
            ("input", id) => self.input(id, server),
            ("file", file) if !file.is_empty() && host == Some(Host::Windsurf) => {
                env_file::reference(file, self.place)?
            }
            ("/" | "pathSeparator", "") => MAIN_SEPARATOR_STR.to_owned(),
            ("userHome", "") => "${userHome}".to_owned(),
            // Claude Code sets this for its servers and not for itself, so it takes the default.
            ("CLAUDE_PROJECT_DIR", rest) if is_claude_codes && rest.starts_with('-') => {
                escape_references(&rest[1..])
            }
            ("CLAUDE_PROJECT_DIR", "" | "-.") if self.place.is_in_use => {
                server.host_keeps = is_claude_codes
                    .then(only_in_host)
                    .or(server.host_keeps.take());
                "${workspaceFolder}".to_owned()
            }
            ("workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR", "" | "-.") => {
                // Ours is the working directory, and Cursor's need not be the workspace.
                if project.is_none() && host == Some(Host::Cursor) {
                    server.host_keeps = Some(only_in_host());
                }
                project.map_or_else(|| "${workspaceFolder}".to_owned(), shown)
            }
            ("CLAUDE_PLUGIN_ROOT", "") => shown(project.ok_or_else(only_in_host)?),
            ("workspaceFolderBasename", "") => {
                let name = project.and_then(Path::file_name);
                shown(name.ok_or_else(only_in_host)?.as_ref())
            }
            ("command" | "config" | "workspaceFolder", name)
                if name.starts_with(char::is_alphabetic) =>
            {
                return Err(only_in_host());
            }
            _ if references::parse(inner).is_some()
                && host.is_none_or(Host::has_bare_variables) =>
            {
                if is_claude_codes && is_name(inner) && std::env::var_os(inner).is_none() {
                    server.host_keeps = Some(format!(
                        "{inner} is not set, and mcpkeep would not start it without that"
                    ));
                }
                format!("${{{inner}}}")
            }
            _ => return Ok(None),
        }))
    }

    /// VS Code keeps the answer to `${input:id}` in its own storage, so it becomes a variable.
    fn input(&self, id: &str, server: &mut Server) -> String {
        let name = references::name_from(id);
        let question = self.inputs.iter().find(|input| input["id"] == id);
        let default = question.and_then(|question| question["default"].as_str());
        let default = default.filter(|default| !default.is_empty() && !default.contains('}'));
        let id = excerpt(id, 40);
        let note = format!("the answer to its input `{id}` is not in the file; set {name} to it");
        if !server.notes.contains(&note) {
            server.notes.push(note);
        }
        if std::env::var_os(&name).is_none() {
            server.host_keeps = Some(format!("{name} is not set to the answer to `{id}`"));
        }
        match default {
            Some(default) => format!("${{{name}:-{default}}}"),
            None => format!("${{{name}}}"),
        }
    }
}
