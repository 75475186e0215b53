//! From the options of `add` to a spec.

mod oauth;
pub mod settings;

use std::path::Path;
use std::time::Duration;

use mcpkeep::{Code, Error, Result, Secret, ServerSpec, Transport, Writes};

use self::oauth::OAuthOptions;
use crate::args::values::{absolute_text, one_of, seconds};

pub const FORMS: &str = "`mcpkeep add NAME URL`, or `mcpkeep add NAME -- COMMAND ARGS…`";

/// A server, as the command line describes it.
#[derive(clap::Args)]
pub struct SpecOptions {
    /// Where a remote server is
    url: Option<String>,
    /// The program and arguments of a local server
    #[arg(last = true)]
    command: Vec<String>,
    /// Offer only the tools that match (repeatable)
    #[arg(long, value_name = "GLOB")]
    allow_tool: Vec<String>,
    /// Never offer or call the tools that match (repeatable)
    #[arg(long, value_name = "GLOB")]
    deny_tool: Vec<String>,
    /// Never offer or call a tool that may write
    #[arg(long, conflicts_with = "ask_writes")]
    read_only: bool,
    /// Ask before each call of a tool that may write
    #[arg(long)]
    ask_writes: bool,
    /// Count the tools that match as reading, though the server does not say so (repeatable)
    #[arg(long, value_name = "GLOB")]
    read_tool: Vec<String>,
    /// Ask before each call of the tools that match (repeatable)
    #[arg(long, value_name = "GLOB")]
    ask_tool: Vec<String>,
    /// Withhold tools that are new or changed later, until `mcpkeep approve`
    #[arg(long)]
    pin_tools: bool,
    /// Let callers of the API and the page sign in to it, but not change or remove it
    #[arg(long)]
    managed: bool,
    /// How long a call may take without reporting progress [default: 120, or as long as the
    /// host waits under `stdio`]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// How long connecting may take [default: 30, or 180 for a local server]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    startup_timeout: Option<Duration>,

    /// Set a variable for the program (repeatable); '${VAR}', '${file:PATH}' and
    /// '${cmd:COMMAND}' are read each time it starts
    #[arg(short, long, value_name = "K=V", help_heading = "Local servers")]
    env: Vec<String>,
    /// The program's working directory [default: this one if an argument is a file here, else
    /// that of whichever mcpkeep starts it]
    #[arg(long, value_name = "DIR", help_heading = "Local servers")]
    cwd: Option<String>,
    /// Give the program the whole environment of the mcpkeep that starts it, less MCPKEEP_* and
    /// what other servers refer to
    #[arg(long, help_heading = "Local servers")]
    inherit_env: bool,
    /// Once its tools are known, start the program at its first call
    #[arg(long, help_heading = "Local servers")]
    lazy: bool,
    /// Run one copy of the program for all of your hosts
    #[arg(long, help_heading = "Local servers")]
    shared: bool,

    /// Send a header (repeatable); '${VAR}', '${file:PATH}' and '${cmd:COMMAND}' are read at each
    /// connection
    #[arg(short = 'H', long)]
    #[arg(value_name = "K: V", help_heading = "Remote servers")]
    header: Vec<String>,
    /// Let headers and tokens go to a public address over plain HTTP, where others can read them
    #[arg(long, help_heading = "Remote servers")]
    allow_http: bool,
    /// Present the certificate in this PEM file for mutual TLS; it is read at each connection
    #[arg(long, value_name = "FILE", help_heading = "Remote servers")]
    client_cert: Option<String>,
    /// The PEM file with that certificate's private key [default: the certificate's file]
    #[arg(long, value_name = "FILE", help_heading = "Remote servers")]
    client_key: Option<String>,
    /// Which transport to use [default: auto]
    #[arg(long, help_heading = "Remote servers")]
    #[arg(value_parser = one_of::<Transport>(&["auto", "http", "sse"]))]
    transport: Option<Transport>,
    /// Servers with the same URL and label share a sign-in [default: the server's name]
    #[arg(long, value_name = "LABEL", help_heading = "Remote servers")]
    account: Option<String>,

    #[command(flatten)]
    oauth: OAuthOptions,
}

impl SpecOptions {
    /// The given URL or command alone, or `None` if there is neither.
    pub fn target(&self) -> Result<Option<ServerSpec>> {
        // An option's unquoted value lands in the URL's place and may be a secret. So the options
        // are checked before an error can quote the URL.
        self.apply_to(&mut ServerSpec::default())?;
        let target = match (&self.url, &self.command[..]) {
            (Some(url), []) => ServerSpec::remote(url.trim().split('#').next().unwrap_or_default()),
            (None, [program, args @ ..]) => ServerSpec::local(self.locate(program)?, args),
            (None, []) => return Ok(None),
            (Some(_), _) => {
                return Err(invalid(
                    "the server has both a URL and a command",
                    format!("write {FORMS}"),
                ));
            }
        };
        Ok(Some(target.trusted()))
    }

    /// Whether they set rules for tools, and give nothing that could be a key.
    pub fn are_only_rules(&self) -> bool {
        let lists = [
            &self.allow_tool,
            &self.deny_tool,
            &self.read_tool,
            &self.ask_tool,
        ];
        let has_rule = self.read_only
            || self.ask_writes
            || self.pin_tools
            || lists.iter().any(|list| !list.is_empty());
        has_rule
            && self.header.is_empty()
            && self.env.is_empty()
            && self.oauth == OAuthOptions::default()
    }

    /// `target` with these options. If `stored` has the same URL or program, they are applied on
    /// top of it, so that repeating `add` loses nothing.
    pub fn spec(&self, target: ServerSpec, stored: Option<&ServerSpec>) -> Result<ServerSpec> {
        let mut spec = stored
            .filter(|it| it.is_same_server(&target))
            .unwrap_or(&target)
            .clone();
        spec.args.clone_from(&target.args);
        // An untrusted spec with settings of its own stays untrusted, or its `${VAR}` would be expanded.
        if spec.clone().trusted() == target {
            spec = target;
        }
        self.apply_to(&mut spec)?;
        // Hosts start the server from other folders, where a script's relative path would be lost.
        let is_file_here = |arg: &String| Path::new(arg).is_relative() && Path::new(arg).is_file();
        if spec.cwd.is_none() && self.command.iter().skip(1).any(is_file_here) {
            spec.cwd = Some(absolute(".")?);
        }
        Ok(spec)
    }

    fn apply_to(&self, spec: &mut ServerSpec) -> Result<()> {
        spec.pin_tools |= self.pin_tools;
        spec.managed |= self.managed;
        spec.allow_http |= self.allow_http;
        spec.inherit_env |= self.inherit_env;
        spec.lazy |= self.lazy;
        spec.shared |= self.shared;
        for header in &self.header {
            let (name, value) = split_header(header)?;
            spec.headers
                .retain(|earlier, _| !earlier.eq_ignore_ascii_case(name));
            spec.headers.insert(name.to_owned(), value.into());
        }
        for variable in &self.env {
            let (name, value) = split_pair("--env", variable)?;
            spec.env.insert(name.to_owned(), value.into());
        }
        spec.transport = self.transport.unwrap_or(spec.transport);
        let cwd = self.cwd.as_deref().map(absolute).transpose()?;
        set_if_given(&mut spec.cwd, cwd);
        for (stored, given) in [
            (&mut spec.client_cert, &self.client_cert),
            (&mut spec.client_key, &self.client_key),
        ] {
            set_if_given(stored, given.as_deref().map(existing_file).transpose()?);
        }
        set_if_given(&mut spec.account, self.account.clone());
        let seconds = |time: Option<Duration>| time.map(|time| time.as_secs_f64());
        set_if_given(&mut spec.timeout, seconds(self.timeout));
        set_if_given(&mut spec.startup_timeout, seconds(self.startup_timeout));
        extend_unique(&mut spec.allow_tools, &self.allow_tool);
        extend_unique(&mut spec.deny_tools, &self.deny_tool);
        extend_unique(&mut spec.read_tools, &self.read_tool);
        extend_unique(&mut spec.ask_tools, &self.ask_tool);
        spec.writes = match () {
            _ if self.read_only => Writes::Deny,
            _ if self.ask_writes => Writes::Ask,
            _ => spec.writes,
        };
        self.oauth.apply_to(&mut spec.oauth)
    }

    /// Makes the program's path absolute, since other processes start it from other folders. It is
    /// relative to this folder, unless it exists only under `--cwd`.
    fn locate(&self, program: &str) -> Result<String> {
        if !program.contains(std::path::is_separator) || program.starts_with("${") {
            return Ok(program.to_owned());
        }
        let in_cwd = self.cwd.as_ref().map(|cwd| Path::new(cwd).join(program));
        match in_cwd.filter(|path| path.exists() && !Path::new(program).exists()) {
            Some(path) => absolute(&path.to_string_lossy()),
            None => absolute(program),
        }
    }
}

/// Links are not followed: a virtual environment's `python` works only under its own path.
fn absolute(path: &str) -> Result<String> {
    if path.starts_with("${") {
        return Ok(path.to_owned());
    }
    let message = || format!("`{path}` cannot be made an absolute path");
    absolute_text(path.as_ref()).ok_or_else(|| invalid(message(), "give the whole path"))
}

fn existing_file(path: &str) -> Result<Secret> {
    if !path.starts_with("${") && !Path::new(path).is_file() {
        // The value is not shown, since it may be the key itself.
        let message = "--client-cert or --client-key names no file";
        return Err(invalid(
            message,
            "check the paths: each option takes that of a PEM file",
        ));
    }
    absolute(path).map(Secret::from)
}

fn split_header(header: &str) -> Result<(&str, &str)> {
    match header.split_once(':') {
        Some((name, value)) if !value.trim().is_empty() => Ok((name.trim(), value.trim())),
        _ => Err(invalid(
            "a --header has no value",
            "write it in quotes, as in --header 'Name: value'",
        )),
    }
}

fn split_pair<'a>(option: &str, pair: &'a str) -> Result<(&'a str, &'a str)> {
    match pair.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name, value)),
        _ => Err(invalid(
            format!("{option} needs a name and a value"),
            format!("write it as {option} NAME=value"),
        )),
    }
}

fn set_if_given<T>(stored: &mut Option<T>, given: Option<T>) {
    if given.is_some() {
        *stored = given;
    }
}

pub fn extend_unique(stored: &mut Vec<String>, given: impl IntoIterator<Item = impl AsRef<str>>) {
    for item in given {
        if !stored.iter().any(|earlier| earlier == item.as_ref()) {
            stored.push(item.as_ref().to_owned());
        }
    }
}

fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(Code::InvalidSpec, message).with_hint(hint.into())
}
