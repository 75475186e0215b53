//! Which servers share an account. A sign-in that was made for a managed server is never used by
//! any other kind, since that would get round the managed server's tool policy.

use mcpkeep_core::{Code, Error, Result};
use mcpkeep_store::{Key, Scan};

use crate::records::{AccountRow, Records, Row, ServerRow, account_tag};

/// The servers that use an account.
pub(crate) fn users_of(account: &Key) -> Scan {
    Scan::kind(ServerRow::KIND)
        .tenant(&account.tenant)
        .tagged(account_tag(&account.name))
}

/// Whether the account is for managed servers. `None` if its row does not say, and no server uses it.
pub(crate) async fn is_managed(
    records: &Records,
    key: &Key,
    row: &AccountRow,
) -> Result<Option<bool>> {
    if row.managed.is_some() {
        return Ok(row.managed);
    }
    let users = records.all::<ServerRow>(users_of(key)).await?;
    let rows = users.into_iter().filter_map(|user| user.row.ok());
    Ok(rows.map(|row| row.spec.managed).max())
}

/// For a server that version 0.1.0 let share a managed server's account.
pub(crate) fn taken_by_managed(server: &str) -> Error {
    let message = format!("{server} has the sign-in of a managed server, and may not use it");
    Error::new(Code::NotAllowed, message)
        .with_hint("add it again, and it gets a sign-in of its own")
}
