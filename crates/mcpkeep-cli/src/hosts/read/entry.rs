//! One entry, in any host's words, as a spec.

use std::path::Path;

use mcpkeep::text::excerpt;
use mcpkeep::{ServerSpec, Transport};
use mcpkeep_core::command_line;
use serde_json::Value;

use super::fields::{self, Fields, Parsed, fold};
use super::variables::Dialect;
use super::{Server, Skip, env_file, mcp_remote, oauth};
use crate::args::values::is_name;
use crate::hosts::document::Document;
use crate::hosts::places::Place;
use crate::hosts::{Host, names};

/// These say nothing about how a server runs.
const LABELS: &str = "name title description comment icon version gallery source settings";
/// Settings of hosts that mcpkeep has no equivalent for.
const HOSTS_OWN: &str = "autoApprove alwaysAllow trust dev required codemode sandbox tools \
    alwaysLoad default_tools_approval_mode supports_parallel_tool_calls startup_readiness";
/// Settings with which a host makes a server's credentials itself.
const HOSTS_CREDENTIALS: &str = "headersHelper http_headers_helper targetAudience";
/// Settings with which Codex runs a server elsewhere.
const REMOTE_EXECUTOR: &str = "experimental_environment environment_id";
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

pub fn translate(
    name: &str,
    value: &Value,
    document: &Document,
    place: &Place,
) -> Result<Server, Skip> {
    if name == "mcpkeep" || is_mcpkeep(value) {
        return Err(Skip::NotOurs("it is mcpkeep itself"));
    }
    let (mut server, mut value) = (Server::named(names::usable(name, "")?), value.clone());
    // Cline keeps how to reach the server one level down.
    if let Some(Value::Object(nested)) = value.get("transport").cloned()
        && let Some(members) = value.as_object_mut()
    {
        members.remove("transport");
        members.extend(nested);
    }
    Dialect::new(document, place).rewrite(&mut value, &mut server)?;
    let mut fields = Fields::of(value, "it")?;
    let mut provider = fields.text("authProviderType")?;
    provider.take_if(|provider| provider == "dynamic_discovery");
    if provider.is_some() || !fields.discard(HOSTS_CREDENTIALS).is_empty() {
        return Err(Skip::NotOurs(
            "its host makes its credentials, in a way that mcpkeep cannot",
        ));
    }
    read_remote(&mut fields, &mut server)?;
    read_local(&mut fields, &mut server, place)?;
    let spec = &server.spec;
    if (&spec.url, &spec.command, &spec.in_process) == (&None, &None, &None) {
        return Err(match place.host {
            Some(Host::Zed) => Skip::NotOurs("it is an extension's, and has no command or URL"),
            _ => Skip::Bad("it has no URL or command".to_owned()),
        });
    }
    oauth::read(&mut fields, &mut server, place.host)?;
    read_policy(&mut fields, &mut server, place)?;
    read_timeouts(&mut fields, &mut server, place.host)?;
    mcp_remote::unwrap(&mut server, place)?;
    normalize(&mut server, place);
    if !fields.discard(REMOTE_EXECUTOR).is_empty() {
        server.host_keeps = Some("its host may run it on another machine".to_owned());
    }
    if place.is_in_use {
        follow_host(&mut server, place);
    }
    fields.discard(LABELS);
    let dropped = fields.discard(HOSTS_OWN);
    if !dropped.is_empty() && !place.is_in_use {
        let keys = dropped.join("`, `");
        server.notes.push(format!("not carried over: `{keys}`"));
    }
    server.unknown.extend(fields.rest());
    Ok(server)
}

/// Gives a server what its host gives it, and leaves its time-outs to that host.
fn follow_host(server: &mut Server, place: &Place) {
    let spec = &mut server.spec;
    spec.inherit_env |=
        spec.command.is_some() && place.host.is_some_and(Host::passes_on_environment);
    server.host_timeout = spec.timeout.take();
    // Our own limit on starting must not be the shorter one.
    let startup = spec.startup_timeout.take();
    spec.startup_timeout =
        startup.filter(|seconds| *seconds > spec.startup_deadline().as_secs_f64());
}

/// Whether an entry runs us, directly or through a wrapper, or points at our default endpoint.
pub fn is_mcpkeep(entry: &Value) -> bool {
    let command = &entry["command"];
    let parts = [command, &command["path"], &command["args"], &entry["args"]];
    let texts: Vec<_> = parts
        .into_iter()
        .flat_map(|part| fields::list("", part).unwrap_or_default())
        .collect();
    let own_path = std::env::current_exe().unwrap_or_default();
    let is_us = |word: &str| program_name(word) == "mcpkeep" || Path::new(word) == own_path;
    let words = texts.iter().flat_map(|text| text.split_whitespace());
    let urls = ["url", "serverUrl", "httpUrl"].map(|key| entry[key].as_str());
    let is_our_endpoint = |url: &str| {
        let hosts = ["127.0.0.1", "localhost", "[::1]"];
        hosts
            .iter()
            .any(|host| url.starts_with(&format!("http://{host}:7420/mcp")))
    };
    texts
        .first()
        .is_some_and(|program| !program.is_empty() && is_us(program))
        || words
            .clone()
            .skip_while(|word| !is_us(word))
            .any(|word| word == "stdio")
        || urls.into_iter().flatten().chain(words).any(is_our_endpoint)
}

/// `npx` for `C:\node\NPX.cmd`.
pub fn program_name(path: &str) -> String {
    let file = path.rsplit(['/', '\\']).next().unwrap_or_default();
    let file = file.trim_matches(['"', '\'']).to_ascii_lowercase();
    let bare = [".exe", ".cmd"]
        .iter()
        .find_map(|end| file.strip_suffix(end));
    bare.unwrap_or(&file).to_owned()
}

fn read_remote(fields: &mut Fields, server: &mut Server) -> Parsed<()> {
    let spec = &mut server.spec;
    let (streamable, url) = (fields.text("httpUrl")?, fields.text("url serverUrl")?);
    let kind = fields.text("transport type transportType")?;
    spec.transport = match kind.as_deref().map(fold).as_deref() {
        _ if streamable.is_some() => Transport::Http,
        None | Some("auto" | "remote" | "url" | "stdio" | "local" | "command") => Transport::Auto,
        Some("http" | "https" | "streamablehttp" | "httpstreamable" | "streamable") => {
            Transport::Http
        }
        Some("httpstream" | "streaminghttp") => Transport::Http,
        Some("sse" | "httpsse" | "legacysse") => Transport::Sse,
        Some(_) => {
            let kind = excerpt(&kind.unwrap_or_default(), 20);
            return Err(format!("its transport `{kind}` is not stdio, http or sse"));
        }
    };
    let without_fragment = |url: String| url.split('#').next().map(str::to_owned);
    spec.url = streamable.or(url).and_then(without_fragment);
    spec.account = fields.text("account")?;
    spec.client_cert = fields.text("client_cert")?.map(Into::into);
    spec.client_key = fields.text("client_key")?.map(Into::into);
    spec.token_headers = fields.pairs("token_headers")?.into_iter().collect();
    let allow_http = fields.flag("allow_http")?;
    (spec.allow_http, server.states_allow_http) = (allow_http == Some(true), allow_http.is_some());
    let mut headers = fields.pairs("headers http_headers")?;
    for (name, variable) in fields.pairs("env_http_headers")? {
        headers.push((name, reference("env_http_headers", &variable, ":-")?));
    }
    let token = match fields.text("bearer_token_env_var")? {
        Some(variable) => Some(reference("bearer_token_env_var", &variable, "")?),
        None => fields.text("bearer_token")?,
    };
    headers.extend(token.map(|token| ("Authorization".to_owned(), format!("Bearer {token}"))));
    for (name, value) in headers {
        add_header(server, &name, &value);
    }
    Ok(())
}

pub fn add_header(server: &mut Server, name: &str, value: &str) {
    let name = name.trim();
    // Many guides tell people to set these, and we send them anyway.
    if !["accept", "content-type"].contains(&name.to_ascii_lowercase().as_str()) {
        let headers = &mut server.spec.headers;
        headers.retain(|earlier, _| !earlier.eq_ignore_ascii_case(name));
        headers.insert(name.to_owned(), value.trim().into());
    }
}

fn read_local(fields: &mut Fields, server: &mut Server, place: &Place) -> Parsed<()> {
    let mut words = match fields.take("command") {
        None => Vec::new(),
        Some((_, older @ Value::Object(_))) => {
            let mut older = Fields::of(older, "`command`")?;
            let program = older.text("path")?;
            read_local(&mut older, server, place)?;
            let args = std::mem::take(&mut server.spec.args);
            program.into_iter().chain(args).collect()
        }
        Some((_, Value::String(line))) => split_command(line.trim()),
        Some((key, words)) => fields::list(&key, &words)?,
    };
    let spec = &mut server.spec;
    spec.command = (!words.is_empty()).then(|| words.remove(0));
    spec.args = words;
    spec.args.extend(match fields.take("args") {
        Some((_, Value::String(line))) => split_words(&line),
        Some((key, args)) => fields::list(&key, &args)?,
        None => Vec::new(),
    });
    spec.cwd = fields.text("cwd")?;
    spec.in_process = fields.text("in_process")?;
    spec.inherit_env = fields.flag("inherit_env")? == Some(true);
    spec.lazy = fields.flag("lazy")? == Some(true);
    spec.shared = fields.flag("shared")? == Some(true);
    let mut env = Vec::new();
    if let Some(file) = fields.text("envFile")? {
        env = env_file::read(&file, place, &mut server.notes)?;
        server.host_keeps = Some("mcpkeep would not see changes to its `envFile`".to_owned());
    }
    if let Some((key, names)) = fields.take("env_vars") {
        let names = names.as_array().cloned().unwrap_or_else(|| vec![names]);
        for name in &names {
            let name = name.as_str().or(name["name"].as_str()).unwrap_or_default();
            // Codex passes one on only if it is set, so its absence must not stop the server.
            env.push((name.to_owned(), reference(&key, name, ":-")?));
        }
    }
    env.extend(fields.pairs("env environment")?);
    spec.env.extend(env.into_iter().map(|(k, v)| (k, v.into())));
    Ok(())
}

/// Some hosts take a whole command line. A path may have spaces of its own, so it stays whole
/// unless the disk shows that it ends at the first.
fn split_command(line: &str) -> Vec<String> {
    let first = line.split_whitespace().next().unwrap_or_default();
    let is_path = first.contains(['/', '\\', '$']) && !first.starts_with(['"', '\'']);
    let is_program = |path: &str| Path::new(path).is_absolute() && Path::new(path).is_file();
    match is_path && (is_program(line) || !is_program(first)) {
        true => vec![line.to_owned()],
        false => split_words(line),
    }
}

fn split_words(line: &str) -> Vec<String> {
    // A backslash is more likely in a Windows path than an escape.
    command_line::split_keeping_backslashes(line).unwrap_or_else(|| vec![line.to_owned()])
}

fn reference(key: &str, variable: &str, default: &str) -> Parsed<String> {
    match is_name(variable) {
        true => Ok(format!("${{{variable}{default}}}")),
        false => Err(format!(
            "`{key}` should name a variable, not hold its value"
        )),
    }
}

fn read_policy(fields: &mut Fields, server: &mut Server, place: &Place) -> Parsed<()> {
    let spec = &mut server.spec;
    spec.allow_tools = fields.list("allow_tools")?.unwrap_or_default();
    spec.deny_tools = fields.list("deny_tools")?.unwrap_or_default();
    spec.read_tools = fields.list("read_tools")?.unwrap_or_default();
    spec.ask_tools = fields.list("ask_tools")?.unwrap_or_default();
    if let Some((_, writes)) = fields.take("writes") {
        let bad = |_| "`writes` must be `allow`, `ask` or `deny`".to_owned();
        spec.writes = serde_json::from_value(writes).map_err(bad)?;
    }
    let is_ours_to_enforce = |_: &Vec<String>| !place.is_in_use;
    let denied = fields.list("excludeTools disabled_tools")?;
    spec.deny_tools
        .extend(denied.filter(is_ours_to_enforce).unwrap_or_default());
    match fields
        .list("includeTools enabled_tools")?
        .filter(is_ours_to_enforce)
    {
        // In a host an empty list allows nothing, and in ours everything.
        Some(tools) if tools.is_empty() => spec.deny_tools.push("*".to_owned()),
        tools => {
            let name = |tool: &String| tool.split('(').next().map(str::to_owned);
            spec.allow_tools
                .extend(tools.iter().flatten().filter_map(name));
        }
    }
    // With a space around its name, a tool that was meant to be denied would be offered.
    let lists = [
        &mut spec.allow_tools,
        &mut spec.deny_tools,
        &mut spec.read_tools,
        &mut spec.ask_tools,
    ];
    for tool in lists.into_iter().flatten() {
        *tool = tool.trim().to_owned();
    }
    spec.pin_tools = fields.flag("pin_tools")? == Some(true);
    spec.managed = fields.flag("managed")? == Some(true);
    let switches = (fields.flag("disabled")?, fields.flag("enabled")?);
    spec.disabled = switches.0 == Some(true) || switches.1 == Some(false);
    if fields.flag("sandboxEnabled")? == Some(true) {
        spec.disabled = true;
        let note = "mcpkeep cannot sandbox it, so it is disabled; enable it to run it without one";
        server.notes.push(note.to_owned());
        server.host_keeps = Some("mcpkeep cannot sandbox it".to_owned());
    }
    Ok(())
}

fn read_timeouts(fields: &mut Fields, server: &mut Server, host: Option<Host>) -> Parsed<()> {
    let from_milliseconds = |count: Option<f64>| count.map(|count| count / 1000.0);
    let mut call = fields.number("tool_timeout_sec")?;
    let mut startup = fields.number("startup_timeout startup_timeout_sec")?;
    startup = startup.or(from_milliseconds(fields.number("startup_timeout_ms")?));
    match fields.take("timeout") {
        Some((_, stages @ Value::Object(_))) => {
            let mut stages = Fields::of(stages, "`timeout`")?;
            startup = from_milliseconds(stages.number("startup")?);
            call = from_milliseconds(stages.number("execution")?);
        }
        Some((key, count)) => {
            let count = fields::number(&key, &count)?;
            let known = host.and_then(Host::timeout_scale);
            // Our own files count seconds, up to a day. In a host's, a value under 1000 must be
            // seconds, since nobody wants less than a second.
            let is_milliseconds = match host {
                None => count > MAX_TIMEOUT_SECONDS,
                Some(_) => count >= 1000.0 && known != Some(1.0),
            };
            let (scale, unit) = match is_milliseconds {
                true => (1000.0, "milliseconds"),
                false => (1.0, "seconds"),
            };
            if known.map_or(count >= 1000.0, |known| known != scale && count > 0.0) {
                let note = format!("its `timeout` of {count} was taken as {unit}");
                server.notes.push(note);
            }
            call = Some(count / scale);
        }
        None => {}
    }
    // In hosts, zero stands for the default, and a huge number for no limit.
    let bounded = |seconds: Option<f64>| match host {
        Some(_) => seconds
            .filter(|s| *s != 0.0)
            .map(|s| s.min(MAX_TIMEOUT_SECONDS)),
        None => seconds,
    };
    (server.spec.timeout, server.spec.startup_timeout) = (bounded(call), bounded(startup));
    Ok(())
}

/// Makes the spec mean the same from any folder, and drops what its host ignored.
fn normalize(server: &mut Server, place: &Place) {
    let spec: &mut ServerSpec = &mut server.spec;
    if spec.command.is_none() && (!spec.env.is_empty() || spec.cwd.is_some()) {
        let note = "not carried over: its environment, since it is a remote server";
        server.notes.push(note.to_owned());
        (spec.env, spec.cwd) = Default::default();
    }
    if place.is_in_use && place.host == Some(Host::ClaudeCode) && spec.cwd.take().is_some() {
        let note = "not carried over: `cwd`, which Claude Code ignores";
        server.notes.push(note.to_owned());
    }
    // `docker run -e NAME` reads its own environment, and a server inherits few of our variables.
    let program = spec.command.as_deref().map(program_name);
    if matches!(program.as_deref(), Some("docker" | "podman")) {
        for (flag, name) in spec.args.iter().zip(spec.args.iter().skip(1)) {
            if let ("-e" | "--env", Ok(value)) = (flag.as_str(), reference(flag, name, ":-")) {
                spec.env.entry(name.clone()).or_insert(value.into());
            }
        }
    }
    for path in [&mut spec.command, &mut spec.cwd].into_iter().flatten() {
        if path == "~" || path.starts_with("~/") {
            path.replace_range(..1, "${userHome}");
        }
    }
    // Such a host starts mcpkeep in the folder that it would have started the server in.
    let runs_where_we_do =
        place.is_in_use && spec.cwd.is_none() && place.host.is_some_and(Host::runs_in_terminal);
    if let (Some(project), Some(_)) = (&place.project, &spec.command)
        && !runs_where_we_do
        && !spec.cwd.as_ref().is_some_and(|cwd| cwd.starts_with("${"))
    {
        let folder = project.join(spec.cwd.as_deref().unwrap_or_default());
        let folder: std::path::PathBuf = folder.components().collect();
        spec.cwd = Some(folder.to_string_lossy().into_owned());
    }
}
