//! The client credentials grant.

use mcpkeep_core::OAuthSettings;

use super::form::Form;
use super::{Party, Purpose, TokenError, Tokens};
use crate::Context;

/// Gets tokens for the client itself, with the configured extra parameters.
pub async fn client_credentials(
    cx: &Context,
    party: Party<'_>,
    scopes: &[String],
    settings: &OAuthSettings,
) -> Result<Tokens, TokenError> {
    let mut form = Form::new(party, Purpose::ClientCredentials);
    for (name, value) in &settings.extra_params {
        form.set(name, value);
    }
    if !scopes.is_empty() {
        form.set("scope", &scopes.join(" "));
    }
    form.redeem(cx, "client_credentials").await
}
