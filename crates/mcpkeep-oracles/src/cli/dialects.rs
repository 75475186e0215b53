//! One server is the same spec in every host's words.

use std::fs;
use std::path::Path;

use mcpkeep::{ServerSpec, Transport};
use serde_json::{Value, json};

use crate::oracle::{Fields, Oracle};
use crate::world::block_on;
use mcpkeep_cli::fuzzing::Host;
use mcpkeep_cli::fuzzing::document::{Document, Syntax};
use mcpkeep_cli::fuzzing::places::Place;
use mcpkeep_cli::fuzzing::read::Listing;

const URL: &str = "https://a.test/mcp";

pub const DIALECTS: Oracle = Oracle {
    name: "dialects",
    rules: dialects,
    samples: &[
        &["My Server", "C:\\é 'x' \"y\""],
        &["servers", "--flag=a: b"],
    ],
};

pub const ENV_FILES: Oracle = Oracle {
    name: "env-files",
    rules: env_files,
    samples: &[
        &["a=b é", "export A = 'x\ny' # c\r\nB=\"\\\"\\n\"\n#C=1\nD=`"],
        &["line\n\"two\" # C:\\x", "="],
    ],
};

pub const ANY_FILE: Oracle = Oracle {
    name: "any-host-file",
    rules: any_file,
    samples: &[
        &[
            "10",
            r#"{"mcpServers":{"a":{"command":"npx -y mcp-remote","env":{"T":"t"},"timeout":9000,
            "args":["https://a.test","3334","--header","A: ${T}","--transport=sse-only"]}}}"#,
        ],
        &[
            "3",
            r#"{inputs:[{id:'k',default:'d'}], // mine
            servers:{b:{type:"stdio",command:"~/run",args:["${input:k}","${workspaceFolder}${/}"]}}}"#,
        ],
        &[
            "5",
            r#"{"mcp":{"excluded":["c"]},"mcpServers":{"c":{"httpUrl":"https://a.test/$P#x",
            "includeTools":["t(1)"],"oauth":{"clientId":"i","scopes":"r w"},"trust":true}}}"#,
        ],
        &[
            "8",
            r#"{"tools":{"d*":false,"d_x":true},"mcp":{"d":{"type":"local","enabled":false,
            "command":["docker","run","-e","K"],"environment":{"V":"{env:V}"}}}}"#,
        ],
        &[
            "7",
            r#""e": {"command":{"path":"sh","args":["-c","${X}"],"env":{"X":1}}}"#,
        ],
        &[
            "10",
            "[mcp_servers.f]\nurl = 'https://a.test'\nbearer_token_env_var = 'T'\ntool_timeout_sec = 1.5",
        ],
    ],
};

/// Each entry's spec, or `None` for one that was skipped.
fn specs(listing: Listing) -> Vec<(String, Option<ServerSpec>)> {
    let entries = listing.entries.into_iter();
    (entries.map(|entry| (entry.name, entry.server.ok().map(|server| server.spec)))).collect()
}

fn read_entry(folder: &Path, host: Host, name: &str, entry: Value) -> Option<ServerSpec> {
    let section = host.sections()[0][0];
    let syntax = Syntax::of(Some(host));
    let text = match syntax {
        Syntax::Json => format!("// comment\n{:#}", json!({section: {name: entry}})),
        Syntax::Toml => format!(
            "[{section}]\n{} = {}",
            toml_edit::Key::new(name),
            toml(&entry)
        ),
    };
    let place = Place {
        path: folder.join("config"),
        host: Some(host),
        ..Place::default()
    };
    let listing = Listing::of_host(&Document::parse(&text, syntax).unwrap(), &place);
    let [(read_name, spec)] = specs(listing.unwrap()).try_into().unwrap();
    assert_eq!(read_name, name);
    spec
}

fn toml(value: &Value) -> toml_edit::Value {
    match value {
        Value::Array(items) => items.iter().map(toml).collect(),
        Value::Object(members) => members.iter().map(|(k, v)| (k.as_str(), toml(v))).collect(),
        text => text.as_str().unwrap().into(),
    }
}

fn dialects(mut input: Fields<'_>) -> Option<()> {
    let (name, word) = (input.text()?, input.text()?);
    // Variables, which may name a file to read, and mcpkeep's own entry are not carried over as is.
    let is_special = |text: &str| {
        let text = text.to_lowercase();
        text.contains(['$', '{', '\0']) || text.contains("mcpkeep") || text.contains(":7420")
    };
    if is_special(name) || is_special(word) {
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let read = |host, entry| read_entry(folder.path(), host, name, entry);
    let local = ServerSpec::local("run", [word])
        .with_env("K", word)
        .trusted();
    for &host in Host::all() {
        let env = json!({"K": word});
        let entry = match host {
            Host::Opencode => {
                json!({"type": "local", "command": ["run", word], "environment": env})
            }
            Host::Zed => json!({"command": {"path": "run", "args": [word], "env": env}}),
            _ => json!({"command": "run", "args": [word], "env": env}),
        };
        assert_eq!(read(host, entry).as_ref(), Some(&local), "{host}");
    }

    let mut remote = ServerSpec::remote(URL)
        .with_header("K", word.trim())
        .trusted();
    remote.validate().ok()?;
    let headers = json!({"K": word});
    let bridge = [
        "-y",
        "mcp-remote@latest",
        URL,
        "--header",
        &format!("K:{word}"),
    ];
    for (host, entry) in [
        (
            Host::ClaudeDesktop,
            json!({"command": "npx", "args": bridge}),
        ),
        (Host::Codex, json!({"url": URL, "http_headers": headers})),
        (
            Host::Opencode,
            json!({"type": "remote", "url": URL, "headers": headers}),
        ),
        (
            Host::Windsurf,
            json!({"serverUrl": URL, "headers": headers}),
        ),
    ] {
        assert_eq!(read(host, entry).as_ref(), Some(&remote), "{host}");
    }
    remote.transport = Transport::Http;
    let entry = json!({"httpUrl": URL, "headers": headers});
    assert_eq!(read(Host::Gemini, entry), Some(remote));
    Some(())
}

fn env_files(mut input: Fields<'_>) -> Option<()> {
    let (value, anything) = (input.text()?, input.rest());
    let folder = tempfile::tempdir().unwrap();
    let read = |content: &[u8]| {
        fs::write(folder.path().join(".env"), content).unwrap();
        let entry = json!({"command": "run", "envFile": ".env"});
        Some(read_entry(folder.path(), Host::Vscode, "a", entry)?.env)
    };
    for name in read(anything).unwrap_or_default().keys() {
        assert!(name == name.trim() && !name.starts_with('#'), "{name:?}");
    }

    if value.contains(['\r', '\0']) {
        return None;
    }
    let is_bare = value == value.trim() && !value.contains(['\n', '#', '"', '\'', '`']);
    let escaped = value.replace('"', "\\\"").replace('\n', "\\n");
    let spellings = [
        is_bare.then(|| value.to_owned()),
        (!value.contains('\'')).then(|| format!("'{value}'")),
        (!value.contains('\\')).then(|| format!("\"{escaped}\"")),
    ];
    let expected = ServerSpec::default()
        .with_env("A", mcpkeep_core::escape_references(value))
        .with_env("B", "b");
    for spelling in spellings.iter().flatten() {
        let content = format!("# A=no\r\nexport A={spelling} # note\r\n\r\nB = b");
        assert_eq!(read(content.as_bytes()).as_ref(), Some(&expected.env));
    }
    Some(())
}

/// Comments, layout and a missing pair of braces change nothing.
fn any_file(mut input: Fields<'_>) -> Option<()> {
    let host = Host::all()
        .get(input.number_below(Host::all().len() + 1))
        .copied();
    let text = input.rest_as_text().filter(|text| !may_name_a_file(text))?;
    let folder = tempfile::tempdir().unwrap();
    let read = |text: &str| {
        let path = folder.path().join("config");
        fs::write(&path, text).unwrap();
        block_on(Listing::read_named(Place::named(&path, host))).ok()
    };
    let listing = read(text)?;
    let syntax = Syntax::of(listing.host);
    let document = Document::parse(text, syntax);
    let document = document.or_else(|_| Document::parse(&format!("{{{text}\n}}"), syntax));
    let document = document
        .ok()
        .filter(|document| document.repeats.is_empty())?;
    if syntax == Syntax::Json {
        assert_eq!(
            read(&document.value.to_string()).map(specs),
            Some(specs(listing))
        );
    }
    Some(())
}

/// An entry can have us read `envFile`, `{file:…}` or `@path`. No made-up path may be opened, so
/// this also rules out the escapes and encodings that could spell those.
fn may_name_a_file(text: &str) -> bool {
    let text = text.replace(r"\\", "/").to_lowercase();
    text.contains(['@', '\\', '\0']) || text.replace(['_', '-', '+', ' '], "").contains("file")
}
