//! Calls that wait for a person.
//!
//! An [`Approval`] is one record, whose key is made from the call. A repeat of the call finds it,
//! and uses it up in a transaction, so it lets one call through whichever process gets that call.
//! [`Gate`] is a call's way through, which includes asking a host or a handler.

mod arguments;
mod gate;

use mcpkeep_core::hint::Action;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result, Timestamp, after, hint};
use mcpkeep_store::{Key, Scan};

pub(super) use self::gate::{Gate, Verdict};
use crate::db::{Db, Row, Transaction};
use crate::events::{Approval, ApprovalState};
use crate::supervisor::Services;

/// A list ends here. The rest appear as these are decided.
const MAX_LISTED: usize = 1000;
const MAX_LISTED_BYTES: usize = 4 << 20;
/// A row is held as it is stored, decrypted and decoded.
const COPIES: usize = 3;

/// The time at which something that begins now lapses.
fn expiry(services: &Services) -> Timestamp {
    let end = after(services.db.env.now(), services.settings.approval_ttl);
    Timestamp::from_second(end.as_second()).unwrap_or(end)
}

/// The undecided requests of one tenant or of all, oldest first.
pub(crate) async fn pending(db: &Db, tenant: Option<&str>) -> Result<Vec<Approval>> {
    let (scan, now) = (Approval::pending(tenant), db.env.now());
    let (mut count, mut bytes) = (0, 0);
    for (_, size) in db.store.scan_sizes(&scan.clone().limit(MAX_LISTED)).await? {
        if count > 0 && bytes + size > MAX_LISTED_BYTES {
            break;
        }
        (count, bytes) = (count + 1, bytes + size);
    }
    if count == 0 {
        return Ok(Vec::new());
    }
    let _charge = db.charge_read(tenant, bytes * COPIES)?;
    let rows = db.page::<Approval>(&scan.limit(count)).await?;
    let mut found = Vec::from_iter(rows.into_iter().filter_map(|stored| stored.row.ok()));
    found.retain(|approval| now < approval.expires_at);
    found.sort_by_key(|approval| approval.created_at);
    Ok(found)
}

/// Repeating a decision changes nothing. Until the call has come, a later one replaces it.
pub(crate) async fn decide(
    services: &Services,
    tenant: Option<&str>,
    (id, allow): (&str, bool),
    by: &str,
) -> Result<Approval> {
    let (db, mut with_id) = (
        &services.db,
        Scan::kind(Approval::KIND).tagged(Approval::id_tag(id)),
    );
    with_id.tenant = tenant.map(str::to_owned);
    db.transact(async |tx| {
        let stored = db.page::<Approval>(&with_id).await?.pop();
        let stored = stored.ok_or_else(|| unknown(id))?;
        tx.depend_on(&stored);
        let is_live = |approval: &Approval| db.env.now() < approval.expires_at;
        let mut approval = stored.row.ok().filter(is_live).ok_or_else(|| unknown(id))?;
        record(tx, services, (&stored.key, &mut approval), allow, by)?;
        Ok(approval)
    })
    .await
}

fn record(
    tx: &mut Transaction,
    services: &Services,
    (key, approval): (&Key, &mut Approval),
    allow: bool,
    by: &str,
) -> Result<()> {
    let state = match allow {
        true => ApprovalState::Allowed,
        false => ApprovalState::Denied,
    };
    if approval.state == state {
        return Ok(());
    }
    (approval.state, approval.decided_by) = (state, Some(by.to_owned()));
    approval.expires_at = expiry(services);
    tx.put(key, approval)?;
    approval.announce(tx)
}

fn unknown(id: &str) -> Error {
    let message = format!("no call waits under the id `{}`", excerpt(id, 40));
    Error::new(Code::UnknownApproval, message).with_hint(hint![
        "it may have been used or have expired, so ",
        Action::ListApprovals
    ])
}
