//! Whether a call may go ahead. Every way to call a tool is checked here.

use std::sync::Arc;

use mcpkeep_core::hint::Action;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result, Writes};
use mcpkeep_wire::{Capabilities, Item, ListKind, Object};

use crate::supervisor::{ActiveConnection, Entry, Supervisor, hints, lists};

/// Applies the spec's patterns and a person's switches, before anything is connected for the call.
pub(crate) fn check_allowed(supervisor: &Supervisor, tool: &str) -> Result<()> {
    let row = supervisor.row()?;
    let policy = supervisor.policy(&row);
    if policy.allows(tool) {
        return Ok(());
    }
    if policy.is_denied_to_tenant(tool) {
        return Err(by_tenant_policy(
            supervisor,
            tool,
            "is not allowed for this account",
        ));
    }
    Err(
        about_tool(Code::ToolDenied, supervisor, tool, "is switched off")
            .with_hint("see the server's `allow_tools`, `deny_tools` and tool switches"),
    )
}

/// Some servers match members' names in any case, and would then run what was never checked.
pub(super) fn check_spelling(supervisor: &Supervisor, params: &Object) -> Result<()> {
    let is_variant = |name: &str| {
        let upper = || name.chars().flat_map(char::to_uppercase);
        !matches!(name, "name" | "arguments")
            && (upper().eq("NAME".chars()) || upper().eq("ARGUMENTS".chars()))
    };
    match params.iter().find(|(name, _)| is_variant(name)) {
        Some((name, _)) if supervisor.policy(&*supervisor.row()?).is_restrictive() => {
            let message = format!("a call cannot have a member `{name}`");
            Err(Error::new(Code::InvalidInput, message).with_hint("write it in lower case"))
        }
        _ => Ok(()),
    }
}

/// Whether a call of this tool has to wait for a person. Fails if the server is read-only, and the
/// tool may write.
pub(super) fn needs_approval(supervisor: &Supervisor, tool: &Item) -> Result<bool> {
    let row = supervisor.row()?;
    let policy = supervisor.policy(&row);
    match policy.treatment(tool) {
        Writes::Allow => Ok(false),
        Writes::Ask => Ok(true),
        _ if policy.tenant.policy.writes == Writes::Deny => {
            let why = "may write, and this account may only read";
            Err(by_tenant_policy(supervisor, &tool.key, why))
        }
        _ => {
            let why = "may write, and the server is read-only";
            Err(about_tool(Code::ToolDenied, supervisor, &tool.key, why)
                .with_hint("see the server's `writes` and `read_tools`"))
        }
    }
}

/// For a message other than a call. A method of an extension that looks like one about tools could
/// run or reveal any of them, so it passes only if every tool is allowed.
pub(super) fn check_method(supervisor: &Supervisor, method: &str) -> Result<()> {
    let start = method.trim_start().get(.."tools".len());
    let is_about_tools = start.is_some_and(|start| start.eq_ignore_ascii_case("tools"))
        && method != ListKind::Tools.method();
    if !is_about_tools || !supervisor.policy(&*supervisor.row()?).is_restrictive() {
        return Ok(());
    }
    let (server, method) = (&supervisor.name, excerpt(method, 128));
    let message = format!("{server}: `{method}` cannot be checked against the tool policy");
    Err(Error::new(Code::ToolDenied, message).with_hint("use `tools/call`"))
}

/// The tool that the server names `name`, if it is offered now. Before saying that there is none,
/// this lists again: not every server announces a new tool, or shows it to every kind of client.
///
/// `None` for a tool that the server does not list, and that a client of this server alone may still
/// call, as it could directly. No rule can be checked for it, so the server must have none.
pub(super) async fn find_tool(
    supervisor: &Supervisor,
    active: &ActiveConnection,
    name: &str,
    capabilities: &Capabilities,
) -> Result<Option<Arc<Item>>> {
    if let Some(tool) = supervisor.listing().find(ListKind::Tools, name) {
        return Ok(Some(tool.item().clone()));
    }
    if *capabilities != Capabilities::none() {
        Box::pin(active.connection.list_as(capabilities)).await;
    }
    relist(supervisor, active, ListKind::Tools).await?;
    let listing = supervisor.listing();
    if let Some(tool) = listing.find(ListKind::Tools, name) {
        return Ok(Some(tool.item().clone()));
    }
    if let Some(tool) = listing
        .unfiltered(ListKind::Tools)
        .and_then(|it| it.find(name))
    {
        needs_approval(supervisor, tool)?;
    }
    if listing.awaits_approval(name) {
        let why = "is new or changed, and waits for approval";
        return Err(about_tool(Code::ToolDenied, supervisor, name, why).with_hint(Action::Approve));
    }
    if let Some(withheld) = listing
        .withheld()
        .iter()
        .find(|withheld| withheld.name == name)
    {
        let why = format!("is withheld: {}", withheld.reason);
        return Err(about_tool(Code::UnknownTool, supervisor, name, &why)
            .with_hint("the server's author has to correct its definition"));
    }
    if capabilities.is_transparent() && !supervisor.policy(&*supervisor.row()?).is_restrictive() {
        return Ok(None);
    }
    let known = listing.entries(ListKind::Tools).iter();
    Err(hints::unknown_tool(
        &supervisor.key,
        name,
        known.map(Entry::original_name),
    ))
}

/// Whether the server has listed this tool, and a policy or a pin keeps it out.
pub(crate) fn is_denied(supervisor: &Supervisor, tool: &str) -> bool {
    let listing = supervisor.listing();
    let listed = listing.unfiltered(ListKind::Tools);
    listed.is_some_and(|list| list.find(tool).is_some())
        && listing.find(ListKind::Tools, tool).is_none()
}

/// Lists again for a name that is not known. If that fails, the failure is the call's error, since
/// the name may well exist.
pub(crate) async fn relist(
    supervisor: &Supervisor,
    active: &ActiveConnection,
    kind: ListKind,
) -> Result<()> {
    Box::pin(lists::relist(supervisor, active, kind))
        .await
        .map_err(|failure| {
            active.request_check();
            hints::for_server(failure.error.context(&supervisor.name), &supervisor.key)
        })
}

fn by_tenant_policy(supervisor: &Supervisor, tool: &str, what: &str) -> Error {
    about_tool(Code::ToolDenied, supervisor, tool, what).with_hint("ask whoever runs this service")
}

fn about_tool(code: Code, supervisor: &Supervisor, tool: &str, what: &str) -> Error {
    let (server, tool) = (&supervisor.name, excerpt(tool, 128));
    Error::new(code, format!("{server}: the tool `{tool}` {what}"))
}
