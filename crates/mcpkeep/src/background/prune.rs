//! Deleting what has expired, and finishing what another process left undone.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::Result;
use mcpkeep_store::Scan;
use tokio::time::sleep;

use crate::agents::{Agents, following, tenants};
use crate::db::cursor::{self, MarkRow};
use crate::db::{Db, Row, kinds};
use crate::events::{Approval, Event, NoticeEntry, ServerLogRow};

const PRUNE_INTERVAL: Duration = Duration::from_secs(60);
const PRUNED_PER_COMMIT: usize = 100;

pub(super) async fn run(agents: Arc<Agents>) {
    let (db, calls) = (&agents.services.db, &agents.services.calls);
    loop {
        let outcomes = [
            cursor::prune::<Event>(db).await,
            cursor::prune::<NoticeEntry>(db).await,
            delete_expired(db).await,
            calls.delete_expired().await,
            tenants::finish_removals(db).await,
            following::update_followers(&agents).await,
        ];
        for error in outcomes.into_iter().filter_map(Result::err) {
            tracing::debug!(%error, "background work is left for later");
        }
        sleep(PRUNE_INTERVAL).await;
    }
}

async fn delete_expired(db: &Db) -> Result<()> {
    for kind in [
        kinds::TICKET,
        kinds::API_KEY,
        kinds::MESSAGE,
        MarkRow::KIND,
        ServerLogRow::KIND,
        Approval::KIND,
    ] {
        let expired = Scan::kind(kind).due_by(db.env.now());
        while db
            .transact(async |tx| tx.delete_page(expired.clone(), PRUNED_PER_COMMIT).await)
            .await?
        {}
    }
    Ok(())
}
