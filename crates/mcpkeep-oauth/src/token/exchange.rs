//! The authorization code grant.

use std::sync::Arc;

use mcpkeep_core::Secret;

use super::form::Form;
use super::{Purpose, TokenClient, TokenError, Tokens};
use crate::Context;

/// Exchanges the code of a verified callback for tokens. The verifier and redirect URI must be
/// those of the same attempt. An issuer that sees a code twice may revoke its tokens, so `only_if`
/// can stop the request, as for [`refresh`](crate::refresh()).
pub async fn exchange(
    cx: &Context,
    token_client: TokenClient<'_>,
    code: &Secret,
    verifier: &Secret,
    redirect_uri: &str,
    only_if: Arc<dyn Fn() -> bool + Send + Sync>,
) -> Result<Tokens, TokenError> {
    let mut form = Form::new(token_client, Purpose::Exchange);
    form.set_secret("code", code);
    form.set_secret("code_verifier", verifier);
    form.set("redirect_uri", redirect_uri);
    form.only_if = Some(only_if);
    form.redeem(cx, "authorization_code").await
}
