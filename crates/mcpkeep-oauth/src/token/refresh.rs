//! The refresh token grant.

use std::sync::Arc;

use mcpkeep_core::Secret;

use super::form::Form;
use super::{Purpose, TokenClient, TokenError, Tokens};
use crate::Context;

/// Spends a refresh token. If the provider issues no new one, the result holds the old.
/// `scopes` are sent unless there are none.
///
/// `only_if` is called once connected, just before the first byte is written. If it returns
/// `false`, nothing is sent. Dropping the future after that point may lose a rotating grant.
pub async fn refresh(
    cx: &Context,
    token_client: TokenClient<'_>,
    refresh_token: &Secret,
    scopes: &[String],
    only_if: Arc<dyn Fn() -> bool + Send + Sync>,
) -> Result<Tokens, TokenError> {
    let mut form = Form::new(token_client, Purpose::Refresh);
    form.set_secret("refresh_token", refresh_token);
    if !scopes.is_empty() {
        form.set("scope", &scopes.join(" "));
    }
    form.only_if = Some(only_if);
    let mut tokens = form.redeem(cx, "refresh_token").await?;
    tokens.refresh.get_or_insert_with(|| refresh_token.clone());
    Ok(tokens)
}
