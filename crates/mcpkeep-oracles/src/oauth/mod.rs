//! What servers, issuers and browsers send during a sign-in.

mod callbacks;
mod challenges;
mod metadata;
mod registrations;
mod replies;

use mcpkeep_oauth::Provider;
use mcpkeep_wire::http::AddressPolicy;

use crate::Target;
use crate::world::ORIGIN;

/// Replies go through the real HTTP client, over a network in memory.
pub const OAUTH: Target = Target(&[
    callbacks::CALLBACKS,
    challenges::CHALLENGES,
    metadata::METADATA,
    registrations::REGISTRATIONS,
    replies::RETRY_AFTER,
    replies::TOKEN_REPLIES,
]);

fn provider() -> Provider {
    Provider {
        client_certificate: None,
        issuer: ORIGIN.to_owned(),
        named_as: None,
        authorization_endpoint: None,
        token_endpoint: format!("{ORIGIN}/token").parse().unwrap(),
        revocation_endpoint: None,
        sends_iss: true,
        address_policy: AddressPolicy::any(),
    }
}
