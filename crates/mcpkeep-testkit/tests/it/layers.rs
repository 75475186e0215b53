//! In each of the three large crates, a top-level module imports only from those that the crate's
//! documentation lists after it.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules that `lib.rs` lists, as in "- `name`: what it does", top first.
fn layers(lib: &str) -> Vec<&str> {
    let items = lib.lines().filter_map(|line| {
        let (marker, item) = line.strip_prefix("//! ")?.split_once(" `")?;
        let is_item = marker == "-" || marker.trim_end_matches('.').parse::<u8>().is_ok();
        is_item.then_some(item.split_once("`: ")?.0)
    });
    items.collect()
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| rust_files(&entry.unwrap().path()))
            .collect(),
        Err(_) => Vec::from_iter(
            path.extension()
                .filter(|it| *it == "rs")
                .map(|_| path.into()),
        ),
    }
}

/// The names in the crate's root that a module uses. `depth` is 1 for a top-level module.
fn root_names(source: &str, depth: usize) -> Vec<String> {
    let code = source.lines().filter(|line| !line.trim().starts_with("//"));
    let mut code = code.collect::<Vec<_>>().join("\n");
    // In an inline module of tests, it takes one more `super` to reach the root.
    let tests = code.split_off(code.find("mod tests {").unwrap_or(code.len()));
    let mut names = Vec::new();
    for (code, depth) in [(code, depth), (tests, depth + 1)] {
        let code = code.replace(&"super::".repeat(depth), "crate::");
        for path in code.split("crate::").skip(1) {
            let heads = match path.strip_prefix('{') {
                Some(group) => group_members(group),
                None => vec![path],
            };
            names.extend(heads.into_iter().filter_map(first_word));
        }
    }
    names
}

/// The paths directly inside a `use` group, given the text after its opening brace.
fn group_members(group: &str) -> Vec<&str> {
    let (mut members, mut nesting) = (vec![group], 0);
    for (at, char) in group.char_indices() {
        match char {
            '{' => nesting += 1,
            '}' if nesting == 0 => break,
            '}' => nesting -= 1,
            ',' if nesting == 0 => members.push(&group[at + 1..]),
            _ => {}
        }
    }
    members
}

fn first_word(path: &str) -> Option<String> {
    let mut words = path
        .trim()
        .split(|c: char| !c.is_alphanumeric() && c != '_');
    words.next().filter(|word| !word.is_empty()).map(Into::into)
}

fn upward_imports(src: &Path) -> Vec<String> {
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let (layers, mut found) = (layers(&lib), Vec::new());
    for file in rust_files(src) {
        let module = file.strip_prefix(src).unwrap().with_extension("");
        let module: Vec<_> = module.iter().filter_map(|part| part.to_str()).collect();
        if matches!(module[..], ["lib" | "main"]) {
            continue;
        }
        let Some(own) = layers.iter().position(|layer| *layer == module[0]) else {
            found.push(format!("lib.rs does not list `{}`", module[0]));
            continue;
        };
        let depth = module.iter().filter(|part| **part != "mod").count();
        let names = root_names(&fs::read_to_string(&file).unwrap(), depth);
        let upward = names
            .iter()
            .filter(|name| !layers[own..].contains(&name.as_str()));
        found.extend(upward.map(|name| format!("{} uses `{name}`", module.join("/"))));
    }
    found.sort();
    found
}

#[test]
fn no_module_imports_from_a_layer_above_it() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    for name in ["mcpkeep", "mcpkeep-server", "mcpkeep-cli"] {
        let found = upward_imports(&crates.join(name).join("src"));
        assert!(found.is_empty(), "in {name}: {found:#?}");
    }
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let src = tempfile::TempDir::new().unwrap();
    fs::create_dir(src.path().join("low")).unwrap();
    for (file, text) in [
        ("lib.rs", "//! - `high`: top\n//! - `low`: bottom\n"),
        ("high.rs", "use crate::low::A;"),
        ("unlisted.rs", ""),
        (
            "low/mod.rs",
            "/// See [`crate::high`].\nuse crate::Exported;",
        ),
        ("low/group.rs", "use crate::{low::{A, B}, high::C};"),
        ("low/relative.rs", "use super::A;\nuse super::super::high;"),
    ] {
        fs::write(src.path().join(file), text).unwrap();
    }

    assert_eq!(
        upward_imports(src.path()),
        [
            "lib.rs does not list `unlisted`",
            "low/group uses `high`",
            "low/mod uses `Exported`",
            "low/relative uses `high`",
        ]
    );
}
