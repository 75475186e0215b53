//! Other files that an entry draws values from.

use std::path::{Path, PathBuf};

use mcpkeep_core::config::TextFile;
use mcpkeep_core::escape_references;

use super::fields::Parsed;
use crate::hosts::places::Place;
use crate::hosts::references;

/// The text of the file that an entry names, without the space around it.
pub fn content(named: &str, place: &Place, notes: &mut Vec<String>) -> Parsed<String> {
    let path = locate(named, place)?;
    let file = TextFile::read(&path).map_err(|error| error.to_string())?;
    notes.push(format!(
        "values were copied from {}, so later changes to it are not seen",
        path.display()
    ));
    Ok(file.text().trim().to_owned())
}

/// Our reference to the file that an entry names, which is then read at each connection.
pub fn reference(named: &str, place: &Place) -> Parsed<String> {
    let path = locate(named, place)?;
    let path = std::path::absolute(&path).unwrap_or(path);
    Ok(format!("${{file:{}}}", path.display()))
}

/// The variables of a `.env` file. Nothing in a value is expanded.
pub fn read(named: &str, place: &Place, notes: &mut Vec<String>) -> Parsed<Vec<(String, String)>> {
    let text = content(named, place, notes)?
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let (mut rest, mut variables) = (text.as_str(), Vec::new());
    while !rest.is_empty() {
        let (line, mut next) = rest.split_once('\n').unwrap_or((rest, ""));
        let assignment = line
            .split_once('=')
            .filter(|_| !line.trim().starts_with('#'));
        if let Some((name, value)) = assignment {
            let onward = rest[name.len() + 1..].trim_start_matches([' ', '\t']);
            let value = match quoted(onward) {
                Some((value, after)) => {
                    next = after.split_once('\n').map_or("", |(_, next)| next);
                    value
                }
                None => value
                    .split(" #")
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .to_owned(),
            };
            let name = name.trim();
            let name = name.strip_prefix("export ").unwrap_or(name);
            variables.push((name.trim().to_owned(), escape_references(&value)));
        }
        rest = next;
    }
    Ok(variables)
}

/// The value between the quotes that `text` begins with, and what follows them.
fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|c| "\"'`".contains(*c))?;
    let inner = &text[1..];
    let mut ends = inner.match_indices(quote).map(|(at, _)| at);
    let end = ends.find(|at| quote != '"' || !inner[..*at].ends_with('\\'))?;
    let value = match quote {
        '"' => inner[..end].replace("\\n", "\n").replace("\\\"", "\""),
        _ => inner[..end].to_owned(),
    };
    Some((value, &inner[end + 1..]))
}

fn locate(named: &str, place: &Place) -> Parsed<PathBuf> {
    let named = match named.strip_prefix("~/") {
        Some(rest) => format!("${{userHome}}/{rest}"),
        None => named.to_owned(),
    };
    let mut path = named.clone();
    for inner in references::inside(&named) {
        let value = match references::parse(inner) {
            Some(("userHome", _)) => std::env::home_dir().map(|home| home.display().to_string()),
            Some((name, default)) => std::env::var(name).ok().or(default.map(str::to_owned)),
            None => None,
        };
        let value = value.ok_or_else(|| format!("it reads {named}, and `{inner}` is not known"))?;
        path = path.replace(&format!("${{{inner}}}"), &value);
    }
    let folder = place.project.as_deref().or(place.path.parent());
    Ok(folder.unwrap_or(Path::new("")).join(path))
}
