//! Which servers share an account. A sign-in that was made for a managed server is never used by
//! any other kind, since that would get round the managed server's tool policy.

use mcpkeep_core::Result;
use mcpkeep_store::Key;

use super::AccountRow;
use crate::db::{Db, ServerRow};

/// Whether the account is for managed servers. `None` if its row does not say, and no server uses it.
pub(crate) async fn is_managed(db: &Db, key: &Key, row: &AccountRow) -> Result<Option<bool>> {
    if row.managed.is_some() {
        return Ok(row.managed);
    }
    let users = db.all::<ServerRow>(ServerRow::using(key)).await?;
    let rows = users.into_iter().filter_map(|user| user.row.ok());
    Ok(rows.map(|row| row.spec.managed).max())
}
