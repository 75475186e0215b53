//! The public handle on one tenant.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Link, Result, TenantSettings, check_label};

use super::{Agent, Calls, Manager};
use crate::agents::{sign_in, tenants};
use crate::auth::SignedIn;
use crate::auth::callback::Sender;
use crate::db::{CallDetail, TenantRow};
use crate::events::Event;

/// One person who signs in. All their agents can use their grants, and nothing crosses tenants.
#[derive(Debug, Clone)]
pub struct Tenant {
    pub(super) manager: Manager,
    pub(super) name: String,
}

impl Tenant {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One of its sets of servers. The name is any text of up to 200 bytes.
    pub fn agent(&self, name: &str) -> Result<Agent> {
        check_label("agent", name)?;
        let (manager, mut handle) = (
            self.manager.clone(),
            self.manager.agents().get(&self.name, name),
        );
        handle.running = Some(manager.running.clone());
        handle.actor = Some(manager.actor.clone());
        Ok(Agent { handle, manager })
    }

    /// The names of up to `limit` of its agents that have a server, in order, from after `after`.
    pub async fn agents(&self, after: Option<&str>, limit: usize) -> Result<Vec<String>> {
        tenants::agent_names(self.manager.db(), &self.name, after, limit).await
    }

    /// As [`Agent::events`], for all its agents.
    pub async fn events(&self, after: u64) -> Result<Vec<Event>> {
        let log = &self.manager.agents().services.events;
        log.read(Some(&self.name), None, after).await
    }

    /// As [`Tenant::events`], but if there are none, it waits up to `wait` for some.
    pub async fn next_events(&self, after: u64, wait: Duration) -> Result<Vec<Event>> {
        let log = &self.manager.agents().services.events;
        log.next(Some(&self.name), after, wait).await
    }

    /// Its policy, limits and suspension. They are kept in memory while it is in use.
    pub async fn settings(&self) -> Result<Arc<TenantSettings>> {
        let services = &self.manager.agents().services;
        services.tenant_settings(&self.name).await
    }

    /// Changes its settings. They hold in this process when this returns, and in others a moment
    /// later. `change` runs again if another process changes them meanwhile. The tenant must exist,
    /// as it does after [`Manager::add_tenant`].
    ///
    /// ```no_run
    /// # async fn run(tenant: mcpkeep::Tenant) -> mcpkeep::Result<()> {
    /// tenant.configure(|settings| Ok(settings.policy.writes = mcpkeep::Writes::Ask)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn configure(
        &self,
        change: impl Fn(&mut TenantSettings) -> Result<()> + Sync,
    ) -> Result<()> {
        let manager = &self.manager;
        tenants::configure(manager.agents(), &self.name, change, &manager.actor).await
    }

    /// Its call log, and its calls that wait for approval.
    pub fn calls(&self) -> Calls {
        let (manager, tenant) = (self.manager.clone(), Some(self.name.clone()));
        Calls { manager, tenant }
    }

    /// From now on, no process keeps more than this of its calls, whatever that process's
    /// [`call_log`](crate::ManagerBuilder::call_log) is.
    pub async fn limit_call_log(&self, most: CallDetail) -> Result<()> {
        let storing = self.manager.db().transact(async |tx| {
            let mut row = TenantRow::ensure(tx, &self.name).await?;
            row.call_detail = Some(most);
            tx.put(&TenantRow::key(&self.name), &row)
        });
        storing.await
    }

    /// For the route under [`connect_url`](crate::ManagerBuilder::connect_url): begins a sign-in, in
    /// any process, and gives the provider's URL to redirect to. Call it only for a browser that is
    /// logged in as this tenant.
    ///
    /// `browser` is a secret that identifies that browser, such as a cookie's value. Only
    /// [`Manager::complete_sign_in_from`] with the same one finishes the sign-in. For an id that is
    /// unknown or another tenant's, the error is `not_allowed`.
    pub async fn start_sign_in(&self, id: &str, browser: &str) -> Result<Link> {
        sign_in::open_invitation(self.manager.agents(), &self.name, id, browser).await
    }

    /// Finishes a sign-in of this tenant's from the URL that the browser was sent back to, in any
    /// process and also after a restart.
    ///
    /// A forged, replayed or late URL changes nothing. The code is stored before it is exchanged,
    /// so after an error of [`Class::Transient`](crate::Class::Transient) the sign-in finishes by itself.
    ///
    /// ```no_run
    /// # async fn run(tenant: mcpkeep::Tenant, request_url: &str) -> mcpkeep::Result<()> {
    /// let outcome = tenant.complete_sign_in(request_url).await;
    /// let page = mcpkeep::CallbackPage::new(&outcome);
    /// println!("{} {}", page.status, page.html);
    /// # Ok(()) }
    /// ```
    pub async fn complete_sign_in(&self, callback_url: &str) -> Result<SignedIn> {
        sign_in::complete(
            self.manager.agents(),
            Sender::Tenant(&self.name),
            callback_url,
        )
        .await
    }
}
