//! The link that a person opens to sign in.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use mcpkeep_core::{OAuthSettings, Result, Secret, text};
use sha2::{Digest, Sha256};
use url::Url;

use crate::discovery::no_sign_in;
use crate::scopes::OFFLINE_ACCESS;
use crate::{Client, Context, Discovered};

/// One attempt to sign in.
#[derive(Clone, derive_more::Debug)]
#[debug("Authorization({})", text::display_url(url))]
pub struct Authorization {
    /// The link. It contains the state.
    pub url: Url,
    /// Names this attempt in the callback.
    pub state: Secret,
    /// The PKCE verifier, for [`exchange`](crate::exchange).
    pub verifier: Secret,
}

/// Makes a link with a fresh state and an S256 challenge. Nothing is sent.
pub fn authorize(
    cx: &Context,
    discovered: &Discovered,
    client: &Client,
    settings: &OAuthSettings,
    redirect_uri: &str,
    scopes: &[String],
) -> Result<Authorization> {
    let endpoint = discovered.provider.authorization_endpoint.as_ref();
    let endpoint = endpoint.ok_or_else(no_sign_in)?;
    let (state, verifier) = (cx.random_secret(), cx.random_secret());
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier.expose()));
    let scope = scopes.join(" ");

    let mut params = vec![
        ("response_type", "code"),
        ("client_id", &client.id),
        ("redirect_uri", redirect_uri),
        ("state", state.expose()),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
    ];
    params.extend((!scope.is_empty()).then_some(("scope", scope.as_str())));
    if let Some(resource) = &discovered.resource {
        params.push(("resource", resource));
    }

    // OpenID Connect has a provider ignore `offline_access` unless consent is asked for.
    let offline =
        discovered.metadata.is_openid && scopes.iter().any(|scope| scope == OFFLINE_ACCESS);
    let prompt = (offline && !settings.no_consent_prompt).then_some(("prompt", "consent"));
    let extra = settings
        .extra_params
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()));
    for (name, value) in extra.chain(prompt) {
        if !params.iter().any(|&(taken, _)| taken == name) {
            params.push((name, value));
        }
    }

    let kept = endpoint
        .query_pairs()
        .filter(|(name, _)| !params.iter().any(|(ours, _)| ours == name));
    let mut url = endpoint.clone();
    url.query_pairs_mut()
        .clear()
        .extend_pairs(kept)
        .extend_pairs(&params);
    Ok(Authorization {
        url,
        state,
        verifier,
    })
}
