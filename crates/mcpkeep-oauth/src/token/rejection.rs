//! Telling a definite rejection from a temporary failure. A rejection signs someone out, so an
//! unclear reply counts as temporary.

use http::StatusCode;
use mcpkeep_core::hint::{Action, Hint};
use mcpkeep_core::{Code, Error, TokenAuthMethod, hint, text};
use mcpkeep_wire::http::HttpError;
use url::Url;

use super::Purpose;
use crate::document::{Document, describe};
use crate::hints::{self, CLIENT_ID, CLIENT_SECRET, KEY_ID, PRIVATE_KEY, TOKEN_AUTH_METHOD};
use crate::{Client, ClientOrigin};

/// A token or revocation request that failed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{error}")]
pub struct TokenError {
    /// What it means for the grant and the client.
    pub kind: TokenErrorKind,
    /// What to tell a person.
    pub error: Error,
    /// False only if provably no byte of the request reached the provider.
    pub sent: bool,
}

/// What a failure means for the grant and the client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenErrorKind {
    /// The code or refresh token is no good.
    InvalidGrant,
    /// The provider does not know the client, or does not accept its credentials.
    InvalidClient,
    /// Another definite OAuth error, such as `invalid_target` or `invalid_scope`.
    Refused,
    /// Nothing was rejected, so nothing may be discarded. The code is `IssuerUnavailable`, unless
    /// we held the request back ourselves, for a blocked address or an unusable key.
    Transient,
}

impl TokenError {
    pub(super) fn transient(error: Error, sent: bool) -> Self {
        let kind = TokenErrorKind::Transient;
        Self { kind, error, sent }
    }
}

impl From<HttpError> for TokenError {
    fn from(HttpError { error, sent }: HttpError) -> Self {
        match sent {
            true => Self::transient(error.with_code(Code::IssuerUnavailable), true),
            false => Self::transient(error, false),
        }
    }
}

impl From<TokenError> for Error {
    fn from(failure: TokenError) -> Self {
        failure.error
    }
}

/// A reply that is neither tokens nor an OAuth error. Its body is never shown.
pub(super) fn unclear(endpoint: &Url, how: &str) -> TokenError {
    let message = format!("{} answered {how}", text::display_url(endpoint));
    TokenError::transient(Error::new(Code::IssuerUnavailable, message), true)
}

/// Reads a reply that has an `error`.
pub(super) fn read(
    reply: &Document,
    status: StatusCode,
    secrets: &[&str],
    client: &Client,
    purpose: Purpose,
) -> TokenError {
    let name = reply.text("error").unwrap_or_default();
    let reason = describe(name, reply.text("error_description"), secrets);
    let kind = kind_of(name, status);
    let what = match (kind, purpose) {
        (TokenErrorKind::InvalidClient, _) => "the client",
        (_, Purpose::Exchange) => "the sign-in",
        (_, Purpose::Refresh) => "the refresh",
        (_, Purpose::ClientCredentials) => "the client credentials",
        (_, Purpose::Revoke) => "the revocation",
    };
    let code = match (kind, purpose) {
        (TokenErrorKind::Transient, _) => {
            let message = format!("{what} failed with HTTP {status}: {reason}");
            return TokenError::transient(Error::new(Code::IssuerUnavailable, message), true);
        }
        (TokenErrorKind::InvalidClient, _) if client.origin == ClientOrigin::Configured => {
            Code::CredentialRejected
        }
        (_, Purpose::Exchange) => Code::SignInFailed,
        (_, Purpose::Refresh) => Code::GrantRevoked,
        (_, Purpose::ClientCredentials | Purpose::Revoke) => Code::CredentialRejected,
    };
    let hint = match kind {
        TokenErrorKind::InvalidClient => Some(client_hint(client)),
        TokenErrorKind::Refused => hints::hint_for(name),
        _ => None,
    };
    let error = Error::new(code, format!("the provider rejected {what}: {reason}"));
    TokenError {
        kind,
        error: hint.into_iter().fold(error, Error::with_hint),
        sent: true,
    }
}

/// The names of RFC 6749 and its extensions, with GitHub's and Slack's own.
fn kind_of(error: &str, status: StatusCode) -> TokenErrorKind {
    if !status.is_success() && !status.is_client_error() {
        return TokenErrorKind::Transient;
    }
    match error {
        "invalid_grant"
        | "invalid_token"
        | "expired_token"
        | "consent_required"
        | "interaction_required"
        | "login_required"
        | "bad_refresh_token"
        | "bad_verification_code"
        | "code_already_used"
        | "invalid_code"
        | "invalid_code_verifier"
        | "invalid_refresh_token"
        | "token_expired"
        | "token_revoked" => TokenErrorKind::InvalidGrant,
        "invalid_client"
        | "unauthorized_client"
        | "bad_client_secret"
        | "incorrect_client_credentials"
        | "invalid_client_id" => TokenErrorKind::InvalidClient,
        "access_denied"
        | "invalid_request"
        | "invalid_resource"
        | "invalid_scope"
        | "invalid_target"
        | "unsupported_grant_type"
        | "unsupported_token_type"
        | "bad_redirect_uri"
        | "invalid_grant_type"
        | "redirect_uri_mismatch"
        | "unverified_user_email" => TokenErrorKind::Refused,
        // Gateways and rate limiters also answer with an `error` field.
        _ => TokenErrorKind::Transient,
    }
}

fn client_hint(client: &Client) -> Hint {
    if client.origin != ClientOrigin::Configured {
        let otherwise = "; if a new client is rejected too, set ";
        return hint![Action::SignIn, otherwise, TOKEN_AUTH_METHOD];
    }
    let (proof, detail) = match client.method {
        TokenAuthMethod::PrivateKeyJwt => (PRIVATE_KEY, KEY_ID),
        _ => (CLIENT_SECRET, TOKEN_AUTH_METHOD),
    };
    hint!["check ", CLIENT_ID, ", ", proof, " and ", detail]
}
