//! Entries that run `mcp-remote`, a bridge from stdio to a remote server that we do not need.

use mcpkeep::Transport;
use mcpkeep::text::excerpt;
use mcpkeep_core::escape_references;

use super::entry::{add_header, program_name};
use super::fields::{Fields, Parsed};
use super::{Server, env_file, oauth};
use crate::args::values::is_name;
use crate::hosts::document::{Document, Syntax};
use crate::hosts::places::Place;
use crate::hosts::references;

/// What may come before the bridge's name. Under `docker` or `ssh` the URL means something else.
const LAUNCHERS: &str =
    "npx bunx pnpx npm pnpm yarn bun cmd /c dlx exec x -y --yes -q -p --package --";

/// Turns such an entry into the server behind it. One with an option that we do not know is kept as
/// the command that it is.
pub fn unwrap(server: &mut Server, place: &Place) -> Parsed<()> {
    let spec = &server.spec;
    let words: Vec<_> = spec.command.iter().chain(&spec.args).collect();
    let is_bridge = |word: &&String| program_name(word).split('@').next() == Some("mcp-remote");
    let is_launcher = |word: &&String| {
        let name = program_name(word);
        LAUNCHERS
            .split(' ')
            .any(|known| known == name || known == *word)
    };
    let start = words
        .iter()
        .take_while(|w| is_launcher(w) || is_bridge(w))
        .count();
    if !words[..start].iter().any(is_bridge) {
        return Ok(());
    }
    // The bridge fills these in from its own environment.
    let mut unused = spec.env.clone();
    let mut fill = |word: &&String| {
        let word = unescape_variables(word);
        references::inside(&word).fold(word.clone(), |word, name| {
            unused.remove(name);
            match spec.env.get(name) {
                Some(value) => word.replace(&format!("${{{name}}}"), value.expose()),
                None => word,
            }
        })
    };
    let args: Vec<_> = words[start..].iter().map(&mut fill).collect();
    let mut remote = Server {
        spec: spec.clone(),
        notes: vec!["unwrapped from mcp-remote".to_owned()],
        ..Server::named(server.name.clone())
    };
    if let Some(option) = read_arguments(&args, &mut remote, place)? {
        let note = format!("it still runs mcp-remote, since we have nothing like {option}");
        server.notes.push(note);
        return Ok(());
    }
    server.spec = remote.spec;
    let spec = &mut server.spec;
    (spec.command, spec.args, spec.env, spec.cwd) = Default::default();
    server.notes.extend(remote.notes);
    if !unused.is_empty() {
        let names: Vec<_> = unused.keys().map(|name| excerpt(name, 40)).collect();
        let note = format!("not carried over: mcp-remote's own {}", names.join(", "));
        server.notes.push(note);
    }
    Ok(())
}

/// The bridge expands `${NAME}` even where its host does not.
fn unescape_variables(word: &str) -> String {
    let escaped = escape_references("${");
    let mut pieces = word.split(&escaped);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |word, piece| {
        let is_variable = piece.split_once('}').is_some_and(|(name, _)| is_name(name));
        word + if is_variable { "${" } else { &escaped } + piece
    })
}

/// Applies the bridge's arguments to `remote`. Returns the first one that has no equivalent.
fn read_arguments(args: &[String], remote: &mut Server, place: &Place) -> Parsed<Option<String>> {
    let (mut port, mut host) = (None, "localhost");
    let mut args = args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        let joined = arg.split_once('=').filter(|_| arg.starts_with("--"));
        let (option, joined) = joined.map_or((arg, None), |(name, value)| (name, Some(value)));
        let mut value = || {
            let value = joined.or_else(|| args.next());
            value.ok_or_else(|| format!("mcp-remote's {option} has no value"))
        };
        match option {
            "--allow-http" => remote.spec.allow_http = true,
            "--debug" | "--silent" | "--enable-proxy" => {}
            "--auth-timeout" => _ = value()?,
            "--host" => host = value()?,
            "--resource" => remote.spec.oauth.resource = Some(value()?.to_owned()),
            // In the spec, this filter would also limit the other hosts that use the server.
            "--ignore-tool" if !place.is_in_use => remote.spec.deny_tools.push(value()?.to_owned()),
            "--header" => {
                let header = value()?.split_once(':');
                let (name, value) = header.ok_or("mcp-remote's --header has no colon")?;
                add_header(remote, name, value);
            }
            "--transport" => {
                remote.spec.transport = match value()? {
                    "http-only" => Transport::Http,
                    "sse-only" => Transport::Sse,
                    _ => Transport::Auto,
                }
            }
            "--static-oauth-client-info" | "--static-oauth-client-metadata" => {
                let value = value()?;
                let text = match value.strip_prefix('@') {
                    Some(file) => {
                        escape_references(&env_file::content(file, place, &mut remote.notes)?)
                    }
                    None => value.to_owned(),
                };
                let client = Document::parse(&text, Syntax::Json)
                    .map_err(|_| format!("mcp-remote's {option} is not JSON"))?;
                oauth::read_settings(&mut Fields::of(client.value, option)?, remote, None)?;
            }
            _ if option.starts_with('-') => return Ok(Some(format!("`{}`", excerpt(option, 40)))),
            _ if remote.spec.url.is_none() => remote.spec.url = Some(arg.to_owned()),
            _ => match arg.parse::<u16>() {
                Ok(number) => port = Some(number),
                Err(_) => return Ok(Some("one of its arguments".to_owned())),
            },
        }
    }
    let oauth = &mut remote.spec.oauth;
    // Only a client that was registered beforehand is tied to its callback.
    if let (Some(port), Some(_)) = (port, &oauth.client_id) {
        oauth.redirect_uri = Some(format!("http://{host}:{port}/oauth/callback"));
    }
    match remote.spec.url {
        Some(_) => Ok(None),
        None => Err("it runs mcp-remote without a URL".to_owned()),
    }
}
