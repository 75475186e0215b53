//! Work that a row's due time calls for: accounts' clean-ups, and deleting what has expired.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::Result;
use mcpkeep_store::Scan;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::agents::tenants;
use crate::auth::{AccountRow, Accounts, cleanup};
use crate::db::cursor::{self, MarkRow};
use crate::db::{Db, Row, kinds};
use crate::events::{Event, NoticeEntry};

const ACCOUNT_INTERVAL: Duration = Duration::from_secs(1);
const MAX_ACCOUNTS_AT_ONCE: usize = 64;
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);
const PRUNED_PER_COMMIT: usize = 100;

pub(super) async fn for_accounts(db: Db, accounts: Arc<Accounts>) {
    let permits = Arc::new(Semaphore::new(MAX_ACCOUNTS_AT_ONCE));
    let mut resume_after = None;
    loop {
        let mut scan = Scan::kind(AccountRow::KIND).due_by(db.env.now());
        // Each scan goes on after the last, so rows that stay due, such as damaged ones, starve no others.
        scan.after = resume_after;
        let due = db
            .store
            .scan(&scan.limit(MAX_ACCOUNTS_AT_ONCE))
            .await
            .unwrap_or_default();
        resume_after = due
            .get(MAX_ACCOUNTS_AT_ONCE - 1)
            .map(|last| last.key.clone());
        for record in due {
            let (permit, accounts) = (permits.clone().acquire_owned().await, accounts.clone());
            db.env.spawn(async move {
                let working =
                    async { cleanup::do_due_work(&*accounts.open(record.key).await?).await };
                if let Err(error) = working.await {
                    tracing::debug!(%error, "an account's due work is left for later");
                }
                drop(permit);
            });
        }
        sleep(ACCOUNT_INTERVAL).await;
    }
}

pub(super) async fn prune(db: Db) {
    loop {
        let outcomes = [
            cursor::prune::<Event>(&db).await,
            cursor::prune::<NoticeEntry>(&db).await,
            delete_expired(&db).await,
            tenants::finish_removals(&db).await,
        ];
        for error in outcomes.into_iter().filter_map(Result::err) {
            tracing::debug!(%error, "deleting old records is left for later");
        }
        sleep(PRUNE_INTERVAL).await;
    }
}

async fn delete_expired(db: &Db) -> Result<()> {
    for kind in [kinds::TICKET, kinds::API_KEY, kinds::MESSAGE, MarkRow::KIND] {
        let expired = Scan::kind(kind).due_by(db.env.now());
        while db
            .transact(async |tx| tx.delete_page(expired.clone(), PRUNED_PER_COMMIT).await)
            .await?
        {}
    }
    Ok(())
}
