//! What `tools`, `prompts` and `resources` share: connecting, and saying what a list may lack.

use mcpkeep::{Agent, Entry, ListKind, Result, State, Status};

use crate::args::WaitArgs;
use crate::terminal::status::require_ready;
use crate::terminal::{Output, counted, spin};

/// Connects one server or all, as far as `wait` allows, and gives their statuses.
pub async fn connect(agent: &Agent, name: Option<&str>, wait: &WaitArgs) -> Result<Vec<Status>> {
    let connecting = async {
        match (name, wait.wait()) {
            (Some(name), Some(wait)) => Ok(vec![agent.check(name, wait).await?]),
            (Some(name), None) => Ok(vec![agent.status(name).await?]),
            (None, Some(wait)) => agent.check_all(wait).await,
            (None, None) => agent.statuses().await,
        }
    };
    spin(agent, "Connecting", connecting).await
}

/// One list of each of these servers.
pub async fn entries(agent: &Agent, statuses: &[Status], kind: ListKind) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for status in statuses {
        entries.extend_from_slice(agent.offer(status.name.as_str()).await?.entries(kind));
    }
    Ok(entries)
}

/// Warns of each server whose `items`, such as "tools", may be missing or old. If one server was
/// asked for and `found_nothing`, its not being ready is an error.
pub async fn report_gaps(
    (agent, output): (&Agent, &Output),
    statuses: &[Status],
    items: &str,
    found_nothing: bool,
) -> Result<()> {
    for status in statuses {
        let Status { name, state, .. } = status;
        if found_nothing && *state != State::Idle {
            require_ready(output, status)?;
        }
        let see = format!("see {}", output.suggest(&format!("status {name}")));
        let shown = match (state, agent.offer(name.as_str()).await?.info()) {
            (State::Ready { .. } | State::Disabled, _) | (State::Idle, Some(_)) => None,
            (_, None) => Some("not known"),
            _ => Some("shown as remembered"),
        };
        if let Some(shown) = shown {
            output.warn(format!(
                "{name} is not ready ({state}), so its {items} are {shown}; {see}"
            ));
        }
        if !status.withheld.is_empty() {
            let withheld = counted(status.withheld.len(), "definition");
            output.warn(format!("{name} has {withheld} withheld; {see}"));
        }
    }
    Ok(())
}
