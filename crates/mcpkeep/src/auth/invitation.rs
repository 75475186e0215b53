//! Links that are of no use to a stranger. What is handed out is an invitation: a route of the
//! program's own, which makes the real attempt for one browser that is logged in as the tenant.

use std::sync::Arc;

use mcpkeep_core::{Code, Error, Link, Result, ServerName, Timestamp, digest};
use mcpkeep_store::{Key, Scan};

use super::callback::{Bearer, already_used, complete_sign_in};
use super::{Account, Remote, SignedIn};
use crate::advice::advise;
use crate::records::{AccountRow, Doubt, Row, ServerRow, SignIn, Stage, account_tag};
use crate::roster::Roster;
use crate::supervisor::Supervisor;
use crate::{Manager, Tenant};

fn invitation_tag(id: &str) -> String {
    format!("invitation:{}", digest([id]))
}

impl Tenant {
    /// For the route under [`connect_url`](crate::ManagerBuilder::connect_url): begins an attempt,
    /// in any process, and gives the provider's URL to redirect to. Call it only for a browser that
    /// is logged in as this tenant.
    ///
    /// `browser` is a secret that names that browser, such as a cookie's value. Only
    /// [`Manager::complete_sign_in_from`] with the same one finishes the attempt. An id that is
    /// unknown or another tenant's is [`Code::NotAllowed`].
    pub async fn start_sign_in(&self, id: &str, browser: &str) -> Result<Link> {
        let (shared, id) = (self.manager.shared(), invitation_tag(id));
        let scan = Scan::kind(AccountRow::KIND).tenant(self.name()).tagged(&id);
        let found = shared.records.store.scan(&scan.limit(1)).await?.pop();
        let account = Account::open(shared, found.ok_or_else(not_yours)?.key).await?;
        let row = account.row()?;
        require_open(row.sign_in(&id))?;
        let invitation = row.sign_in(&id).ok_or_else(not_yours)?;

        let supervisor = account.user_for(invitation).await?;
        let opening = async {
            let tokens = supervisor.plan().await?.tokens;
            let tokens = tokens.filter(|tokens| tokens.account.key == account.key);
            let remote = &tokens.ok_or_else(not_yours)?.remote;
            account
                .open_invitation(invitation, &supervisor.key, remote, browser)
                .await
        };
        let link = opening.await;
        shared.answer_callbacks().await;
        link.map_err(|error| advise(error, &supervisor.key))
    }
}

impl Manager {
    /// Finishes an attempt that [`Tenant::start_sign_in`] began for this `browser`, and no other.
    ///
    /// When another browser brings the callback, the attempt ends, so that its code is of no use to
    /// anyone. The link that was handed out still works.
    pub async fn complete_sign_in_from(
        &self,
        browser: Option<&str>,
        callback_url: &str,
    ) -> Result<SignedIn> {
        complete_sign_in(self.shared(), Bearer::Browser(browser), callback_url).await
    }
}

impl Account {
    /// The attempt itself is dropped unseen. Having made it shows that OAuth can start.
    pub(super) fn invitation_to(&self, attempt: SignIn, connect_url: &str) -> SignIn {
        let id = self.shared.wire.random.id();
        let url = format!("{connect_url}/{id}");
        SignIn {
            id: invitation_tag(&id),
            loopback: false,
            link_digest: digest([&url]),
            expires_at: Timestamp::MAX,
            stage: Stage::Invited { url },
            ..attempt
        }
    }

    /// The server that asked for the invitation, or else another that shares the account.
    async fn user_for(&self, invitation: &SignIn) -> Result<Arc<Supervisor>> {
        let users = Scan::kind(ServerRow::KIND)
            .tenant(&self.key.tenant)
            .tagged(account_tag(&self.key.name));
        let mut users = self.shared.records.all::<ServerRow>(users).await?;
        users.retain(|user| user.row.as_ref().is_ok_and(ServerRow::is_enabled));
        users.sort_by_key(|user| {
            user.key.agent != invitation.agent || user.key.name != invitation.server
        });
        for user in users {
            let roster = Roster::of(&self.shared, &user.key.tenant, &user.key.agent);
            if let Some(supervisor) = roster.fresh(&ServerName::new(&user.key.name)?).await? {
                return Ok(supervisor);
            }
        }
        let message = format!("{} is disabled", invitation.server);
        Err(Error::new(Code::Disabled, message).with_hint("enable it, and open this link again"))
    }

    async fn open_invitation(
        &self,
        invitation: &SignIn,
        server: &Key,
        remote: &Remote,
        browser: &str,
    ) -> Result<Link> {
        let _lease = self.lease("link").await?;
        self.update(|row| {
            row.expire_sign_ins(self.shared.now());
            // Whoever comes a second time may have met an error page at the provider.
            let is_abandoned = |s: &SignIn| matches!(s.stage, Stage::Waiting { .. });
            if row.sign_ins.iter().any(is_abandoned) {
                for known in &mut row.registrations {
                    known.doubt = known.doubt.max(Doubt::Slight);
                }
            }
            Ok(())
        })
        .await?;
        let (row, redirect_uri) = (self.row()?, invitation.redirect_uri.clone());
        // A redirect URI from the spec may lead to a program that cannot name the browser.
        let returns_to_us =
            !invitation.redirect_is_fixed || self.shared.is_own_redirect(&redirect_uri);
        let attempt = SignIn {
            invitation: Some(invitation.id.clone()),
            browser: returns_to_us.then(|| digest([browser])),
            ..self.begin(server, remote, &row, redirect_uri).await?
        };
        self.keep(&row, attempt).await
    }
}

pub(super) fn require_open(invitation: Option<&SignIn>) -> Result<()> {
    match invitation.map(|invitation| &invitation.stage) {
        Some(Stage::Invited { .. }) => Ok(()),
        Some(Stage::Ended(error)) => Err(error.clone()),
        Some(_) => Err(already_used()),
        None => Err(not_yours()),
    }
}

fn not_yours() -> Error {
    let message = "this sign-in link is for another account, or is no longer needed";
    Error::new(Code::NotAllowed, message).with_hint("ask for a new link of your own")
}
