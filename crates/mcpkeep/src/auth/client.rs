//! Which OAuth client a sign-in uses: a configured one, a metadata document, or a registration.

use std::time::Duration;

use http::Method;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Class, Code, Error, Result, after};
use mcpkeep_oauth::{self as oauth, Client, ClientOrigin, Discovered, Provider};
use mcpkeep_wire::http::HttpRequest;
use url::Url;

use super::account::removed;
use super::operator::require_issuer;
use super::{Account, Remote};
use crate::records::{Doubt, Registration};

const PROBE_DEADLINE: Duration = Duration::from_secs(10);
/// One for each redirect URI in use, such as the command line's and a service's.
const MAX_REGISTRATIONS: usize = 8;

impl Account {
    /// The client that the spec brings or the operator lends, if it may be used at this issuer.
    pub fn given_client(&self, remote: &Remote, discovered: &Discovered) -> Result<Option<Client>> {
        let client = oauth::known_client(discovered, &remote.oauth)?;
        if let Some(issuer) = &remote.operators_issuer {
            return require_issuer(issuer, &discovered.provider).map(|()| client);
        }
        let configured = client
            .as_ref()
            .is_some_and(|client| client.origin == ClientOrigin::Configured);
        let (row, home) = (self.row()?, home_of(&discovered.provider));
        match &row.client_issuer {
            Some(own) if configured && *own != home => Err(issuer_changed(own, &home)),
            _ => Ok(client),
        }
    }

    /// Called under the link lease, so that processes register once between them.
    pub(super) async fn client(
        &self,
        remote: &Remote,
        discovered: &Discovered,
        redirect_uri: &str,
    ) -> Result<Client> {
        if let Some(given) = self.given_client(remote, discovered)? {
            return Ok(given);
        }
        let issuer = &home_of(&discovered.provider);
        let same_place =
            |other: &Registration| other.issuer == *issuer && other.redirect_uri == redirect_uri;
        let needed_until = after(self.shared.now(), self.shared.settings.sign_in_ttl);
        let known = self
            .row()?
            .registrations
            .iter()
            .find(|r| same_place(r))
            .cloned();
        let known = known.filter(|known| {
            known
                .client
                .secret_expires_at
                .is_none_or(|at| needed_until < at)
        });
        let usable = match &known {
            Some(known) if known.doubt == Doubt::None => return Ok(known.client.clone()),
            Some(known) if known.doubt == Doubt::Slight => {
                !self.is_forgotten(remote, discovered, known).await
            }
            _ => false,
        };
        let client = match known {
            Some(known) if usable => known.client,
            known => {
                let name = &self.shared.wire.client_name;
                let registered = oauth::register(
                    &self.shared.oauth,
                    discovered,
                    &remote.oauth,
                    redirect_uri,
                    name,
                );
                match (registered.await, known) {
                    // A doubtful client is better than none.
                    (Err(error), Some(known)) if error.class() != Class::Transient => known.client,
                    (registered, _) => registered?,
                }
            }
        };
        self.update(|row| {
            if row.is_unused() {
                return Err(removed());
            }
            row.registrations.retain(|other| !same_place(other));
            let (issuer, redirect_uri) = (issuer.clone(), redirect_uri.to_owned());
            row.registrations.insert(
                0,
                Registration {
                    issuer,
                    redirect_uri,
                    client: client.clone(),
                    doubt: Doubt::None,
                },
            );
            row.registrations.truncate(MAX_REGISTRATIONS);
            Ok(())
        })
        .await?;
        Ok(client)
    }

    /// An issuer answers a client that it does not know with an error page, and anyone else with a
    /// login or a redirect. The request's `state` is stored nowhere, so nothing can come of it.
    async fn is_forgotten(
        &self,
        remote: &Remote,
        discovered: &Discovered,
        known: &Registration,
    ) -> bool {
        let cx = &self.shared.oauth;
        let Ok(trial) = oauth::authorize(
            cx,
            discovered,
            &known.client,
            &remote.oauth,
            &known.redirect_uri,
            &[],
        ) else {
            return false;
        };
        let mut request =
            HttpRequest::new(Method::GET, trial.url, discovered.provider.reach.clone());
        request.follow_redirects = false;
        let reply = tokio::time::timeout(PROBE_DEADLINE, cx.http.send(request)).await;
        matches!(reply, Ok(Ok(reply)) if reply.status.is_client_error() && reply.status.as_u16() != 429)
    }

    pub(super) async fn forget_client(&self, client: &Client) -> Result<()> {
        self.update(|row| {
            row.registrations
                .retain(|registration| registration.client.id != client.id);
            Ok(())
        })
        .await
    }
}

/// Where a client belongs. Any metadata may claim an issuer that the spec pins, so the name alone
/// does not say who would receive the client's secret.
pub(super) fn home_of(provider: &Provider) -> String {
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
    Error::new(
        Code::IssuerChanged,
        format!("the configured client belongs to {own}, but the server now names {new}"),
    )
    .with_hint(
        "if you expected that, remove the server, and add it again with the client that it has there",
    )
}
