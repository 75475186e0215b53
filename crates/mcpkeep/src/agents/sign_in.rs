//! Signing in to a server and out of it, on request. The OAuth work itself is in `auth`.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::hint::{Action, Part, Reader, Worded};
use mcpkeep_core::lifecycle::SignInProgress;
use mcpkeep_core::{Code, Error, Link, Result, Secret, ServerName, State, Status, digest, hint};
use serde::{Serialize, Serializer};

use super::{AgentHandle, Agents, checks, servers};
use crate::auth::callback::{self, Sender};
use crate::auth::link::{self, Requester};
use crate::auth::{
    Account, AccountRow, SignIn, SignedIn, Stage, Tokens, invitation, needs_token, pasted,
    token_check, write_account_events,
};
use crate::db::ServerRow;
use crate::env::closed;
use crate::supervisor::{Plan, Supervisor, demand, hints};

const CHECK_AFTER_LOGOUT_TIMEOUT: Duration = Duration::from_secs(10);

/// A server's status, and the link to open if there is a sign-in to finish.
///
/// A server can be ready and still have a link, as when it lists its tools to anyone. It serialises
/// as the status, with this link.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Login {
    /// Where the server stands.
    pub status: Status,
    /// What the person should open.
    pub link: Option<Link>,
}

impl From<Status> for Login {
    fn from(status: Status) -> Self {
        Self {
            link: status.state.link().cloned(),
            status,
        }
    }
}

impl Serialize for Login {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.status
            .serialize_with_link(self.link.as_ref(), serializer)
    }
}

impl Worded for Login {
    fn worded(mut self, reader: &dyn Reader) -> Self {
        self.status = self.status.worded(reader);
        self
    }
}

/// Options for [`Agent::login_with`](crate::Agent::login_with).
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LoginOptions {
    /// Always make a new link. An existing grant works until the link is used.
    pub force: bool,
    /// Where the provider is to send the browser, in place of the manager's own redirect URI.
    ///
    /// The link is then the provider's own URL, and no status shows it. Pass what arrives to
    /// [`Tenant::complete_sign_in`](crate::Tenant::complete_sign_in). Never take this from a tenant
    /// unchecked: whoever owns it receives the code.
    pub redirect_uri: Option<String>,
}

impl LoginOptions {
    /// The default options, with `force`.
    pub fn forced() -> Self {
        Self {
            force: true,
            ..Self::default()
        }
    }
}

/// Makes an attempt to connect, and gives a link if a sign-in is needed or `options` force one.
pub(crate) async fn login(
    agent: &AgentHandle,
    name: &str,
    options: &LoginOptions,
) -> Result<Login> {
    let server = agent.get_fresh(name).await?;
    servers::refuse_if_disabled(&server.key, &*server.row()?)?;
    let before = account_of(&server)?.row();
    let mut status = request_attempt(agent, &server).await?;
    if is_damaged(&status) {
        sign_out(agent, &server, |_| {}).await?;
        status = request_attempt(agent, &server).await?;
    }
    let is_old = |link| {
        before
            .iter()
            .flat_map(|row| &row.sign_ins)
            .any(|sign_in| has_link(sign_in, link))
    };
    let own_redirect = options.redirect_uri.as_deref();
    if own_redirect.is_none()
        && status
            .state
            .link()
            .is_some_and(|link| !options.force || !is_old(link))
    {
        return Ok(status.into());
    }
    let tokens = tokens_of(&server).await?;
    let is_optional = !tokens.remote.uses_client_credentials() && tokens.wants_sign_in().await?;
    if !options.force && !is_optional && !matches!(status.state, State::NeedsAuth { .. }) {
        return Ok(status.into());
    }
    // The attempt has just found that OAuth cannot start, so it is not tried a second time.
    if own_redirect.is_none()
        && status
            .state
            .error()
            .is_some_and(|error| needs_token(error.code()))
    {
        return Err(demand::why_not_ready(&server, &status));
    }
    let requester = match options.force {
        true => Requester::PersonWithForce,
        false => Requester::Person,
    };
    let made = match own_redirect {
        Some(uri) => link::link_returning_to(&tokens, &server.key, requester, uri).await,
        None => link::link(&tokens, &server.key, requester).await,
    };
    let error = match made {
        Ok(link) => {
            return Ok(Login {
                status: server.status(),
                link: Some(link),
            });
        }
        Err(error) if error.code() == Code::OAuthUnavailable && status.state.is_ready() => {
            let message = format!("{} is ready, and offers no OAuth sign-in", server.name);
            Error::new(Code::SignInUnsupported, message)
                .with_hint(hint!["if it takes one, ", Action::GiveToken])
        }
        // Finding the provider begins at the server, so its outage would be put down to the provider.
        Err(error) if error.code() == Code::IssuerUnavailable && is_down(&status) => {
            return Err(demand::why_not_ready(&server, &status));
        }
        Err(error) => error.context(&server.name),
    };
    Err(hints::for_server(error, &server.key))
}

async fn request_attempt(agent: &AgentHandle, server: &Arc<Supervisor>) -> Result<Status> {
    let request = |row: &mut ServerRow| {
        row.request_attempt();
        Ok(())
    };
    if !server.status().state.is_ready() {
        servers::update(agent, &server.name, request).await?;
    }
    demand::unless_stopped(server, demand::retry(server).await)
}

/// A link under the connect URL has been opened. This starts its sign-in at the provider, which only
/// that browser can finish.
pub(crate) async fn open_invitation(
    agents: &Agents,
    tenant: &str,
    id: &str,
    browser: &str,
) -> Result<Link> {
    let accounts = &agents.services.accounts;
    let (account, invitation) = invitation::find(accounts, tenant, id).await?;
    // The server that asked for the invitation comes first, and then others that share the account.
    let mut users = agents
        .services
        .db
        .all::<ServerRow>(ServerRow::using(&account.key))
        .await?;
    users.retain(|user| user.row.as_ref().is_ok_and(ServerRow::is_enabled));
    users.sort_by_key(|user| {
        user.key.agent != invitation.agent || user.key.name != invitation.server
    });
    for user in users {
        let agent = agents.get(tenant, &user.key.agent);
        let Some(server) = agent.find_fresh(&ServerName::new(&user.key.name)?).await? else {
            continue;
        };
        let opening = async {
            let tokens = Plan::of(&server).await?.tokens;
            let tokens = tokens.filter(|tokens| tokens.account.key == account.key);
            let tokens = tokens.ok_or_else(invitation::not_yours)?;
            invitation::open(&tokens, &invitation, &server.key, browser).await
        };
        let link = opening.await;
        accounts.listener.listen_now().await;
        return link.map_err(|error| hints::for_server(error, &server.key));
    }
    let message = format!("{} is disabled", invitation.server);
    Err(Error::new(Code::Disabled, message).with_hint("enable it, and open this link again"))
}

/// Finishes a sign-in from its callback URL, and connects the server that began it.
pub(crate) async fn complete(agents: &Agents, sender: Sender<'_>, url: &str) -> Result<SignedIn> {
    let (account, sign_in) = callback::complete(&agents.services.accounts, sender, url).await?;
    let agent = agents.get(&account.key.tenant, &sign_in.agent);
    let status = match agent.find_fresh(&ServerName::new(&sign_in.server)?).await? {
        Some(server) => demand::unless_stopped(&server, demand::connect(&server).await).ok(),
        None => None,
    };
    let (tenant, agent) = (account.key.tenant.clone(), sign_in.agent);
    Ok(SignedIn {
        tenant,
        agent,
        status,
    })
}

/// Waits until this link's sign-in ends, in whichever process, and then connects.
pub(crate) async fn wait(agent: &AgentHandle, name: &str, link: &Link) -> Result<Login> {
    let server = agent.get_fresh(name).await?;
    let (account, env) = (account_of(&server)?, server.env());
    let (mut changes, mut port_changes) =
        (account.changes(), agent.services.accounts.port.changes());
    let failure = loop {
        let row = account.row().unwrap_or_default();
        let Some(sign_in) = row.sign_ins.iter().find(|sign_in| has_link(sign_in, link)) else {
            // If the server was removed, that is the error.
            agent.get_fresh(name).await?;
            break Error::new(Code::SignInCancelled, "the sign-in was called off");
        };
        let was_refused =
            |error: &&Error| matches!(error.code(), Code::SignInDeclined | Code::SignInFailed);
        match &sign_in.stage {
            _ if sign_in.superseded => {
                // Another thread may have read this row, and not yet shown it to the supervisor.
                server.observe();
                return demand::unless_stopped(&server, demand::connect(&server).await)
                    .map(Login::from);
            }
            Stage::Ended(error) => break error.0.clone(),
            Stage::Invited { .. } => {
                if let Some(error) = row.last_failure.as_deref().filter(was_refused) {
                    break error.clone();
                }
            }
            _ if sign_in.expires_at <= env.now() => {
                break Error::new(Code::SignInExpired, "the sign-in link has expired");
            }
            // Another program has taken the callback port.
            Stage::Waiting { .. } if sign_in.loopback && !account.may_show(sign_in) => {
                return login(agent, name, &LoginOptions::default()).await;
            }
            _ => {}
        }
        tokio::select! {
            _ = changes.changed() => {}
            _ = port_changes.changed() => {}
            () = env.sleep_until(sign_in.expires_at) => {}
            () = env.closing.cancelled() => return Err(closed()),
        }
    };
    Err(hints::for_server(failure, &server.key))
}

pub(crate) async fn cancel(agent: &AgentHandle, name: &str, link: &Link) -> Result<Status> {
    let server = agent.get_fresh(name).await?;
    let cancel = |row: &mut AccountRow| {
        let found = row.sign_ins.iter().find(|sign_in| has_link(sign_in, link));
        if let Some(id) = found.map(|sign_in| sign_in.id.clone()) {
            row.cancel_sign_in(&id, server.env().now());
        }
        Ok(())
    };
    account_of(&server)?.update(cancel).await?;
    Ok(server.status())
}

/// The link of the newest sign-in that waits. A status shows none while its server is ready or down.
pub(crate) async fn pending_link(agent: &AgentHandle, name: &str) -> Result<Option<Link>> {
    let account = agent.get_fresh(name).await?.intent().account;
    Ok(match account.map(|account| account.progress()) {
        Some(SignInProgress::Waiting(link)) => Some(link),
        _ => None,
    })
}

pub(crate) async fn set_token(agent: &AgentHandle, name: &str, token: Secret) -> Result<Status> {
    let server = agent.get_fresh(name).await?;
    if is_damaged(&server.status()) {
        sign_out(agent, &server, |_| {}).await?;
    }
    let tokens = tokens_of(&server).await?;
    tokens.account.reload().await?;
    if server.intent().has_credentials() {
        let (row, wire) = (server.row()?, &server.env().wire);
        let is_refused = matches!(server.status().state, State::NeedsAuth { .. });
        match Box::pin(token_check::check(&tokens.remote, wire, &row.spec, &token)).await {
            // The server takes the new token as far as can be seen, and has refused the old one.
            Err(error) if is_refused && error.code() == Code::TokenUnverified => {}
            checked => checked.map_err(|error| hints::for_server(error, &server.key))?,
        }
    }
    pasted::store(&tokens, &token).await?;
    demand::unless_stopped(&server, demand::connect(&server).await)
}

pub(crate) async fn logout(agent: &AgentHandle, name: &str) -> Result<Status> {
    sign_out(agent, &*agent.get_fresh(name).await?, |_| {}).await?;
    checks::check(agent, name, CHECK_AFTER_LOGOUT_TIMEOUT).await
}

/// Signs out and requests an attempt in one write, so that the model gets one notice.
#[cfg(feature = "catalog")]
pub(crate) async fn reset(agent: &AgentHandle, name: &str) -> Result<Login> {
    let server = agent.get_fresh(name).await?;
    let force = !server.intent().has_credentials();
    if !force {
        sign_out(agent, &server, ServerRow::request_attempt).await?;
        let status = demand::unless_stopped(&server, demand::retry(&server).await)?;
        // A server that lists its tools to anyone is ready now, and connecting made no link.
        if !status.state.is_ready() {
            return Ok(status.into());
        }
    }
    login(
        agent,
        name,
        &LoginOptions {
            force,
            redirect_uri: None,
        },
    )
    .await
}

/// Voids the grant for all servers that share it, and applies `change` to this server's row.
async fn sign_out(
    agent: &AgentHandle,
    server: &Supervisor,
    change: fn(&mut ServerRow),
) -> Result<()> {
    let account = account_of(server)?;
    let signing_out = agent.db().transact(async |tx| {
        let mut row = AccountRow::or_new(tx.read(&account.key).await?);
        if row.server.is_empty() {
            row.server = server.name.to_string();
            row.label = server
                .row()?
                .spec
                .account
                .clone()
                .unwrap_or_else(|| row.server.clone());
        }
        let before = row.clone();
        row.sign_out(server.env().now());
        write_account_events(&account, tx, &before, &row).await?;
        tx.put(&account.key, &row)?;
        let users = agent
            .db()
            .all::<ServerRow>(ServerRow::using(&account.key))
            .await?;
        if users.is_empty() {
            return Err(agent.unknown(server.name.as_str()));
        }
        for user in users {
            tx.depend_on(&user);
            let Ok(mut row) = user.row else { continue };
            row.forget_lists();
            if user.key == server.key {
                change(&mut row);
            }
            tx.put(&user.key, &row)?;
        }
        Ok(())
    });
    signing_out.await?;
    agent.reload(&server.name, None).await?;
    if let Some(error) = servers::clean_up(agent, Some(account.key.clone())).await {
        tracing::warn!(server = %server.name, %error, "the grant is forgotten, but not revoked yet");
    }
    Ok(())
}

fn is_down(status: &Status) -> bool {
    matches!(status.state, State::Retrying { .. })
}

fn is_damaged(status: &Status) -> bool {
    status.state.error().map(Error::code) == Some(Code::UnreadableRecord)
}

fn has_link(sign_in: &SignIn, link: &Link) -> bool {
    sign_in.link_digest == digest([link.url()])
}

fn account_of(server: &Supervisor) -> Result<Arc<Account>> {
    let intent = server.intent();
    let (why, hint) = match intent.row?.spec.url {
        Some(_) => (
            "has its own Authorization header",
            hint![Action::Replace, ", without that header"],
        ),
        None => (
            "is a local server",
            hint!["give it credentials with ", Part::field("env")],
        ),
    };
    intent.account.ok_or_else(|| {
        let message = format!("{} {why}, so it has no sign-in", server.name);
        hints::for_server(
            Error::new(Code::SignInUnsupported, message).with_hint(hint),
            &server.key,
        )
    })
}

async fn tokens_of(server: &Supervisor) -> Result<Arc<Tokens>> {
    account_of(server)?;
    let plan = Plan::of(server)
        .await
        .map_err(|error| hints::for_server(error, &server.key))?;
    plan.tokens
        .ok_or_else(|| hints::unknown_server(&server.key, server.name.as_str(), []))
}
