//! Moving the records that were written before a rekey to the new data key.

use mcpkeep_core::{Random, Result};

use super::MasterKey;
use super::keyring::{self, Keyring};
use super::rekey::concurrent_rekey;
use crate::{Batch, Commit, Expect, Key, Record, Scan, Store};

const RECORDS_PER_COMMIT: usize = 100;

/// Rewrites the records of `kinds`, in that order, and then retires the earlier keys for them.
///
/// The store works at every point in between, since the earlier keys open what is not yet done.
pub(super) async fn reseal(
    store: &dyn Store,
    (keyring, master): (Keyring, &MasterKey),
    kinds: &[&str],
    random: &dyn Random,
) -> Result<Keyring> {
    let mut keys = keyring.data_keys(master)?;
    for kind in kinds {
        let (mut after, mut conflicts) = (None::<Key>, 0);
        loop {
            let mut scan = Scan::kind(*kind).limit(RECORDS_PER_COMMIT);
            scan.after.clone_from(&after);
            let page = store.scan(&scan).await?;
            let last = page
                .get(RECORDS_PER_COMMIT - 1)
                .map(|last| last.key.clone());
            let mut batch = Batch::new();
            for record in page {
                let Record { key, mut value, .. } = record;
                if keys.reseal(Some(kind), (&key, &mut value), random) {
                    batch.put(key, Expect::Version(record.version), value);
                }
            }
            let is_done = batch.is_empty();
            batch.check(keyring::key(), Expect::Version(keyring.version()));
            if is_done || store.commit(batch).await? != Commit::Conflict {
                (after, conflicts) = (last, 0);
                if after.is_none() {
                    break;
                }
            // A running process writes with the new key, so each conflict leaves one record less.
            } else if conflicts == RECORDS_PER_COMMIT {
                return Err(concurrent_rekey());
            } else {
                conflicts += 1;
            }
        }
    }
    keys.retire_earlier_for(kinds);
    let retired = keyring.with_keys(&keys, master, random).save(store).await?;
    retired.ok_or_else(concurrent_rekey)
}
