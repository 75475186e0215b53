//! Finding the accounts whose work is due, and giving each a task.
//!
//! Nothing here waits for that work, which has limits by tenant and by provider, so a provider that
//! hangs delays no other account.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::Result;
use mcpkeep_store::{Key, Scan};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::auth::{AccountRow, Accounts, cleanup};
use crate::db::{Db, Row};

const INTERVAL: Duration = Duration::from_secs(1);
const ROWS_PER_PAGE: usize = 1000;
const MAX_TASKS: usize = 16_384;
const MAX_TASKS_OF_TENANT: usize = 1024;

/// The names of the accounts that have a task, by tenant.
type Started = Arc<Mutex<HashMap<String, HashSet<String>>>>;

pub(super) async fn run(db: Db, accounts: Arc<Accounts>) {
    let (started, mut resume_after) = (Started::default(), None);
    loop {
        if let Err(error) = start_all(&db, &accounts, &started, &mut resume_after).await {
            tracing::debug!(%error, "due work is left for later");
        }
        sleep(INTERVAL).await;
    }
}

/// If there is no room for all, the next pass goes on from here. So rows that stay due, such as
/// damaged ones, starve no others.
async fn start_all(
    db: &Db,
    accounts: &Arc<Accounts>,
    started: &Started,
    resume_after: &mut Option<Key>,
) -> Result<()> {
    while started.lock().values().map(HashSet::len).sum::<usize>() < MAX_TASKS {
        let mut scan = Scan::kind(AccountRow::KIND).due_by(db.env.now());
        scan.after.clone_from(resume_after);
        let due = db.store.scan(&scan.limit(ROWS_PER_PAGE)).await?;
        *resume_after = due.get(ROWS_PER_PAGE - 1).map(|last| last.key.clone());
        for record in due {
            if let Some(task) = Task::unless_started(started, record.key) {
                db.env.spawn(task.run(accounts.clone()));
            }
        }
        if resume_after.is_none() {
            break;
        }
    }
    Ok(())
}

/// An account's entry in [`Started`].
struct Task {
    started: Started,
    key: Key,
}

impl Task {
    fn unless_started(started: &Started, key: Key) -> Option<Self> {
        let mut all = started.lock();
        let of_tenant = all.entry(key.tenant.clone()).or_default();
        let is_new = of_tenant.len() < MAX_TASKS_OF_TENANT && of_tenant.insert(key.name.clone());
        is_new.then(|| Self {
            started: started.clone(),
            key,
        })
    }

    async fn run(self, accounts: Arc<Accounts>) {
        let account = accounts.get_or_insert(self.key.clone());
        if let Err(error) = cleanup::do_due_work(&account).await {
            tracing::debug!(%error, "an account's due work is left for later");
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let mut all = self.started.lock();
        if let Some(of_tenant) = all.get_mut(&self.key.tenant) {
            of_tenant.remove(&self.key.name);
            if of_tenant.is_empty() {
                all.remove(&self.key.tenant);
            }
        }
    }
}
