//! Writing server rows. Add, remove, reconcile and the catalog all go through an [`AgentEdit`], which
//! updates the servers' accounts and logs events and notices in the same transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, ServerName, Source, TenantSettings, Writes, after};
use mcpkeep_store::{Key, Scan};

use super::AgentHandle;
use crate::auth::{AccountRow, sharing};
use crate::db::{PublishedRow, Row, ServerRow, Stored, TenantRow, Transaction};
use crate::events::{Approval, Event, EventKind, NoticeEntry, NoticeKind, ServerLogRow};

/// The most servers that one agent may have.
pub(super) const MAX_SERVERS: usize = 1000;
const GRANT_KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// What becomes of a grant that no server uses any more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnusedGrant {
    Revoke,
    Keep,
}

/// Changes to one agent's servers, inside one transaction. End it with [`AgentEdit::finish`].
pub(crate) struct AgentEdit<'a> {
    agent: &'a AgentHandle,
    tx: &'a mut Transaction,
    unused_grant: UnusedGrant,
    changed: Vec<ServerName>,
    added: usize,
    deleted: usize,
    /// The accounts that gain a server, by id.
    joined: BTreeMap<String, Joined>,
    /// The accounts that lose servers, by id, with those servers' keys.
    left: BTreeMap<String, BTreeSet<Key>>,
    /// The servers whose approvals no longer apply, and whether their own specs asked for any.
    lose_approvals: Vec<(Key, bool)>,
}

struct Joined {
    server: String,
    label: String,
    managed: bool,
}

/// What an edit changed. After the commit, call [`Edited::reload`].
#[derive(Default)]
#[must_use]
pub(crate) struct Edited {
    changed: Vec<ServerName>,
    pub removed_accounts: Vec<Key>,
}

impl Edited {
    /// Gives the new rows to their supervisors. Returns an account whose clean-up is now due.
    pub async fn reload(mut self, agent: &AgentHandle) -> Result<Option<Key>> {
        for name in &self.changed {
            agent.reload(name, None).await?;
        }
        Ok(self.removed_accounts.pop())
    }
}

impl<'a> AgentEdit<'a> {
    pub fn new(agent: &'a AgentHandle, tx: &'a mut Transaction, unused_grant: UnusedGrant) -> Self {
        Self {
            agent,
            tx,
            unused_grant,
            changed: Vec::new(),
            added: 0,
            deleted: 0,
            joined: BTreeMap::new(),
            left: BTreeMap::new(),
            lose_approvals: Vec::new(),
        }
    }

    /// Writes `row` in place of `old`.
    pub async fn put(
        &mut self,
        name: &ServerName,
        old: Option<&Stored<ServerRow>>,
        mut row: ServerRow,
    ) -> Result<()> {
        let (key, before) = (
            self.agent.key(name),
            old.and_then(|old| old.row.as_ref().ok()),
        );
        // Read in the transaction, so that a change of the entry cannot overlook this server.
        if let Some(entry) = row.follows.clone()
            && let Some(published) = (self.tx)
                .read_intact::<PublishedRow>(&PublishedRow::key(&entry.catalog))
                .await?
        {
            let (target, mut spec) = (row.target(), entry.apply_to(published.spec()));
            spec.account.clone_from(&row.spec.account);
            row.set_spec(name, spec);
            if row.target() != target {
                row.request_attempt();
            }
        }
        if before == Some(&row) {
            return Ok(());
        }
        let tenant = self.tenant_settings().await?;
        check_new_target(self.agent, &tenant, before, &row)?;
        old.inspect(|old| self.tx.depend_on(old));
        self.added += usize::from(old.is_none());
        let old_account = old.and_then(|old| ServerRow::account_in(&old.tags));
        let changes_kind = before.is_some_and(|before| before.spec.managed != row.spec.managed);
        if let Some(id) = self
            .choose_account(name, &row, old_account, changes_kind)
            .await?
        {
            row.move_to_account(id);
        }
        if old_account != row.account.as_deref() || changes_kind {
            self.leave(old_account, &key);
            let joined = Joined {
                server: name.to_string(),
                label: row.spec.account.clone().unwrap_or_else(|| name.to_string()),
                managed: row.spec.managed,
            };
            self.joined
                .extend(row.account.clone().map(|id| (id, joined)));
        }
        if let Some(before) = before.filter(|it| it.differs_beyond_header_values(&row)) {
            self.lose_approvals.push((key.clone(), asks(before)));
        }
        let (event, notice) = describe(before, &row);
        let event = event.map(|(kind, message)| Event::new(&self.tx.db.env, kind, &key, message));
        self.log(name, event, notice)?;
        // A model never edits a spec, so whoever did now owns the server. Otherwise the model could
        // get rid of their tool policy by dropping the server and enabling it again.
        if row.source == Source::Catalog && before.is_some_and(|before| before.spec != row.spec) {
            row.source = Source::Manual;
        }
        self.tx.put(&key, &row)
    }

    /// Deletes a server. `cause` is the failure for which it is dropped, if there is one.
    pub fn delete(
        &mut self,
        name: &ServerName,
        old: &Stored<ServerRow>,
        cause: Option<&Error>,
    ) -> Result<()> {
        self.tx.depend_on(old);
        self.tx.delete(&old.key);
        self.tx.delete_unread(ServerLogRow::key(&old.key));
        let asked = old.row.as_ref().map_or(true, asks);
        self.lose_approvals.push((old.key.clone(), asked));
        self.deleted += 1;
        self.leave(ServerRow::account_in(&old.tags), &old.key);
        let was_enabled = old.row.as_ref().map_or(true, ServerRow::is_enabled);
        let message = cause.map_or("removed".to_owned(), |cause| format!("dropped: {cause}"));
        let event = Event::new(&self.tx.db.env, EventKind::Removed, &old.key, message);
        self.log(
            name,
            Some(event.with_error(cause)),
            was_enabled.then_some(NoticeKind::Detached),
        )
    }

    /// Checks the limits on servers, and writes the accounts. An account's row is written whenever a
    /// server joins or leaves it, so that two such changes at the same moment conflict.
    pub async fn finish(mut self) -> Result<Edited> {
        if self.added > 0 {
            self.check_limits(self.added.saturating_sub(self.deleted))
                .await?;
        }
        let all_ask = self.tenant_settings().await?.policy.writes == Writes::Ask;
        for (server, _) in (self.lose_approvals.iter()).filter(|(_, asked)| *asked || all_ask) {
            Approval::delete_all_of(self.tx, server).await?;
        }
        let mut removed_accounts = Vec::new();
        for (id, leaving) in std::mem::take(&mut self.left) {
            if !self.joined.contains_key(&id) {
                removed_accounts.extend(self.release(&id, &leaving).await?);
            }
        }
        for (id, joined) in std::mem::take(&mut self.joined) {
            self.join(&id, joined).await?;
        }
        let changed = self.changed;
        Ok(Edited {
            changed,
            removed_accounts,
        })
    }

    async fn tenant_settings(&self) -> Result<Arc<TenantSettings>> {
        let agent = self.agent;
        agent.services.tenant_settings(agent.tenant()).await
    }

    fn account_key(&self, id: &str) -> Key {
        AccountRow::key(self.agent.tenant(), id)
    }

    /// The account for a server: the one that it has, unless that is for the other kind of server.
    async fn choose_account(
        &mut self,
        name: &ServerName,
        row: &ServerRow,
        current: Option<&str>,
        changes_kind: bool,
    ) -> Result<Option<String>> {
        let Some(ids) = row.account_ids(name) else {
            return Ok(None);
        };
        let (db, managed) = (self.agent.db(), row.spec.managed);
        if let Some(id) = current.filter(|_| row.account.as_deref() == current) {
            // Not read in the transaction: an account keeps its kind while another server uses it.
            let key = self.account_key(id);
            let account = AccountRow::or_new(db.get(&key).await?);
            if sharing::is_managed(db, &key, &account).await? != Some(!managed) {
                return Ok(Some(id.to_owned()));
            }
            // An admin who switches `managed` on an account's only server keeps its sign-in.
            if changes_kind && id == ids.first && !self.joined.contains_key(id) {
                self.tx.read::<AccountRow>(&key).await?;
                if db.store.scan(&ServerRow::using(&key).limit(2)).await?.len() == 1 {
                    return Ok(Some(ids.first));
                }
            }
        }
        let second = ids.second(managed);
        // A second account is made only while the first is of the other kind. So if there is none,
        // the transaction need not depend on that, which shortens the commit of a large set.
        let needs_second = self.is_managed(&ids.first).await? == Some(!managed)
            || self.joined.contains_key(&second)
            || db
                .get::<AccountRow>(&self.account_key(&second))
                .await?
                .is_some()
                && self.is_managed(&second).await?.is_some();
        Ok(Some(if needs_second { second } else { ids.first }))
    }

    /// Whether an account is for managed servers, or `None` if either kind may take it.
    async fn is_managed(&mut self, id: &str) -> Result<Option<bool>> {
        if let Some(joined) = self.joined.get(id) {
            return Ok(Some(joined.managed));
        }
        let key = self.account_key(id);
        let account = self
            .tx
            .read(&key)
            .await?
            .map(|stored| AccountRow::or_new(Some(stored)));
        let Some(account) = account.filter(|account| !account.removed) else {
            return Ok(None);
        };
        // Version 0.1.0 did not record whose a detached sign-in was, so it may be a managed one.
        let is_managed = sharing::is_managed(self.agent.db(), &key, &account).await?;
        Ok(is_managed.or((!self.agent.is_admin()).then_some(true)))
    }

    fn leave(&mut self, account: Option<&str>, server: &Key) {
        if let Some(id) = account {
            self.left
                .entry(id.to_owned())
                .or_default()
                .insert(server.clone());
        }
    }

    fn log(
        &mut self,
        name: &ServerName,
        event: Option<Event>,
        notice: Option<NoticeKind>,
    ) -> Result<()> {
        self.changed.push(name.clone());
        event.map_or(Ok(()), |event| event.write(self.tx))?;
        notice.map_or(Ok(()), |kind| {
            NoticeEntry::write(self.tx, &self.agent.key(name), kind, None)
        })
    }

    async fn check_limits(&mut self, gained: usize) -> Result<()> {
        let (agent, tenant) = (self.agent, self.agent.tenant());
        let store = &agent.db().store;
        let mut row = TenantRow::ensure(self.tx, tenant).await?;
        if gained == 0 {
            return Ok(());
        }
        let known = row.servers_at_most.map(|servers| servers + gained);
        let of_agent = ServerRow::of_agent(tenant, agent.name()).limit(MAX_SERVERS);
        // Nothing is locked for this limit, so additions at the same moment can pass it together.
        if known.is_none_or(|servers| servers > MAX_SERVERS)
            && store.count_records(&of_agent).await? + gained > MAX_SERVERS
        {
            let message = format!("an agent may have at most {MAX_SERVERS} servers");
            return Err(Error::new(Code::LimitReached, message)
                .with_hint("remove a server, or spread them over several agents"));
        }
        row.servers_at_most = known;
        let own_limit = self.tenant_settings().await?.limits.servers;
        let own_limit = own_limit.map(|servers| servers.get() as usize);
        if let Some(limit) = own_limit.or(agent.services.settings.max_tenant_servers)
            && known.is_none_or(|servers| servers > limit)
        {
            let of_tenant = Scan::kind(ServerRow::KIND).tenant(tenant).limit(limit);
            let servers = store.count_records(&of_tenant).await? + gained;
            if servers > limit {
                let message =
                    format!("a tenant may have at most {limit} servers over all its agents");
                return Err(Error::new(Code::LimitReached, message).with_hint(
                    "remove a server or an agent, or ask the operator for a higher limit",
                ));
            }
            row.servers_at_most = Some(servers);
        }
        // Writing it also keeps two additions at the same moment from both taking the last place.
        match row.servers_at_most {
            Some(_) => self.tx.put(&TenantRow::key(tenant), &row),
            None => Ok(()),
        }
    }

    async fn join(&mut self, id: &str, joined: Joined) -> Result<()> {
        let (env, key) = (&self.agent.db().env, self.account_key(id));
        let stored = self.tx.read(&key).await?;
        let is_new = stored.is_none();
        let mut row = AccountRow::or_new(stored);
        if is_new {
            // A process that died may have left the grant of a removed account with this id.
            row.generation = env.random_number() >> 32;
        }
        // A kept grant expires even if no process was running when its time ran out.
        if row.kept_until.is_some_and(|until| until <= env.now()) {
            row.remove(env.now());
            row.ended = None;
        }
        (row.server, row.label, row.managed) = (joined.server, joined.label, Some(joined.managed));
        (row.removed, row.kept_until) = (false, None);
        self.tx.put(&key, &row)
    }

    /// Returns the account's key if it is removed.
    async fn release(&mut self, id: &str, leaving: &BTreeSet<Key>) -> Result<Option<Key>> {
        let (db, key) = (self.agent.db(), self.account_key(id));
        let mut row = AccountRow::or_new(self.tx.read(&key).await?);
        // Once its servers are gone, nothing else says which kind it was for.
        row.managed = sharing::is_managed(db, &key, &row).await?;
        let users = db
            .store
            .scan(&ServerRow::using(&key).limit(leaving.len() + 1))
            .await?;
        let is_unused = users.iter().all(|user| leaving.contains(&user.key));
        if is_unused && row.signed_in && self.unused_grant == UnusedGrant::Keep {
            row.kept_until = Some(after(db.env.now(), GRANT_KEPT_FOR));
            row.sign_ins.clear();
        } else if is_unused {
            row.remove(db.env.now());
        }
        self.tx.put(&key, &row)?;
        Ok(row.removed.then_some(key))
    }
}

/// Applies the tenant's `allow_urls` to a server that is new or has moved. One that is stored already
/// may stay, and so may one that its catalog entry moved. Neither is connected.
pub(super) fn check_new_target(
    agent: &AgentHandle,
    tenant: &TenantSettings,
    before: Option<&ServerRow>,
    row: &ServerRow,
) -> Result<()> {
    let stays = |before: &ServerRow| {
        before.has_target_of(&row.spec) || before.follows.is_some() && before.follows == row.follows
    };
    match before.is_some_and(stays) {
        true => Ok(()),
        false => agent.services.check_target(tenant, &row.spec()),
    }
}

fn asks(row: &ServerRow) -> bool {
    row.writes() == Writes::Ask || !row.spec.ask_tools.is_empty()
}

/// The event and the notice for a change of a server's row.
fn describe(
    before: Option<&ServerRow>,
    row: &ServerRow,
) -> (Option<(EventKind, &'static str)>, Option<NoticeKind>) {
    let Some(before) = before else {
        return (
            Some((EventKind::Added, "added")),
            row.is_enabled().then_some(NoticeKind::Attached),
        );
    };
    match (before.is_enabled(), row.is_enabled()) {
        (false, true) => (
            Some((EventKind::Enabled, "enabled")),
            Some(NoticeKind::Attached),
        ),
        (true, false) => (
            Some((EventKind::Disabled, "disabled")),
            Some(NoticeKind::Detached),
        ),
        (_, is_enabled) => {
            let event = before
                .differs_beyond_header_values(row)
                .then_some((EventKind::Changed, "its spec changed"));
            let is_replaced = is_enabled && before.target() != row.target();
            (event, is_replaced.then_some(NoticeKind::Replaced))
        }
    }
}
