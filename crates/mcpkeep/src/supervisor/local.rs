//! What is particular to a local server: its output, other copies of it, and running it by hand.

use mcpkeep_core::hint::{Action, Part};
use mcpkeep_core::{Code, Error, ServerSpec, State, Status, hint, sensitive, text};
use mcpkeep_wire::shared::RunMark;

use super::Supervisor;
use crate::db::ServerRow;
use crate::events::LogLine;

/// How runtimes say that a port is taken, in lower case.
const PORT_TAKEN: [&str; 3] = [
    "eaddrinuse",
    "address already in use",
    "only one usage of each socket",
];

pub(super) fn log(supervisor: &Supervisor, source: &str, text: &str) {
    let Ok(row) = supervisor.row() else { return };
    let lines = LogLine::split(supervisor.env().now(), source, text);
    supervisor.agent.host.log(&supervisor.name, &lines);
    supervisor
        .services
        .server_logs
        .queue(&supervisor.key, &row, lines);
}

fn is_marked(supervisor: &Supervisor, row: &ServerRow) -> bool {
    supervisor.services.settings.marks_runs && row.spec.command.is_some()
}

pub(super) fn mark_running(supervisor: &Supervisor, row: &ServerRow) -> Option<RunMark> {
    is_marked(supervisor, row).then(|| RunMark::set(&row.identity()))?
}

/// Call it only while this process has no connection, since that would hold a mark too.
fn runs_elsewhere(supervisor: &Supervisor, row: &ServerRow) -> bool {
    is_marked(supervisor, row) && RunMark::exists(&row.identity())
}

/// The status of a server that is idle here and ready in another process, if checks defer to those.
pub(crate) fn status_elsewhere(supervisor: &Supervisor) -> Option<Status> {
    let row = supervisor
        .row()
        .ok()
        .filter(|_| supervisor.services.settings.defers_to_other_runs)?;
    let mut status = supervisor.status();
    if status.state != State::Idle || !runs_elsewhere(supervisor, &row) {
        return None;
    }
    status.state = State::ready(status.protocol_version?);
    Some(status)
}

/// Says what to do about a child that has ended, or that never answered.
pub(crate) fn add_hint(supervisor: &Supervisor, error: Error) -> Error {
    let is_of_child = matches!(error.code(), Code::ProcessExited | Code::Timeout);
    let row = supervisor
        .row()
        .ok()
        .filter(|row| is_of_child && row.spec.command.is_some());
    let Some(row) = row else { return error };
    let by_hand = Part::for_operator(format!("run it by hand: {}", command_line(&row.spec)));
    let look = hint![by_hand].or(Action::ShowLogs);
    let said = error.message().to_lowercase();
    let has_rival = supervisor.connection().is_none() && runs_elsewhere(supervisor, &row)
        || PORT_TAKEN.iter().any(|words| said.contains(words));
    error.with_hint(match (has_rival, row.spec.shared) {
        (false, _) => look,
        (true, false) => hint![
            "another copy of it is running; to use one for all, add it again with ",
            Part::field("shared")
        ]
        .or(look),
        (true, true) => hint![
            "another copy of it is running, and ",
            Part::field("shared"),
            " joins only hosts with the same roots, variables and working directory"
        ]
        .or(look),
    })
}

/// For a POSIX shell, with `…` in place of each secret.
fn command_line(spec: &ServerSpec) -> String {
    let quote = |word: &str| shlex::try_quote(word).map_or("…".to_owned(), Into::into);
    let mut words = Vec::from_iter(
        spec.cwd
            .as_deref()
            .map(|cwd| format!("cd {} &&", quote(cwd))),
    );
    for (name, value) in &spec.env {
        let is_plain = sensitive::is_plain_value(name, value.expose());
        let value = is_plain.then(|| shell_word(value.expose(), quote));
        words.push(format!("{name}={}", value.as_deref().unwrap_or("…")));
    }
    let mut previous = "";
    for word in spec.command.iter().chain(&spec.args) {
        let is_secret = sensitive::is_secret_argument(std::mem::replace(&mut previous, word), word);
        words.push(if is_secret {
            "…".to_owned()
        } else {
            shell_word(word, quote)
        });
    }
    text::excerpt(&words.join(" "), 1000)
}

/// A word that is one `${NAME}` is left for the shell to expand.
fn shell_word(word: &str, quote: impl Fn(&str) -> String) -> String {
    let name = word
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'));
    match name.map(|name| name.strip_prefix("env:").unwrap_or(name)) {
        Some(name) if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
            format!("\"${name}\"")
        }
        _ => quote(word),
    }
}
