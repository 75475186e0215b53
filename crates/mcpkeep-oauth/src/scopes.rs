//! Which scopes to ask for.

use mcpkeep_core::{GrantType, OAuthSettings};
use mcpkeep_wire::http::Challenge;

use crate::Discovered;

pub(crate) const OFFLINE_ACCESS: &str = "offline_access";
const MAX_SCOPES: usize = 256;

/// The configured scopes, else the challenge's, else the resource's, together with `also`. When a
/// person is asked for more scope, the challenge's are added to the configured ones.
///
/// `offline_access` is added when the issuer lists it and a person signs in. Only an OpenID
/// provider is asked for it alone: it refuses a request with no scope, while a plain OAuth issuer
/// grants its default scopes, which naming any scope would lose.
pub fn select_scopes(
    discovered: &Discovered,
    settings: &OAuthSettings,
    challenge: Option<&Challenge>,
    also: &[String],
) -> Vec<String> {
    let metadata = &discovered.metadata;
    let person = settings.grant_type != GrantType::ClientCredentials;
    let challenged = of_challenge(challenge);
    let wants_more =
        challenge.and_then(|challenge| challenge.error.as_deref()) == Some("insufficient_scope");
    let from_server = match (settings.scopes.is_empty(), challenged.is_empty()) {
        (true, true) => discovered.resource_scopes.clone(),
        (true, false) => challenged,
        (false, _) if wants_more && person => challenged,
        (false, _) => Vec::new(),
    };

    let lists_offline = metadata.lists_scope(OFFLINE_ACCESS);
    let may_be_offline = person && (lists_offline || metadata.scopes.is_none());
    let unconfigured = also
        .iter()
        .chain(&from_server)
        .filter(|&scope| may_be_offline || scope != OFFLINE_ACCESS);
    let mut scopes = split(settings.scopes.iter().chain(unconfigured));
    let has_offline = scopes.iter().any(|scope| scope == OFFLINE_ACCESS);
    if person && lists_offline && !has_offline && (metadata.is_openid || !scopes.is_empty()) {
        scopes.push(OFFLINE_ACCESS.to_owned());
    }
    scopes
}

pub(crate) fn of_challenge(challenge: Option<&Challenge>) -> Vec<String> {
    split(challenge.and_then(|challenge| challenge.scope.as_ref()))
}

/// The distinct, well-formed scopes in some space-separated lists, in order.
pub(crate) fn split(lists: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let mut scopes = Vec::new();
    for list in lists {
        for scope in list.as_ref().split_whitespace() {
            let well_formed = scope
                .bytes()
                .all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte));
            if well_formed && scopes.len() < MAX_SCOPES && !scopes.iter().any(|seen| seen == scope)
            {
                scopes.push(scope.to_owned());
            }
        }
    }
    scopes
}
