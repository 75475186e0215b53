//! A person's say over single tools: approving changed ones, and switching one off.

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result, ServerName, Status};
use mcpkeep_wire::ListKind;
use serde::Serialize;

use super::Agent;
use crate::advice;
use crate::log::EventKind;
use crate::records::{Approved, ListRow, ServerRow};
use crate::tool_changes::{ToolChange, summary, tool_changes};

/// How a server with `pin_tools` differs from what was last approved.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PendingTools {
    /// Whose tools these are.
    pub server: ServerName,
    /// The new and changed ones are withheld. Empty if nothing waits.
    pub changes: Vec<ToolChange>,
    /// Names the list that was compared. Pass it to [`Agent::approve`].
    pub fingerprint: String,
}

impl Agent {
    /// What waits for approval, by the tools last listed. It connects nothing.
    pub async fn pending_tools(&self, name: &str) -> Result<PendingTools> {
        let supervisor = self.roster.get_fresh(name).await?;
        let (intent, offer) = (supervisor.intent(), supervisor.offer());
        let listed = offer.listed(ListKind::Tools);
        let changes = match intent.row?.is_pinned() && offer.info().is_some() {
            true => tool_changes(intent.approved.as_deref(), listed.map(|list| &**list)),
            false => Vec::new(),
        };
        let fingerprint = listed.map(|list| list.hash.clone()).unwrap_or_default();
        Ok(PendingTools {
            server: supervisor.name.clone(),
            changes,
            fingerprint,
        })
    }

    /// Approves the tools that [`Agent::pending_tools`] showed under this fingerprint. If they have
    /// changed again since, nothing is approved.
    pub async fn approve(&self, name: &str, fingerprint: &str) -> Result<Status> {
        let pending = self.pending_tools(name).await?;
        let supervisor = self.roster.get(name).await?;
        self.refuse_if_managed(&supervisor.name, &*supervisor.row()?)?;
        let listed = supervisor.offer().listed(ListKind::Tools).cloned();
        let hash = listed.as_ref().map(|list| list.hash.clone());
        if pending.fingerprint != fingerprint || hash.as_deref().unwrap_or_default() != fingerprint
        {
            return Err(Error::new(
                Code::InvalidInput,
                format!("the tools of {} have changed again", supervisor.name),
            )
            .with_hint("look at the new difference, and approve that"));
        }
        let shared = &self.roster.shared;
        let mut transaction = shared.records.transaction();
        while !pending.changes.is_empty() {
            let mut row = transaction
                .read_whole::<ServerRow>(&supervisor.key)
                .await?
                .ok_or_else(|| self.roster.unknown(name))?;
            self.refuse_if_managed(&supervisor.name, &row)?;
            row.approved = Some(Approved { list: hash.clone() });
            ListRow::ensure(&mut transaction, listed.as_deref()).await?;
            transaction.put(&supervisor.key, &row)?;
            transaction.log(shared.event(
                EventKind::ToolsApproved,
                &supervisor.key,
                format!("approved: {}", summary(&pending.changes)),
            ));
            if transaction.commit().await? {
                self.roster.follow(&supervisor.name, None).await?;
                break;
            }
        }
        Ok(supervisor.status())
    }

    /// Switches one tool, by the server's own name for it. The switch survives a reconcile, and
    /// cannot let through a tool that the spec's policy denies.
    pub async fn set_tool_enabled(&self, name: &str, tool: &str, enabled: bool) -> Result<Status> {
        let supervisor = self.roster.get_fresh(name).await?;
        let offer = supervisor.offer();
        let listed = || {
            offer
                .listed(ListKind::Tools)
                .into_iter()
                .flat_map(|shared| &shared.list.items)
                .map(|item| item.key.as_str())
        };
        self.edit(&supervisor.name, |row| {
            self.refuse_if_managed(&supervisor.name, row)?;
            if !row.tools_off.contains(tool) && !listed().any(|known| known == tool) {
                let otherwise = format!(
                    "`{}` shows its tools",
                    advice::command("tools", &supervisor.key)
                );
                return Err(advice::unknown(
                    Code::UnknownTool,
                    &format!("{} has no tool named", supervisor.name),
                    tool,
                    listed(),
                    otherwise,
                ));
            }
            if enabled && !supervisor.policy(row).spec_allows(tool) {
                let message = format!("the spec's tool policy denies `{}`", excerpt(tool, 128));
                return Err(Error::new(Code::ToolDenied, message)
                    .with_hint("change `allow_tools` or `deny_tools` instead"));
            }
            row.tools_off.retain(|off| off != tool);
            row.tools_off.extend((!enabled).then(|| tool.to_owned()));
            Ok(())
        })
        .await?;
        Ok(supervisor.status())
    }
}
