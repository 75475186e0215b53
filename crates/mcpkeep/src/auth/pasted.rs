//! A bearer token that a person gives instead of signing in.

use std::sync::Arc;

use mcpkeep_core::{Result, Secret};

use super::account::removed;
use super::bare_token::bare_token;
use super::exchange::called_off;
use super::grant::{Attempts, Grant};
use super::{Account, Remote};

impl Account {
    /// Stores a bearer token in place of any grant.
    pub async fn set_token(self: &Arc<Self>, remote: &Remote, pasted: &Secret) -> Result<()> {
        let (account, access, server_url) =
            (self.clone(), bare_token(pasted)?, remote.url_digest.clone());
        let saving = self.shared.tasks.spawn(async move {
            let _lease = account.lease_grant().await?;
            let generation = account.row().and_then(|row| {
                if row.is_unused() {
                    Err(removed())
                } else {
                    Ok(row.generation)
                }
            })?;
            let grant = Grant {
                id: account.shared.wire.random.id(),
                generation,
                server_url,
                access: Arc::new(access),
                refresh: None,
                obtained_at: account.shared.now(),
                expires_at: None,
                origin: None,
                attempts: Attempts::default(),
            };
            account.vault().await?.replace(&grant).await?;
            account
                .update(|row| {
                    if row.generation != generation {
                        return Err(called_off());
                    }
                    account.note_saved(row);
                    row.step_up = None;
                    Ok(())
                })
                .await
        });
        saving.await.map_err(|_| crate::shared::closed())?
    }
}
