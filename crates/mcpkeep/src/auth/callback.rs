//! The browser's return: checking it, and storing its code before anything else is done with it.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, ServerName, Status, after, digest};
use mcpkeep_oauth::{Answer, Callback};
use mcpkeep_store::Scan;
use serde::Serialize;

use super::Account;
use crate::records::{AccountRow, Doubt, Row, SignIn, Stage, state_tag};
use crate::roster::Roster;
use crate::shared::{Shared, closed};

/// Outlasts a token request. The exchange goes on without its caller.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A sign-in that has just been finished.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SignedIn {
    /// Who signed in.
    pub tenant: String,
    /// The agent that began it.
    pub agent: String,
    /// The server that began it, after an attempt to connect with the new grant. `None` if that
    /// server is gone, and the grant serves the tenant's other agents.
    pub status: Option<Status>,
}

/// What is known of whoever brings a callback.
#[derive(Clone, Copy)]
pub(crate) enum Bearer<'a> {
    Anyone,
    Tenant(&'a str),
    /// A browser, and the secret that names it if it has one.
    Browser(Option<&'a str>),
}

/// Whether the callback came straight from a browser, and the digest of that one's secret.
struct Proof {
    is_browser: bool,
    browser: Option<String>,
}

/// Finishes the sign-in that `callback` belongs to, if it is the bearer's.
pub(crate) async fn complete_sign_in(
    shared: &Arc<Shared>,
    bearer: Bearer<'_>,
    callback: &str,
) -> Result<SignedIn> {
    let (tenant, browser) = match bearer {
        Bearer::Anyone => (None, None),
        Bearer::Tenant(name) => (Some(name), None),
        Bearer::Browser(secret) => (None, secret),
    };
    let proof = Proof {
        is_browser: matches!(bearer, Bearer::Browser(_)),
        browser: browser.map(|secret| digest([secret])),
    };
    let callback = Callback::parse(callback)?;
    let id = state_tag(callback.state());
    let found = shared
        .records
        .store
        .scan(&Scan::kind(AccountRow::KIND).tagged(&id).limit(1))
        .await?;
    let key = found
        .into_iter()
        .map(|record| record.key)
        .find(|key| tenant.is_none_or(|name| name == key.tenant));
    let account = Account::open(shared, key.ok_or_else(unknown)?).await?;
    let tenant = account.key.tenant.clone();

    // A browser that goes away must not cut the exchange short.
    let finishing = shared.tasks.spawn(async move {
        let sign_in = account
            .update(|row| account.accept(row, &id, &callback, &proof))
            .await??;
        account.exchange(&id).await.map(|()| (sign_in, account))
    });
    let finished = tokio::time::timeout(TIMEOUT, finishing).await;
    let finished =
        finished.map_err(|_| Error::new(Code::Timeout, "the sign-in is not stored yet"))?;
    let (sign_in, _account) = finished.map_err(|_| closed())??;

    let roster = Roster::of(shared, &tenant, &sign_in.agent);
    let status = match roster.fresh(&ServerName::new(&sign_in.server)?).await? {
        Some(supervisor) => supervisor.unless_retired(supervisor.check().await).ok(),
        None => None,
    };
    Ok(SignedIn {
        tenant,
        agent: sign_in.agent,
        status,
    })
}

impl Account {
    /// The outer error changes nothing. The inner one is the person's or provider's refusal, which
    /// is stored.
    fn accept(
        &self,
        row: &mut AccountRow,
        id: &str,
        callback: &Callback,
        proof: &Proof,
    ) -> Result<Result<SignIn>> {
        let now = self.shared.now();
        let sign_in = row.sign_in_mut(id).ok_or_else(unknown)?;
        let answer = callback.verify(&sign_in.provider)?;
        let is_stranger =
            sign_in.browser != proof.browser || proof.is_browser && proof.browser.is_none();
        match (&sign_in.stage, answer) {
            (Stage::Invited { .. }, _) => Err(unknown()),
            // The code is now in a stranger's address bar, from where they could be talked into
            // passing it on.
            (Stage::Waiting { .. }, Answer::Code(_)) if is_stranger && proof.is_browser => {
                row.end_sign_in(id, from_elsewhere(), Doubt::None);
                Ok(Err(from_elsewhere()))
            }
            _ if is_stranger => Err(from_elsewhere()),
            (Stage::Ended(error), _) => Err(error.clone()),
            (Stage::Done, _) => Err(already_used()),
            _ if sign_in.expires_at <= now => Err(Error::new(
                Code::SignInExpired,
                "the sign-in link has expired",
            )),
            // The same redirect again, as when a person reloads a page that said to wait.
            (
                Stage::Agreed {
                    code,
                    delay: Some(_),
                    ..
                },
                Answer::Code(again),
            ) if *code == again => Ok(Ok(sign_in.clone())),
            (Stage::Agreed { .. }, _) => Err(already_used()),
            (Stage::Waiting { verifier, .. }, Answer::Code(code)) => {
                // Other processes step in only if this one has not finished by then.
                let due_at = after(now, self.shared.settings.lease_ttl / 4);
                sign_in.stage = Stage::Agreed {
                    code,
                    verifier: verifier.clone(),
                    due_at,
                    failures: 0,
                    delay: None,
                };
                sign_in.expires_at = after(now, self.shared.settings.sign_in_ttl);
                Ok(Ok(sign_in.clone()))
            }
            (Stage::Waiting { .. }, Answer::Refused(error)) => {
                let doubt = if error.code() == Code::SignInDeclined {
                    Doubt::None
                } else {
                    Doubt::Slight
                };
                row.end_sign_in(id, error.clone(), doubt);
                Ok(Err(error))
            }
        }
    }
}

fn unknown() -> Error {
    Error::new(
        Code::InvalidCallback,
        "this redirect belongs to no pending sign-in",
    )
    .with_hint("use the newest link, or start the sign-in again")
}

fn from_elsewhere() -> Error {
    Error::new(
        Code::InvalidCallback,
        "this sign-in was begun in another browser, or under another login",
    )
    .with_hint("open your own sign-in link, and finish in that same browser")
}

pub(crate) fn already_used() -> Error {
    Error::new(
        Code::InvalidCallback,
        "this sign-in link has already been used",
    )
    .with_hint("check the server's status; if it still needs a sign-in, start one again")
}
