//! The browser's return from the provider: checking it, and storing its code before it is used.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::hint::{Reader, Worded};
use mcpkeep_core::{Code, Error, Result, Status, StoredError, after, digest};
use mcpkeep_oauth::{Answer, Callback};
use mcpkeep_store::Scan;
use serde::Serialize;
use tracing::Instrument;

use super::row::ClientCheck;
use super::sign_in::{expired, state_tag};
use super::{Account, AccountRow, Accounts, SignIn, Stage, code_exchange};
use crate::db::Row;
use crate::env::closed;

/// Longer than a token request can take. The exchange goes on without its caller.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(60);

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

impl Worded for SignedIn {
    fn worded(mut self, reader: &dyn Reader) -> Self {
        self.status = self.status.worded(reader);
        self
    }
}

/// What is known of whoever brings a callback.
#[derive(Clone, Copy)]
pub(crate) enum Sender<'a> {
    Anyone,
    Tenant(&'a str),
    /// A browser, with the secret that identifies it if it has one.
    Browser(Option<&'a str>),
}

/// `None` unless the callback came straight from a browser. Then, the digest of its secret.
type BrowserProof = Option<Option<String>>;

/// Finishes the sign-in that a callback URL belongs to, if it is the sender's. Gives the account too.
pub(crate) async fn complete(
    accounts: &Arc<Accounts>,
    sender: Sender<'_>,
    url: &str,
) -> Result<(Arc<Account>, SignIn)> {
    let (tenant, proof) = match sender {
        Sender::Anyone => (None, None),
        Sender::Tenant(name) => (Some(name), None),
        Sender::Browser(secret) => (None, Some(secret.map(|secret| digest([secret])))),
    };
    let callback = Callback::parse(url)?;
    let id = state_tag(callback.state());
    let scan = Scan::kind(AccountRow::KIND).tagged(&id).limit(1);
    let found = accounts.db.store.scan(&scan).await?.pop();
    let found = found.filter(|record| tenant.is_none_or(|name| name == record.key.tenant));
    let account = accounts.open(found.ok_or_else(unknown)?.key).await?;

    let span = tracing::debug_span!("complete_sign_in", tenant = account.key.tenant);
    let finishing = async move {
        let accepting = account.update(|row| accept(&account, row, &id, &callback, &proof));
        let sign_in = accepting.await??;
        code_exchange::start(&account, &id).await?;
        Ok((account, sign_in))
    };
    // In a task of its own, so that a browser that goes away does not cut the exchange short.
    let finishing = accounts.db.env.spawn(finishing.instrument(span));
    let finished = tokio::time::timeout(EXCHANGE_TIMEOUT, finishing).await;
    let finished =
        finished.map_err(|_| Error::new(Code::Timeout, "the sign-in is not stored yet"))?;
    finished.map_err(|_| closed())?
}

/// The outer error changes nothing. The inner one ends the sign-in, and is stored.
fn accept(
    account: &Account,
    row: &mut AccountRow,
    id: &str,
    callback: &Callback,
    proof: &BrowserProof,
) -> Result<Result<SignIn>> {
    let (now, settings) = (account.env().now(), account.settings());
    let sign_in = row.sign_in_mut(id).ok_or_else(unknown)?;
    let answer = callback.verify(&sign_in.provider)?;
    let is_stranger = match proof {
        Some(browser) => browser.is_none() || *browser != sign_in.browser,
        None => sign_in.browser.is_some(),
    };
    match (&sign_in.stage, answer) {
        (Stage::Invited { .. }, _) => Err(unknown()),
        // The code is now in a stranger's address bar, and they could be talked into passing it on.
        (Stage::Waiting { .. }, Answer::Code(_)) if is_stranger && proof.is_some() => {
            row.end_sign_in(id, from_another_browser(), ClientCheck::None);
            Ok(Err(from_another_browser()))
        }
        _ if is_stranger => Err(from_another_browser()),
        (Stage::Ended(StoredError(error)), _) => Err(error.clone()),
        (Stage::Done, _) => Err(already_used()),
        _ if sign_in.expires_at <= now => Err(expired()),
        // The same redirect again, as when a person reloads a page that told them to wait.
        (Stage::CodeReceived { code, delay, .. }, Answer::Code(again))
            if delay.is_some() && *code == again =>
        {
            Ok(Ok(sign_in.clone()))
        }
        (Stage::CodeReceived { .. }, _) => Err(already_used()),
        (Stage::Waiting { verifier, .. }, Answer::Code(code)) => {
            sign_in.stage = Stage::CodeReceived {
                code,
                verifier: verifier.clone(),
                // Other processes take over only if this one has not finished by then.
                due_at: after(now, settings.lease_ttl / 4),
                failures: 0,
                delay: None,
            };
            sign_in.expires_at = after(now, settings.sign_in_ttl);
            Ok(Ok(sign_in.clone()))
        }
        (Stage::Waiting { .. }, Answer::Refused(error)) => {
            let check = match error.code() {
                Code::SignInDeclined => ClientCheck::None,
                _ => ClientCheck::Probe,
            };
            row.end_sign_in(id, error.clone(), check);
            Ok(Err(error))
        }
    }
}

fn invalid(message: &str, hint: &str) -> Error {
    Error::new(Code::InvalidCallback, message).with_hint(hint)
}

fn unknown() -> Error {
    let hint = "use the newest link, or start the sign-in again";
    invalid("this redirect belongs to no pending sign-in", hint)
}

fn from_another_browser() -> Error {
    let message = "this sign-in was begun in another browser, or under another login";
    invalid(
        message,
        "open your own sign-in link, and finish in that same browser",
    )
}

pub(super) fn already_used() -> Error {
    let hint = "check the server's status; if it still needs a sign-in, start one again";
    invalid("this sign-in link has already been used", hint)
}
