//! What a tool's definition says about tasks and views, made true for the host that lists it.

use mcpkeep::protocol::tasks::Support;
use mcpkeep::protocol::{Object, ServerListing};
use mcpkeep::{Json, ListKind};
use mcpkeep_core::server_of_exposed;

use super::Request;
use crate::compat::EditableResult;
use crate::mcp::resources::views;

const TASK_SUPPORT: &str = "taskSupport";

pub(super) async fn adapt(request: &Request, result: &mut EditableResult) {
    let (route, host) = (&request.route, &request.caller.capabilities);
    let field = ListKind::Tools.field();
    // Most lists need no change, and are not parsed. An SDK writes `forbidden` for every tool.
    let text = result.get(field).map_or("", Json::as_str);
    let is_forbidden = |after: &str| {
        after
            .trim_start_matches(['"', ':', ' '])
            .starts_with("forbidden")
    };
    let has_tasks =
        text.contains(TASK_SUPPORT) && !text.split(TASK_SUPPORT).skip(1).all(is_forbidden);
    if !(has_tasks || route.only.is_none() && text.contains(views::LINK)) {
        return;
    }
    let listings = route.listings().await.unwrap_or_default();
    result.edit_each(field, |mut tool| {
        let (name, support) = (tool.string("name")?, Support::of(&tool));
        let is_its_server = |listing: &&ServerListing| {
            route.only.is_none() && server_of_exposed(&name) == Some(listing.server().as_str())
        };
        let combined = listings
            .iter()
            .map(|listing| &**listing)
            .find(is_its_server);
        let has_link =
            combined.is_some_and(|own| views::edit_link(&mut tool, own.server(), &listings, host));
        let said = match support {
            Support::Forbidden => None,
            // We declare tasks for all servers together, so here the tool must say that it has none.
            _ if combined.is_some_and(|own| !declares_tasks(own)) => Some("forbidden"),
            // We run the task for a host that does not ask for one, but its SDK would not call.
            Support::Required if !host.has_tasks_capability() => Some("optional"),
            _ => None,
        };
        if let Some(said) = said {
            let execution = tool.object("execution")?.with(TASK_SUPPORT, Json::of(said));
            tool.set("execution", execution.into());
        }
        (has_link || said.is_some()).then_some(tool)
    });
}

fn declares_tasks(listing: &ServerListing) -> bool {
    let declared = listing
        .info()
        .and_then(|info| Object::parse(&info.capabilities).ok());
    declared.is_some_and(|declared| declared.get("tasks").is_some())
}
