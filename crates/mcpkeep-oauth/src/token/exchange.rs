//! The authorization code grant.

use mcpkeep_core::Secret;

use super::form::Form;
use super::{Party, Purpose, TokenError, Tokens};
use crate::Context;

/// Trades the code of a verified callback for tokens. The verifier and redirect URI must be those
/// of the same attempt.
pub async fn exchange(
    cx: &Context,
    party: Party<'_>,
    code: &Secret,
    verifier: &Secret,
    redirect_uri: &str,
) -> Result<Tokens, TokenError> {
    let mut form = Form::new(party, Purpose::Exchange);
    form.set_secret("code", code);
    form.set_secret("code_verifier", verifier);
    form.set("redirect_uri", redirect_uri);
    form.redeem(cx, "authorization_code").await
}
