//! Token revocation (RFC 7009).

use mcpkeep_core::Secret;

use super::form::Form;
use super::{Purpose, TokenClient, TokenError, TokenErrorKind};
use crate::Context;

/// Which of a grant's tokens this is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    /// The access token.
    Access,
    /// The refresh token. Revoking it usually ends the whole grant.
    Refresh,
}

/// Ends a token. It also succeeds when the provider has no endpoint for this, or says that the
/// token is dead already.
pub async fn revoke(
    cx: &Context,
    token_client: TokenClient<'_>,
    token: &Secret,
    kind: TokenKind,
) -> Result<(), TokenError> {
    let Some(endpoint) = &token_client.provider.revocation_endpoint else {
        return Ok(());
    };
    let mut form = Form::new(token_client, Purpose::Revoke);
    form.set_secret("token", token);
    let hint = match kind {
        TokenKind::Access => "access_token",
        TokenKind::Refresh => "refresh_token",
    };
    form.set("token_type_hint", hint);
    match form.submit(cx, endpoint).await {
        Err(failure) if failure.kind != TokenErrorKind::InvalidGrant => Err(failure),
        _ => Ok(()),
    }
}
