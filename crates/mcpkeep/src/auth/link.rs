//! Starting a sign-in: making its link, or sharing one that is still live.

use mcpkeep_core::{Class, Code, Error, Link, Result, StoredError, after, digest, text, until};
use mcpkeep_oauth::{self as oauth, Client};
use mcpkeep_store::Key;
use mcpkeep_wire::http::Challenge;
use tracing::Instrument;
use url::Url;

use super::account::removed;
use super::row::StepUp;
use super::sign_in::state_tag;
use super::{
    Account, AccountRow, Remote, SignIn, Stage, Tokens, client, grant, invitation, needs_token,
};

const MAX_OFFERS_OF_SAME_SCOPES: u32 = 2;
const MAX_SCOPES: usize = 200;

/// Who wants a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Requester {
    /// A connection or call that the server refused.
    Connection,
    /// A person, who gets one however often the same scopes were offered.
    Person,
    /// A person who wants a new one, even if there is a live one.
    PersonWithForce,
}

/// A live link for the server with this key. If none can be made and retrying cannot help, the
/// reason is stored, so that every process shows it.
pub(crate) async fn link(tokens: &Tokens, server: &Key, requester: Requester) -> Result<Link> {
    let made = share_or_make(tokens, server, requester, None)
        .instrument(span(server))
        .await;
    if let Err(error) = &made
        && error.class() != Class::Transient
    {
        let record = |row: &mut AccountRow| {
            row.link_owed = false;
            if error.class() != Class::Input && !row.is_unused() {
                row.last_failure = Some(StoredError(error.clone()));
            }
            Ok(())
        };
        tokens.account.update(record).await?;
    }
    tokens.account.accounts.listener.listen_now().await;
    made
}

/// A link for a program that receives the redirect itself. No status shows it, or its failure.
pub(crate) async fn link_returning_to(
    tokens: &Tokens,
    server: &Key,
    requester: Requester,
    redirect_uri: &str,
) -> Result<Link> {
    mcpkeep_core::parse_http_url(redirect_uri)
        .map_err(|error| error.with_code(Code::InvalidInput).context("redirect_uri"))?;
    let fixed = tokens.remote.oauth.redirect_uri.as_deref();
    if fixed.is_some_and(|fixed| fixed != redirect_uri) {
        let message = "this server's spec names another redirect URI";
        return Err(Error::new(Code::InvalidInput, message).with_hint("leave one of them out"));
    }
    share_or_make(tokens, server, requester, Some(redirect_uri))
        .instrument(span(server))
        .await
}

fn span(server: &Key) -> tracing::Span {
    tracing::debug_span!(
        "start_sign_in",
        tenant = server.tenant,
        server = server.name
    )
}

async fn share_or_make(
    tokens: &Tokens,
    server: &Key,
    requester: Requester,
    callers_redirect: Option<&str>,
) -> Result<Link> {
    let (account, remote) = (&*tokens.account, &*tokens.remote);
    if remote.uses_client_credentials() {
        let message = "this server uses client credentials, not a sign-in";
        return Err(Error::new(Code::SignInUnsupported, message));
    }
    account.grant_store().await?;
    let redirect_uri = match callers_redirect.or(remote.oauth.redirect_uri.as_deref()) {
        Some(named) => named.to_owned(),
        None => account.accounts.port.checked_redirect_uri().await?,
    };
    let connect_url = account.settings().connect_url.as_deref();
    let connect_url = connect_url.filter(|_| callers_redirect.is_none());
    let _lease = account.lease_link().await?;
    let existing = account.update(|row| {
        let live = live_link(tokens, row, &redirect_uri, connect_url.is_some());
        let live = live.filter(|_| requester != Requester::PersonWithForce);
        row.link_owed &= live.is_none();
        // An invitation still works after a decline. Asking for it again clears the decline.
        row.last_failure
            .take_if(|_| live.is_some() && connect_url.is_some());
        row.expire_sign_ins(account.env().now());
        if requester == Requester::PersonWithForce {
            row.probe_clients_before_use();
        }
        Ok(live)
    });
    if let Some(link) = existing.await? {
        return Ok(link);
    }
    let row = account.row()?;
    if let Some(step_up) = row.step_up.as_ref().filter(|step_up| step_up.pending)
        && requester == Requester::Connection
        && step_up.offers >= MAX_OFFERS_OF_SAME_SCOPES
    {
        let scopes = text::excerpt(&step_up.scopes.join(" "), 300);
        let message =
            format!("the server still wants more access, though `{scopes}` was asked for twice");
        return Err(Error::new(Code::InsufficientScope, message));
    }
    let is_invitation = connect_url.is_some();
    let sign_in = begin(account, remote, server, &row, redirect_uri, is_invitation).await?;
    let sign_in = match connect_url {
        Some(base) => invitation::in_place_of(sign_in, base, account.env()),
        None => sign_in,
    };
    store(account, &row, sign_in).await
}

/// Stores a sign-in that was begun from `row`, and gives its link.
pub(super) async fn store(account: &Account, row: &AccountRow, sign_in: SignIn) -> Result<Link> {
    let add = |current: &mut AccountRow| {
        if current.is_unused() {
            return Err(removed());
        }
        // Someone signed out while the link was being made.
        if current.generation != row.generation && current.sign_ins.is_empty() {
            return Err(grant::changed_meanwhile());
        }
        if let Some(id) = &sign_in.invitation {
            invitation::require_open(current.sign_in(id))?;
        } else if let Some(step_up) = current.step_up.as_mut().filter(|step_up| step_up.pending) {
            step_up.offers += 1;
        }
        (current.link_owed, current.last_failure) = (false, None);
        let sign_in = SignIn {
            superseded: current.epoch != row.epoch,
            ..sign_in.clone()
        };
        current.add_sign_in(sign_in, account.env().now());
        Ok(())
    };
    account.update(add).await?;
    let expired = || {
        Error::new(
            Code::Timeout,
            "the sign-in link expired while it was being made",
        )
    };
    sign_in.link(account.env().now()).ok_or_else(expired)
}

/// A stored link that asks for enough scopes, and leaves the person time to use it.
fn live_link(
    tokens: &Tokens,
    row: &AccountRow,
    redirect_uri: &str,
    wants_invitation: bool,
) -> Option<Link> {
    let now = tokens.account.env().now();
    let suits = |sign_in: &&SignIn| {
        !sign_in.superseded
            && sign_in.is_invitation() == wants_invitation
            && sign_in.invitation.is_none()
            && sign_in.redirect_uri == redirect_uri
            && sign_in.server_url == tokens.remote.url_digest
            // An invitation's scopes are chosen when it is opened.
            && (wants_invitation || row.extra_scopes().iter().all(|scope| sign_in.scopes.contains(scope)))
            && until(now, sign_in.expires_at) > tokens.account.settings().min_link_life()
    };
    let newest_first = row.sign_ins.iter().rev();
    newest_first
        .filter(suits)
        .find_map(|sign_in| sign_in.link(now))
}

/// Finds the provider, becomes its client, and makes the authorization request. It stores no sign-in.
///
/// An invitation may wait for months, and providers forget clients that are never used. So for one,
/// registering is left until it is opened, unless there is reason to doubt that it will work.
pub(super) async fn begin(
    account: &Account,
    remote: &Remote,
    server: &Key,
    row: &AccountRow,
    redirect_uri: String,
    is_invitation: bool,
) -> Result<SignIn> {
    let (cx, challenge) = (&account.accounts.oauth, row.challenge.as_ref());
    let discovered = oauth::discover(cx, &remote.target(), challenge, &mut Vec::new()).await?;
    let scopes = oauth::select_scopes(&discovered, &remote.oauth, challenge, row.extra_scopes());
    let was_refused = row
        .last_failure
        .as_ref()
        .is_some_and(|it| needs_token(it.code()));
    let client = if is_invitation && discovered.offers_registration() && !was_refused {
        client::configured(account, remote, &discovered)?.unwrap_or_else(Client::unregistered)
    } else {
        client::for_sign_in(account, remote, &discovered, &redirect_uri, &scopes).await?
    };
    let request = oauth::authorize(
        cx,
        &discovered,
        &client,
        &remote.oauth,
        &redirect_uri,
        &scopes,
    )?;
    let redirect_is_fixed = remote.oauth.redirect_uri.is_some();
    let loopback = match Url::parse(&redirect_uri) {
        // Only a trusted author may choose a port for us to listen on.
        Ok(uri) if redirect_is_fixed => {
            remote.trusted && uri.scheme() == "http" && mcpkeep_core::is_loopback(&uri)
        }
        _ => {
            account.settings().redirect_uri.is_none() && account.accounts.port.is_own(&redirect_uri)
        }
    };
    Ok(SignIn {
        id: state_tag(request.state.expose()),
        agent: server.agent.clone(),
        server: server.name.clone(),
        server_url: remote.url_digest.clone(),
        provider: discovered.provider,
        client,
        resource: discovered.resource,
        scopes,
        redirect_uri,
        redirect_is_fixed,
        loopback,
        superseded: false,
        invitation: None,
        browser: None,
        link_digest: digest([request.url.as_str()]),
        expires_at: after(account.env().now(), account.settings().sign_in_ttl),
        stage: Stage::Waiting {
            url: request.url.into(),
            verifier: request.verifier,
        },
    })
}

/// Has the next link ask for the challenge's scopes, as well as all that were asked for before.
pub(crate) async fn want_scopes(tokens: &Tokens, challenge: Option<&Challenge>) -> Result<()> {
    let grant = grant::current(&tokens.account, &tokens.remote).await?;
    let origin = grant.as_ref().and_then(|grant| grant.origin.as_ref());
    let held = origin.map_or(&[][..], |origin| &origin.scopes);
    let named = challenge.and_then(|challenge| challenge.scope.as_deref());
    let named: Vec<&str> = named.unwrap_or_default().split_whitespace().collect();
    let add_scopes = |row: &mut AccountRow| {
        let step_up = row.step_up.get_or_insert(StepUp {
            scopes: Vec::new(),
            offers: 0,
            pending: true,
        });
        step_up.pending = true;
        for scope in held.iter().map(String::as_str).chain(named.iter().copied()) {
            if step_up.scopes.len() < MAX_SCOPES
                && !step_up.scopes.iter().any(|known| known == scope)
            {
                step_up.scopes.push(scope.to_owned());
                // Only a scope that the server has newly named makes this a new offer.
                if named.contains(&scope) {
                    step_up.offers = 0;
                }
            }
        }
        if row.challenge.is_none() {
            row.challenge = challenge.cloned();
        }
        Ok(())
    };
    tokens.account.update(add_scopes).await
}
