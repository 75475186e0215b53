//! The client credentials grant.

use mcpkeep_core::OAuthSettings;

use super::form::Form;
use super::{Purpose, TokenClient, TokenError, Tokens};
use crate::Context;

/// Gets tokens for the client itself, with the configured extra parameters.
pub async fn client_credentials(
    cx: &Context,
    token_client: TokenClient<'_>,
    scopes: &[String],
    settings: &OAuthSettings,
) -> Result<Tokens, TokenError> {
    let mut form = Form::new(token_client, Purpose::ClientCredentials);
    for (name, value) in &settings.extra_params {
        form.set(name, value);
    }
    if !scopes.is_empty() {
        form.set("scope", &scopes.join(" "));
    }
    form.redeem(cx, "client_credentials").await
}
