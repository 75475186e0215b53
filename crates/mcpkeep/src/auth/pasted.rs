//! Storing a bearer token that a person gives instead of signing in.

use mcpkeep_core::{Result, Secret};

use super::account::removed;
use super::bare_token::bare_token;
use super::code_exchange::cancelled;
use super::grant::{Attempts, Grant, GrantedScopes};
use super::{AccountRow, Tokens};
use crate::env::closed;

/// Stores a bearer token in place of any grant.
pub(crate) async fn store(tokens: &Tokens, pasted: &Secret) -> Result<()> {
    let (account, server_url) = (tokens.account.clone(), tokens.remote.url_digest.clone());
    let access = bare_token(pasted)?;
    tokens.remote.token_headers.carrying(access.expose())?;
    let saving = tokens.account.env().spawn(async move {
        let _lease = account.lease_grant().await?;
        let row = account.row()?;
        if row.is_unused() {
            return Err(removed());
        }
        let grant = Grant {
            id: account.env().random_id(),
            generation: row.generation,
            server_url,
            access: access.into(),
            refresh: None,
            obtained_at: account.env().now(),
            expires_at: None,
            origin: None,
            attempts: Attempts::default(),
            scopes: GrantedScopes::default(),
        };
        account.grant_store().await?.replace(&grant).await?;
        let record = |row: &mut AccountRow| {
            if row.generation != grant.generation {
                return Err(cancelled());
            }
            row.credentials_saved(account.env());
            row.step_up = None;
            Ok(())
        };
        account.update(record).await
    });
    saving.await.map_err(|_| closed())?
}
