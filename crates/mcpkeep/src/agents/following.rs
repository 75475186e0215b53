//! Updating the servers that follow a catalog entry, once another definition of it is published.

use futures_util::{TryStreamExt, stream};
use mcpkeep_core::{Result, ServerName};
use mcpkeep_store::{Key, Scan};

use super::Agents;
use super::edit::{AgentEdit, UnusedGrant};
use crate::db::{PublishedRow, Row, ServerRow};

const SERVERS_PER_PAGE: usize = 200;
const UPDATED_AT_ONCE: usize = 8;

/// Any process can do this, and several at once, so one that dies leaves nothing half done.
pub(crate) async fn update_followers(agents: &Agents) -> Result<()> {
    let db = &agents.services.db;
    let changed = Scan::kind(PublishedRow::KIND).due_by(db.env.now());
    for entry in db.all::<PublishedRow>(changed).await? {
        let mut scan = ServerRow::following(&entry.key.name).limit(SERVERS_PER_PAGE);
        loop {
            let keys = Vec::from_iter(db.store.scan(&scan).await?.into_iter().map(|it| it.key));
            let Some(last) = keys.last() else { break };
            scan = scan.after(last.clone());
            let update = |key| update(agents, key);
            let keys = stream::iter(keys.into_iter().map(Ok).collect::<Vec<_>>());
            keys.try_for_each_concurrent(UPDATED_AT_ONCE, update)
                .await?;
        }
        let finishing = db.transact(
            async |tx| match tx.read::<PublishedRow>(&entry.key).await? {
                Some(now) if now.version == entry.version => {
                    let mut row = now.row?;
                    row.changed_at = None;
                    tx.put(&entry.key, &row)
                }
                _ => Ok(()),
            },
        );
        finishing.await?;
    }
    Ok(())
}

/// Writing a row gives it its entry's current spec. The grant for an earlier URL is kept, in case the
/// change is taken back.
async fn update(agents: &Agents, key: Key) -> Result<()> {
    let (agent, name) = (
        agents.get(&key.tenant, &key.agent),
        ServerName::new(&key.name)?,
    );
    let editing = agent.db().transact(async |tx| {
        let stored = tx.read::<ServerRow>(&key).await?;
        let mut edit = AgentEdit::new(&agent, tx, UnusedGrant::Keep);
        if let Some(Ok(row)) = stored.as_ref().map(|stored| &stored.row) {
            edit.put(&name, stored.as_ref(), row.clone()).await?;
        }
        edit.finish().await
    });
    editing.await?.reload(&agent).await.map(drop)
}
