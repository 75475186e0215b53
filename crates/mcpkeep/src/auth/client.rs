//! Which OAuth client a sign-in uses: a configured one, a metadata document, or a registration.

use std::time::Duration;

use http::Method;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Class, Code, Error, Result, after};
use mcpkeep_oauth::{self as oauth, Client, ClientOrigin, Discovered, Provider};
use url::Url;

use super::account::removed;
use super::operator::require_issuer;
use super::row::{ClientCheck, Registration};
use super::{Account, AccountRow, Remote};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// One for each redirect URI in use, such as the command line's and a service's.
const MAX_REGISTRATIONS: usize = 8;

/// The spec's or the operator's client, if there is one. Fails if it belongs to another issuer.
pub(crate) fn configured(
    account: &Account,
    remote: &Remote,
    discovered: &Discovered,
) -> Result<Option<Client>> {
    let client = oauth::known_client(discovered, &remote.oauth)?;
    if let Some(issuer) = &remote.operators_issuer {
        return require_issuer(issuer, &discovered.provider).map(|()| client);
    }
    let is_bound = matches!(&client, Some(client) if client.origin == ClientOrigin::Configured);
    let (row, issuer) = (account.row()?, issuer_id(&discovered.provider));
    match &row.client_issuer {
        Some(own) if is_bound && *own != issuer => Err(issuer_changed(own, &issuer)),
        _ => Ok(client),
    }
}

/// Registers a client if need be. Call it under the link lease, so that only one process does.
pub(super) async fn for_sign_in(
    account: &Account,
    remote: &Remote,
    discovered: &Discovered,
    redirect_uri: &str,
    scopes: &[String],
) -> Result<Client> {
    if let Some(client) = configured(account, remote, discovered)? {
        return Ok(client);
    }
    let (cx, issuer) = (&account.accounts.oauth, &issuer_id(&discovered.provider));
    let fits = |other: &Registration| other.issuer == *issuer && other.redirect_uri == redirect_uri;
    let needed_until = after(account.env().now(), account.settings().sign_in_ttl);
    let known = account
        .row()?
        .registrations
        .iter()
        .find(|known| fits(known))
        .cloned();
    let known = known.filter(|known| {
        known
            .client
            .secret_expires_at
            .is_none_or(|at| needed_until < at)
    });
    let known = known.map(|mut known| {
        if known.client.lacks_any(scopes) {
            known.check = ClientCheck::RegisterAgain;
        }
        known
    });
    let client = match known {
        Some(known) if known.check == ClientCheck::None => return Ok(known.client),
        Some(known)
            if known.check == ClientCheck::Probe
                && !is_forgotten(cx, remote, discovered, &known).await =>
        {
            known.client
        }
        known => {
            let shown = oauth::Identity {
                name: &account.env().wire.client_name,
                logo_url: account.settings().logo_url.as_deref(),
            };
            match (
                oauth::register(cx, discovered, &remote.oauth, redirect_uri, shown, scopes).await,
                known,
            ) {
                // A client that may have been forgotten is better than none.
                (Err(error), Some(known)) if error.class() != Class::Transient => known.client,
                (registered, _) => registered?,
            }
        }
    };
    let remember = |row: &mut AccountRow| {
        if row.is_unused() {
            return Err(removed());
        }
        let registration = Registration {
            issuer: issuer.clone(),
            redirect_uri: redirect_uri.to_owned(),
            client: client.clone(),
            check: ClientCheck::None,
        };
        row.registrations.retain(|other| !fits(other));
        row.registrations.insert(0, registration);
        row.registrations.truncate(MAX_REGISTRATIONS);
        Ok(())
    };
    account.update(remember).await?;
    Ok(client)
}

/// Sends an authorization request. An issuer answers an unknown client with an error page, and a
/// known one with a login or a redirect. The `state` is not stored, so no sign-in can come of it.
async fn is_forgotten(
    cx: &oauth::Context,
    remote: &Remote,
    discovered: &Discovered,
    known: &Registration,
) -> bool {
    let (client, redirect_uri) = (&known.client, &known.redirect_uri);
    let Ok(probe) = oauth::authorize(cx, discovered, client, &remote.oauth, redirect_uri, &[])
    else {
        return false;
    };
    let request = discovered.provider.request(Method::GET, probe.url);
    let reply = tokio::time::timeout(PROBE_TIMEOUT, cx.http.send(request)).await;
    matches!(reply, Ok(Ok(reply)) if reply.status.is_client_error() && reply.status.as_u16() != 429)
}

/// Names the issuer that a client belongs to. It includes the token endpoint's origin if that is
/// another, since any metadata can claim an issuer that the spec pins, and would get the secret.
pub(super) fn issuer_id(provider: &Provider) -> String {
    let issuer = provider.issuer.trim_end_matches('/');
    let origin = provider.token_endpoint.origin();
    if Url::parse(issuer).is_ok_and(|url| url.origin() == origin) {
        issuer.to_owned()
    } else {
        format!("{issuer} at {}", origin.ascii_serialization())
    }
}

pub(super) fn issuer_changed(own: &str, new: &str) -> Error {
    let (own, new) = (excerpt(own, 200), excerpt(new, 200));
    let message = format!("the configured client belongs to {own}, but the server now names {new}");
    let hint = "if you expected that, remove the server, and add it again with the client that it has there";
    Error::new(Code::IssuerChanged, message).with_hint(hint)
}
