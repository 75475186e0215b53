//! Statuses, as a person reads them.

use console::style;
use mcpkeep::text::excerpt;
use mcpkeep::{Class, Code, Error, Link, Login, State, Status, Timestamp, Transport};

use super::table::{table, terminal_width};
use super::{bold, counted, indented};
use crate::context::Context;
use crate::sign_in::how_to_finish;

const LABEL_WIDTH: usize = 10;
const MAX_WITHHELD: usize = 20;

/// Prints one server in full.
pub fn show(context: &Context, login: impl Into<Login>) {
    let login = login.into();
    let status = &login.status;
    context.output.data(&login, || {
        let mut lines = facts(status);
        lines.extend(remarks(context, status, login.link.as_ref()));
        if status.state == State::Disabled {
            lines.push(("hint", how_to_enable(context, status)));
        }
        format!(
            "{}: {}\n{}",
            bold(&status.name),
            state(status),
            fields(lines)
        )
    });
}

/// A table, and under it what there is to say about each server.
pub fn overview(context: &Context, statuses: &[Status]) -> String {
    let row = |status: &Status| {
        let tools = status
            .protocol_version
            .map_or("-".to_owned(), |_| status.tool_count.to_string());
        [
            status.name.to_string(),
            state(status),
            tools,
            excerpt(target(status), 500),
        ]
    };
    let mut text = table(
        ["NAME", "STATE", "TOOLS", "SERVER"],
        statuses.iter().map(row),
        terminal_width(),
    );
    for status in statuses {
        let remarks = remarks(context, status, status.state.link());
        if !remarks.is_empty() {
            text += &format!("\n{}\n{}", bold(&status.name), fields(remarks));
        }
    }
    text
}

/// The error of a command that needs this server ready.
pub fn require_ready(context: &Context, status: &Status) -> Result<(), Error> {
    let name = &status.name;
    let error = match (&status.state, status.state.error()) {
        (State::Ready { .. }, _) => return Ok(()),
        (_, Some(error)) => error.clone().context(name),
        (State::Disabled, _) => Error::new(Code::Disabled, format!("{name} is disabled"))
            .with_hint(how_to_enable(context, status)),
        (state, _) => {
            Error::new(Code::NotReady, format!("{name} is still {state}")).with_hint(format!(
                "give it longer with {}",
                context.suggest(&format!("status {name} --wait 180"))
            ))
        }
    };
    Err(match status.state.link() {
        Some(link) if error.class() == Class::SignIn => error
            .with_auth_url(link.url())
            .with_hint(how_to_finish(context, name.as_str())),
        _ => error,
    })
}

fn how_to_enable(context: &Context, status: &Status) -> String {
    format!(
        "run {}",
        context.suggest(&format!("enable {}", status.name))
    )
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
    status
        .url
        .as_deref()
        .or(status.command.as_deref())
        .unwrap_or("-")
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

fn remarks(context: &Context, status: &Status, link: Option<&Link>) -> Vec<(&'static str, String)> {
    let mut remarks = Vec::new();
    if status.state == State::Connecting {
        remarks.extend(
            status
                .progress
                .as_deref()
                .map(|line| ("starting", excerpt(line, 300))),
        );
    }
    let withheld = status.withheld.iter().take(MAX_WITHHELD);
    remarks.extend(withheld.map(|item| {
        (
            "withheld",
            excerpt(&format!("{}: {}", item.name, item.reason), 300),
        )
    }));
    if let more @ 1.. = status.withheld.len().saturating_sub(MAX_WITHHELD) {
        remarks.push(("withheld", format!("and {more} more, which --json lists")));
    }
    remarks.extend(status.warnings.iter().map(|text| ("warning", text.clone())));
    let error = status.state.error();
    remarks.extend(error.map(|error| ("reason", error.to_string())));
    match link {
        Some(link) => remarks.extend([
            ("link", link.url().to_owned()),
            (
                "expires",
                match link.expires_at() {
                    Some(end) => format!("in {}", time_until(end)),
                    None => "when it is no longer needed".to_owned(),
                },
            ),
            ("hint", how_to_finish(context, status.name.as_str())),
        ]),
        None => remarks.extend(
            error
                .and_then(Error::hint)
                .map(|hint| ("hint", hint.to_owned())),
        ),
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
