//! Sign-in links that are of no use to a stranger.
//!
//! A provider's URL works in any browser. With a connect URL, statuses show an invitation instead:
//! a route of the program's own, which begins the real sign-in for a browser that is logged in as
//! the tenant.

use std::sync::Arc;

use mcpkeep_core::{Code, Error, Link, Result, Timestamp, digest};
use mcpkeep_store::{Key, Scan};

use super::callback::already_used;
use super::row::ClientCheck;
use super::{Account, AccountRow, Accounts, SignIn, Stage, Tokens, link, needs_token};
use crate::db::Row;
use crate::env::Env;

fn tag(id: &str) -> String {
    format!("invitation:{}", digest([id]))
}

/// An invitation, in place of a sign-in that was begun only to show that OAuth can start.
pub(super) fn in_place_of(sign_in: SignIn, connect_url: &str, env: &Env) -> SignIn {
    let id = env.random_id();
    let url = format!("{connect_url}/{id}");
    SignIn {
        id: tag(&id),
        loopback: false,
        link_digest: digest([&url]),
        expires_at: Timestamp::MAX,
        stage: Stage::Invited { url },
        ..sign_in
    }
}

/// The tenant's open invitation with the id from a link, and its account.
pub(crate) async fn find(
    accounts: &Arc<Accounts>,
    tenant: &str,
    id: &str,
) -> Result<(Arc<Account>, SignIn)> {
    let tag = tag(id);
    let scan = Scan::kind(AccountRow::KIND).tenant(tenant).tagged(&tag);
    let found = accounts.db.store.scan(&scan.limit(1)).await?.pop();
    let account = accounts.open(found.ok_or_else(not_yours)?.key).await?;
    let invitation = require_open(account.row()?.sign_in(&tag))?.clone();
    Ok((account, invitation))
}

/// Begins the real sign-in, which only this browser can finish, and gives the provider's URL.
pub(crate) async fn open(
    tokens: &Tokens,
    invitation: &SignIn,
    server: &Key,
    browser: &str,
) -> Result<Link> {
    let account = &*tokens.account;
    let _lease = account.lease_link().await?;
    let tidy = |row: &mut AccountRow| {
        row.expire_sign_ins(account.env().now());
        // The provider may have forgotten a client from an earlier visit.
        row.probe_clients_before_use();
        Ok(())
    };
    account.update(tidy).await?;
    let (row, redirect_uri) = (account.row()?, invitation.redirect_uri.clone());
    // A redirect URI from the spec may lead to a program that cannot identify the browser.
    let returns_to_us =
        !invitation.redirect_is_fixed || account.accounts.port.is_own(&redirect_uri);
    let begun = link::begin(account, &tokens.remote, server, &row, redirect_uri, false).await;
    if let Err(error) = &begun
        && needs_token(error.code())
    {
        // The invitation leads nowhere, so statuses show why in its place.
        let end = |row: &mut AccountRow| {
            row.end_sign_in(&invitation.id, error.clone(), ClientCheck::None);
            row.sign_in_mut(&invitation.id)
                .into_iter()
                .for_each(|it| it.expires_at = account.env().now());
            Ok(())
        };
        account.update(end).await?;
    }
    let sign_in = SignIn {
        invitation: Some(invitation.id.clone()),
        browser: returns_to_us.then(|| digest([browser])),
        ..begun?
    };
    link::store(account, &row, sign_in).await
}

pub(super) fn require_open(invitation: Option<&SignIn>) -> Result<&SignIn> {
    let invitation = invitation.ok_or_else(not_yours)?;
    match &invitation.stage {
        Stage::Invited { .. } => Ok(invitation),
        Stage::Ended(error) => Err(error.0.clone()),
        _ => Err(already_used()),
    }
}

pub(crate) fn not_yours() -> Error {
    let message = "this sign-in link is for another account, or is no longer needed";
    Error::new(Code::NotAllowed, message).with_hint("ask for a new link of your own")
}
