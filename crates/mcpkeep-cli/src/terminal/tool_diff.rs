//! How tools have changed, for the person who has to approve them.

use std::time::Duration;

use console::style;
use mcpkeep::text::visible;
use mcpkeep::{Json, ToolChange};
use similar::{ChangeTag, TextDiff};

use super::bold;

const LINES_OF_CONTEXT: usize = 3;
/// After this long the diff is still correct, but may not be the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// A diff of each tool. Nothing is truncated, since a prompt injection could hide in the rest.
pub fn describe(changes: &[ToolChange]) -> String {
    changes.iter().map(change).collect::<Vec<_>>().join("\n")
}

fn change(change: &ToolChange) -> String {
    let name = bold(visible(&change.name));
    let Some(after) = &change.after else {
        return format!("{name} is gone\n");
    };
    let (mut text, before) = match &change.before {
        Some(before) => (format!("{name} has changed\n"), laid_out(before)),
        None => (format!("{name} is new\n"), String::new()),
    };
    let after = laid_out(after);
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_lines(&before, &after);
    for (number, group) in diff.grouped_ops(LINES_OF_CONTEXT).iter().enumerate() {
        text += if number > 0 { "  …\n" } else { "" };
        for line in group.iter().flat_map(|step| diff.iter_changes(step)) {
            let words = visible(line.value().trim_end_matches('\n'));
            let shown = style(format!("{} {words}", line.tag()));
            let shown = match line.tag() {
                ChangeTag::Insert => shown.green(),
                ChangeTag::Delete => shown.red(),
                ChangeTag::Equal => shown,
            };
            text += &format!("{shown}\n");
        }
    }
    text
}

fn laid_out(definition: &Json) -> String {
    match definition.decode::<serde_json::Value>() {
        Ok(tree) => format!("{tree:#}\n"),
        Err(_) => format!("{definition}\n"),
    }
}
