//! Statuses, as a person reads them.

use console::style;
use mcpkeep::hint::Worded;
use mcpkeep::text::excerpt;
use mcpkeep::{Class, Code, Error, Link, Login, State, Status, Timestamp, Transport};

use super::{Output, bold, counted, indented, table};

const LABEL_WIDTH: usize = 10;
const MAX_WITHHELD: usize = 20;

/// Prints one server in full.
pub fn show(output: &Output, login: impl Into<Login>) {
    let login = login.into().worded(&output.reader);
    let status = &login.status;
    output.data(&login, || {
        let mut lines = facts(status);
        lines.extend(remarks(output, status, login.link.as_ref()));
        if status.state == State::Disabled {
            let enable = output.suggest(&format!("enable {}", status.name));
            lines.push(("hint", format!("run {enable}")));
        }
        let (name, state) = (bold(&status.name), state(status));
        format!("{name}: {state}\n{}", fields(lines))
    });
}

/// A table, and under it what there is to say about each server.
pub fn overview(output: &Output, statuses: &[Status]) -> String {
    let row = |status: &Status| {
        let tools = match status.protocol_version {
            Some(_) => status.tool_count.to_string(),
            None => "-".to_owned(),
        };
        let server = excerpt(target(status), 500);
        [status.name.to_string(), state(status), tools, server]
    };
    let heads = ["NAME", "STATE", "TOOLS", "SERVER"];
    let mut text = table(heads, statuses.iter().map(row));
    for status in statuses {
        let remarks = remarks(output, status, status.state.link());
        if !remarks.is_empty() {
            text += &format!("\n{}\n{}", bold(&status.name), fields(remarks));
        }
    }
    text
}

/// Fails with the reason and a hint unless the server is ready.
pub fn require_ready(output: &Output, status: &Status) -> Result<(), Error> {
    let name = &status.name;
    let error = match (&status.state, status.state.error()) {
        (State::Ready { .. }, _) => return Ok(()),
        (_, Some(error)) => error.clone().context(name),
        (State::Disabled, _) => Error::new(Code::Disabled, format!("{name} is disabled"))
            .with_hint(format!("run {}", output.suggest(&format!("enable {name}")))),
        (state, _) => {
            let wait = output.suggest(&format!("status {name} --wait 180"));
            Error::new(Code::NotReady, format!("{name} is still {state}"))
                .with_hint(format!("give it longer with {wait}"))
        }
    };
    Err(match status.state.link() {
        Some(link) if error.class() == Class::SignIn => error
            .with_auth_url(link.url())
            .with_hint(how_to_finish(output, name.as_str())),
        _ => error,
    })
}

/// The hint for a sign-in link whose redirect this process will not wait for.
pub fn how_to_finish(output: &Output, name: &str) -> String {
    if output.reader.has_public_url {
        return logged_in_browser(output);
    }
    format!(
        "run {} to sign in; if the browser is on another machine, give the address that it ends at to {}",
        output.suggest(&format!("login {name}")),
        output.suggest(&format!("login {name} --callback URL")),
    )
}

pub fn logged_in_browser(output: &Output) -> String {
    let open = output.suggest("open");
    format!("open the link in a browser that is logged in to the Connect page, as {open} does")
}

fn state(status: &Status) -> String {
    let word = style(status.state.as_str());
    match status.state {
        State::Ready { .. } => word.green(),
        State::NeedsAuth { .. } | State::Retrying { .. } => word.yellow(),
        State::Failed { .. } => word.red(),
        _ => word.dim(),
    }
    .to_string()
}

fn target(status: &Status) -> &str {
    let target = status.url.as_ref().or(status.command.as_ref());
    target.map_or("-", String::as_str)
}

fn facts(status: &Status) -> Vec<(&'static str, String)> {
    let mut facts = vec![("server", target(status).to_owned())];
    match status.protocol_version {
        Some(version) => facts.extend([
            ("protocol", format!("{version} over {}", status.transport)),
            ("tools", status.tool_count.to_string()),
        ]),
        None if matches!(status.transport, Transport::Http | Transport::Sse) => {
            facts.push(("transport", status.transport.to_string()));
        }
        None => {}
    }
    if status.signed_in {
        facts.push(("account", "signed in".to_owned()));
    }
    facts
}

fn remarks(output: &Output, status: &Status, link: Option<&Link>) -> Vec<(&'static str, String)> {
    let mut remarks = Vec::new();
    if let (State::Connecting, Some(line)) = (&status.state, &status.progress) {
        remarks.push(("starting", excerpt(line, 300)));
    }
    for item in status.withheld.iter().take(MAX_WITHHELD) {
        let line = format!("{}: {}", item.name, item.reason);
        remarks.push(("withheld", excerpt(&line, 300)));
    }
    if let more @ 1.. = status.withheld.len().saturating_sub(MAX_WITHHELD) {
        remarks.push(("withheld", format!("and {more} more, which --json lists")));
    }
    remarks.extend(status.warnings.iter().map(|text| ("warning", text.clone())));
    let error = status.state.error();
    remarks.extend(error.map(|error| ("reason", error.to_string())));
    if let Some(link) = link {
        let expires = match link.expires_at() {
            Some(end) => format!("in {}", time_until(end)),
            None => "when it is no longer needed".to_owned(),
        };
        remarks.extend([("link", link.url().to_owned()), ("expires", expires)]);
        remarks.push(("hint", how_to_finish(output, status.name.as_str())));
    } else if let Some(hint) = error.and_then(Error::hint) {
        remarks.push(("hint", hint.to_owned()));
    }
    remarks
}

/// Labelled values, one under another.
fn fields(fields: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let line = |(label, value): (&str, String)| {
        let label = style(format!("{label:LABEL_WIDTH$}")).dim();
        format!("  {label}{}\n", indented(&value, LABEL_WIDTH + 2))
    };
    fields.into_iter().map(line).collect()
}

fn time_until(then: Timestamp) -> String {
    match usize::try_from(then.as_second() - Timestamp::now().as_second()).unwrap_or_default() {
        seconds @ ..90 => counted(seconds, "second"),
        seconds => counted((seconds + 30) / 60, "minute"),
    }
}
