//! The fields of a spec that hints point to, and the hint for each OAuth error.

use mcpkeep_core::hint;
use mcpkeep_core::hint::{Hint, Part};

pub(crate) const ASSUME_PKCE: Part = Part::field("oauth.assume_pkce");
pub(crate) const CLIENT_CREDENTIALS: Part = Part::field("oauth.grant_type");
pub(crate) const CLIENT_ID: Part = Part::field("oauth.client_id");
pub(crate) const CLIENT_METADATA_URL: Part = Part::field("oauth.client_metadata_url");
pub(crate) const CLIENT_SECRET: Part = Part::field("oauth.client_secret");
pub(crate) const EXTRA_PARAMS: Part = Part::field("oauth.extra_params");
pub(crate) const ISSUER: Part = Part::field("oauth.issuer");
pub(crate) const KEY_ID: Part = Part::field("oauth.key_id");
pub(crate) const METADATA_URL: Part = Part::field("oauth.metadata_url");
pub(crate) const NO_CONSENT_PROMPT: Part = Part::field("oauth.no_consent_prompt");
pub(crate) const OMIT_RESOURCE: Part = Part::field("oauth.omit_resource");
pub(crate) const PRIVATE_KEY: Part = Part::field("oauth.private_key");
pub(crate) const REDIRECT_URI: Part = Part::field("oauth.redirect_uri");
pub(crate) const RESOURCE: Part = Part::field("oauth.resource");
pub(crate) const SCOPE: Part = Part::field("oauth.scopes");
pub(crate) const SIGNING_ALGORITHM: Part = Part::field("oauth.signing_algorithm");
pub(crate) const TOKEN_AUTH_METHOD: Part = Part::field("oauth.token_auth_method");

/// What may fix an OAuth error, whichever endpoint returned it.
pub(crate) fn hint_for(error: &str) -> Option<Hint> {
    Some(match error {
        "invalid_target" | "invalid_resource" => hint![
            "name the resource that the provider expects with ",
            RESOURCE
        ]
        .or(hint!["send none with ", OMIT_RESOURCE]),
        "invalid_scope" => hint!["choose scopes that this client may have with ", SCOPE],
        "consent_required" | "interaction_required" => hint![
            "if only an administrator may consent, ask them to, and use ",
            NO_CONSENT_PROMPT
        ],
        "invalid_redirect_uri" | "redirect_uri_mismatch" | "bad_redirect_uri" => hint![
            "give a redirect URI that the provider accepts with ",
            REDIRECT_URI
        ],
        "unauthorized_client" | "unsupported_grant_type" | "unsupported_response_type" => {
            hint!["name a client that may use this grant with ", CLIENT_ID]
        }
        "invalid_request" => {
            hint!["the provider may need ", SCOPE, " or ", OMIT_RESOURCE].or(hint![
                "add a parameter such as `audience` with ",
                EXTRA_PARAMS
            ])
        }
        _ => return None,
    })
}
