//! The settings that errors point to, each named as an option and as a field of a spec.

pub(crate) const ASSUME_PKCE: &str = "--assume-pkce (`oauth.assume_pkce`)";
pub(crate) const CLIENT_CREDENTIALS: &str = "--client-credentials (`oauth.grant_type`)";
pub(crate) const CLIENT_ID: &str = "--client-id (`oauth.client_id`)";
pub(crate) const CLIENT_METADATA_URL: &str = "--client-metadata-url (`oauth.client_metadata_url`)";
pub(crate) const CLIENT_SECRET: &str = "--client-secret-env (`oauth.client_secret`)";
pub(crate) const EXTRA_PARAMS: &str = "--oauth-param K=V (`oauth.extra_params`)";
pub(crate) const ISSUER: &str = "--issuer (`oauth.issuer`)";
pub(crate) const KEY_ID: &str = "--key-id (`oauth.key_id`)";
pub(crate) const METADATA_URL: &str = "--metadata-url (`oauth.metadata_url`)";
pub(crate) const NO_CONSENT_PROMPT: &str = "--no-consent-prompt (`oauth.no_consent_prompt`)";
pub(crate) const OMIT_RESOURCE: &str = "--omit-resource (`oauth.omit_resource`)";
pub(crate) const PRIVATE_KEY: &str = "--private-key-env (`oauth.private_key`)";
pub(crate) const REDIRECT_URI: &str = "--redirect-uri (`oauth.redirect_uri`)";
pub(crate) const RESOURCE: &str = "--resource (`oauth.resource`)";
pub(crate) const SCOPE: &str = "--scope (`oauth.scopes`)";
pub(crate) const SIGNING_ALGORITHM: &str = "--signing-algorithm (`oauth.signing_algorithm`)";
pub(crate) const TOKEN_AUTH_METHOD: &str = "--token-auth-method (`oauth.token_auth_method`)";

/// The way in that is left when OAuth cannot start.
pub(crate) const OR_A_TOKEN: &str = "or give a token with `login --token-stdin`";

/// What may mend an OAuth error, whichever endpoint gave it.
pub(crate) fn hint_for(error: &str) -> Option<String> {
    Some(match error {
        "invalid_target" | "invalid_resource" => {
            format!(
                "name the resource that the provider expects with {RESOURCE}, or send none with {OMIT_RESOURCE}"
            )
        }
        "invalid_scope" => format!("choose scopes that this client may have with {SCOPE}"),
        "consent_required" | "interaction_required" => {
            format!(
                "if only an administrator may consent, ask them to, and use {NO_CONSENT_PROMPT}"
            )
        }
        "invalid_redirect_uri" | "redirect_uri_mismatch" | "bad_redirect_uri" => {
            format!("give a redirect URI that the provider accepts with {REDIRECT_URI}")
        }
        "unauthorized_client" | "unsupported_grant_type" | "unsupported_response_type" => {
            format!("name a client that may use this grant with {CLIENT_ID}")
        }
        "invalid_request" => {
            format!(
                "the provider may need {SCOPE}, {OMIT_RESOURCE}, or a parameter such as `audience` in {EXTRA_PARAMS}"
            )
        }
        _ => return None,
    })
}
