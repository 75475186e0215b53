//! The views of MCP Apps, on a route to several servers.
//!
//! A host lets a view use the tools and resources of the connection that it came from, and does not
//! say which view a request is from. Here that would be every server's. So a host that shows views
//! is told of none, and is pointed to the routes that serve one server.

use std::sync::Arc;

use mcpkeep::protocol::{Capabilities, Object, ServerListing};
use mcpkeep::{Json, ListKind, Result, ServerName};

use super::{looks_qualified, qualify};
use crate::mcp::route::Route;

/// Both spellings of a tool's link to its view end in this.
pub(crate) const LINK: &str = "resourceUri";
const OLDER_LINK: &str = "ui/resourceUri";

/// Removes a tool's link to its view if the host would show it. Otherwise it makes the link lead to
/// the tool's own server. Says whether the tool has a link.
pub(crate) fn edit_link(
    tool: &mut Object,
    server: &ServerName,
    listings: &[Arc<ServerListing>],
    host: &Capabilities,
) -> bool {
    let mut has_link = false;
    let mut edit = |holder: &mut Object, member| {
        let Some(uri) = holder.string(member) else {
            return;
        };
        has_link = true;
        let lists_it =
            |listing: &&Arc<ServerListing>| listing.find(ListKind::Resources, &uri).is_some();
        let owners = listings
            .iter()
            .filter(lists_it)
            .map(|listing| listing.server());
        if host.has_unrelayed_apps() {
            holder.remove(member);
        } else if !owners.eq([server]) || looks_qualified(&uri) {
            holder.set(member, Json::of(&qualify(server, &uri)));
        }
    };
    let mut fields = tool.object("_meta").unwrap_or_default();
    edit(&mut fields, OLDER_LINK);
    if let Some(mut ui) = fields.object("ui") {
        edit(&mut ui, LINK);
        fields.set("ui", ui.into());
    }
    if has_link {
        tool.set("_meta", fields.into());
    }
    has_link
}

/// What to add to the instructions of a host that shows views.
pub(crate) async fn instructions(route: &Route, host: &Capabilities) -> Result<String> {
    let mut text = String::new();
    if !host.has_unrelayed_apps() {
        return Ok(text);
    }
    for listing in route.listings().await? {
        if listing
            .entries(ListKind::Tools)
            .iter()
            .any(|tool| tool.item().has_view)
        {
            let (agent, server) = (route.agent.name(), listing.server());
            text += &format!(
                "\n\nThe tools of `{server}` have interactive views, which this connection does not \
                 show. To see them, the user adds that server to this host by itself: \
                 `mcpkeep stdio --agent {agent} --only {server}`, or the path /mcp/{agent}/{server}."
            );
        }
    }
    Ok(text)
}
