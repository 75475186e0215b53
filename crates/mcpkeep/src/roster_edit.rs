//! Attaching and detaching servers: the one transaction behind add, remove, reconcile and the
//! catalog. It keeps their accounts, events and notices in step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Code, Error, Result, ServerName, Source, after};
use mcpkeep_store::{Key, Scan};

use crate::auth::sharing;
use crate::log::{Event, EventKind, NoticeKind};
use crate::records::{AccountRow, Row, ServerRow, Stored, Transaction, accounts_in};
use crate::roster::Roster;
use crate::tenants::TenantRow;

/// Of one agent.
pub(crate) const MAX_SERVERS: usize = 1000;
const GRANT_KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// What becomes of a grant that no server uses any more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnusedGrant {
    Revoke,
    Keep,
}

/// Used in a loop that ends when [`RosterEdit::commit`] gives something.
pub(crate) struct RosterEdit<'a> {
    roster: &'a Arc<Roster>,
    pub transaction: Transaction<'a>,
    /// Whether its author may change managed servers.
    pub is_by_admin: bool,
    unused_grant: UnusedGrant,
    touched: Vec<ServerName>,
    added: usize,
    deleted: usize,
    puts: Vec<Put>,
    /// The accounts that gain a server, by id.
    joined: BTreeMap<String, Joined>,
    /// Each account that loses servers, with their keys.
    left: BTreeMap<String, BTreeSet<Key>>,
}

/// A row to write once its account has been chosen.
struct Put {
    name: ServerName,
    is_new: bool,
    before: Option<ServerRow>,
    old_account: Option<String>,
    row: ServerRow,
}

struct Joined {
    server: String,
    label: String,
    managed: bool,
}

impl<'a> RosterEdit<'a> {
    pub fn new(roster: &'a Arc<Roster>, unused_grant: UnusedGrant) -> Self {
        let transaction = roster.shared.records.transaction();
        Self {
            roster,
            transaction,
            is_by_admin: true,
            unused_grant,
            touched: Vec::new(),
            added: 0,
            deleted: 0,
            puts: Vec::new(),
            joined: BTreeMap::new(),
            left: BTreeMap::new(),
        }
    }

    pub async fn read(&mut self, name: &ServerName) -> Result<Option<Stored<ServerRow>>> {
        self.transaction.read(&self.roster.key(name)).await
    }

    pub async fn account(&mut self, id: Option<&str>) -> Result<Option<AccountRow>> {
        let Some(id) = id else { return Ok(None) };
        self.transaction
            .read_whole(&AccountRow::key(&self.roster.tenant, id))
            .await
    }

    /// Writes `row` in place of `old`, which must have been read in this transaction.
    pub fn put(
        &mut self,
        name: &ServerName,
        old: Option<&Stored<ServerRow>>,
        row: &ServerRow,
    ) -> Result<()> {
        let before = old.and_then(|old| old.row.as_ref().ok());
        if before != Some(row) {
            self.puts.push(Put {
                name: name.clone(),
                is_new: old.is_none(),
                before: before.cloned(),
                old_account: old.and_then(|old| accounts_in(&old.tags).next().map(str::to_owned)),
                row: row.clone(),
            });
        }
        Ok(())
    }

    /// The account for a server: the one that it has, unless that is for the other kind of server.
    async fn choose_account(&mut self, put: &Put) -> Result<Option<String>> {
        let Some(ids) = put.row.account_ids(&put.name) else {
            return Ok(None);
        };
        let (records, managed) = (&self.roster.shared.records, put.row.spec.managed);
        let key = |id: &str| AccountRow::key(&self.roster.tenant, id);
        if let Some(id) = put.old_account.as_ref()
            && put.row.account == put.old_account
        {
            // Not read in the transaction: an account keeps its kind while another server uses it.
            let row = AccountRow::or_anew(records.get(&key(id)).await?);
            if sharing::is_managed(records, &key(id), &row).await? != Some(!managed) {
                return Ok(Some(id.clone()));
            }
            // An admin who switches `managed` on its only server takes the sign-in along.
            let was_switched = put
                .before
                .as_ref()
                .is_some_and(|old| old.spec.managed != managed);
            if was_switched && *id == ids.first && !self.joined.contains_key(id) {
                self.transaction.read::<AccountRow>(&key(id)).await?;
                if records
                    .store
                    .scan(&sharing::users_of(&key(id)).limit(2))
                    .await?
                    .len()
                    == 1
                {
                    return Ok(Some(id.clone()));
                }
            }
        }
        let second = ids.second(managed);
        let has_second = self.kind_of(&second).await?.is_some();
        let is_taken = has_second || self.kind_of(&ids.first).await? == Some(!managed);
        Ok(Some(if is_taken { second } else { ids.first }))
    }

    /// Whether an account is for managed servers, or `None` if either kind may take it.
    async fn kind_of(&mut self, id: &str) -> Result<Option<bool>> {
        if let Some(joined) = self.joined.get(id) {
            return Ok(Some(joined.managed));
        }
        let key = AccountRow::key(&self.roster.tenant, id);
        match self
            .transaction
            .read(&key)
            .await?
            .map(|stored| AccountRow::or_anew(Some(stored)))
        {
            Some(row) if !row.removed => {
                let kind = sharing::is_managed(&self.roster.shared.records, &key, &row).await?;
                // Version 0.1.0 did not record whose a detached sign-in was, so it may be a managed one.
                Ok(kind.or((!self.is_by_admin).then_some(true)))
            }
            _ => Ok(None),
        }
    }

    async fn stage(&mut self, mut put: Put) -> Result<()> {
        if let Some(id) = self.choose_account(&put).await? {
            put.row.move_to_account(id);
        }
        let Put { name, row, .. } = &put;
        let (key, before) = (self.roster.key(name), put.before.as_ref());
        self.added += usize::from(put.is_new);
        let was_switched = before.is_some_and(|before| before.spec.managed != row.spec.managed);
        if put.old_account != row.account || was_switched {
            self.leave(put.old_account.as_deref(), &key);
            let joined = Joined {
                server: name.to_string(),
                label: row.spec.account.clone().unwrap_or_else(|| name.to_string()),
                managed: row.spec.managed,
            };
            self.joined
                .extend(row.account.clone().map(|id| (id, joined)));
        }
        let (was_on, is_on) = (before.is_some_and(ServerRow::is_enabled), row.is_enabled());
        let event = match before {
            None => Some((EventKind::Added, "added")),
            Some(_) if is_on && !was_on => Some((EventKind::Enabled, "enabled")),
            Some(_) if was_on && !is_on => Some((EventKind::Disabled, "disabled")),
            Some(before) => before
                .differs_beyond_header_values(row)
                .then_some((EventKind::Changed, "its spec changed")),
        };
        let notice = match (was_on, is_on) {
            (false, true) => Some(NoticeKind::Attached),
            (true, false) => Some(NoticeKind::Detached),
            (true, true) if before.is_some_and(|before| before.target() != row.target()) => {
                Some(NoticeKind::Replaced)
            }
            _ => None,
        };
        let event = event.map(|(kind, message)| self.roster.shared.event(kind, &key, message));
        self.record(name, event, notice);
        // A model never edits a spec. Whoever did now owns the server, or the model could shed
        // their tool policy by dropping it and enabling it again.
        let mut row = row.clone();
        if row.source == Source::Catalog && before.is_some_and(|before| before.spec != row.spec) {
            row.source = Source::Manual;
        }
        self.transaction.put(&key, &row)
    }

    pub fn delete(&mut self, name: &ServerName, old: &Stored<ServerRow>) {
        self.delete_because(name, old, None);
    }

    pub fn delete_because(
        &mut self,
        name: &ServerName,
        old: &Stored<ServerRow>,
        cause: Option<&Error>,
    ) {
        self.leave(accounts_in(&old.tags).next(), &old.key);
        let was_on = old.row.as_ref().map_or(true, ServerRow::is_enabled);
        let message = cause.map_or("removed".to_owned(), |cause| format!("dropped: {cause}"));
        let event = self
            .roster
            .shared
            .event(EventKind::Removed, &old.key, message);
        self.record(
            name,
            Some(event.with_error(cause)),
            was_on.then_some(NoticeKind::Detached),
        );
        self.deleted += 1;
        self.transaction.delete(&old.key);
    }

    fn leave(&mut self, account: Option<&str>, server: &Key) {
        if let Some(id) = account {
            self.left
                .entry(id.to_owned())
                .or_default()
                .insert(server.clone());
        }
    }

    fn record(&mut self, name: &ServerName, event: Option<Event>, notice: Option<NoticeKind>) {
        let key = self.roster.key(name);
        if let Some(event) = event {
            self.transaction.log(event);
        }
        if let Some(kind) = notice {
            self.transaction.notify(&key, kind, None);
        }
        self.touched.push(name.clone());
    }

    /// Writes it all, and shows the result to the supervisors. Gives the accounts whose clean-up is
    /// now due, or `None` if another process came first.
    pub async fn commit(&mut self) -> Result<Option<Vec<Key>>> {
        for put in std::mem::take(&mut self.puts) {
            self.stage(put).await?;
        }
        let (joined, left) = (
            std::mem::take(&mut self.joined),
            std::mem::take(&mut self.left),
        );
        let (touched, mut removed) = (std::mem::take(&mut self.touched), Vec::new());
        let (added, deleted) = (
            std::mem::take(&mut self.added),
            std::mem::take(&mut self.deleted),
        );
        if added > 0 {
            let Roster { shared, tenant, .. } = &**self.roster;
            let gained = added.saturating_sub(deleted);
            self.require_room(gained).await?;
            TenantRow::make_room(shared, &mut self.transaction, tenant, gained).await?;
        }
        // An account's row is written whenever a server comes or goes, so that two such changes at
        // the same moment cannot each overlook the other.
        for (id, leaving) in left.iter().filter(|(id, _)| !joined.contains_key(*id)) {
            removed.extend(self.release(id, leaving).await?);
        }
        for (id, joined) in joined {
            let key = AccountRow::key(&self.roster.tenant, &id);
            let stored = self.transaction.read(&key).await?;
            let is_new = stored.is_none();
            let mut row = AccountRow::or_anew(stored);
            if is_new {
                // A process that died may have left a grant of a removed account of this name.
                row.generation = self.roster.shared.jitter() >> 32;
            }
            // The thirty days count even if no process was running when they ended.
            if row
                .kept_until
                .is_some_and(|until| until <= self.roster.shared.now())
            {
                row.remove(self.roster.shared.now());
                row.ended = None;
            }
            self.transaction.put(
                &key,
                &AccountRow {
                    server: joined.server,
                    label: joined.label,
                    managed: Some(joined.managed),
                    removed: false,
                    kept_until: None,
                    ..row
                },
            )?;
        }
        if !self.transaction.commit().await? {
            return Ok(None);
        }
        for name in touched {
            self.roster.follow(&name, None).await?;
        }
        Ok(Some(removed))
    }

    /// Nothing is locked for this, so additions at the same moment can pass the limit together.
    async fn require_room(&self, gained: usize) -> Result<()> {
        if gained == 0 {
            return Ok(());
        }
        let roster = self.roster;
        let servers = Scan::kind(ServerRow::KIND).tenant(&roster.tenant);
        let servers = servers.agent(&roster.agent).limit(MAX_SERVERS);
        if roster.shared.records.store.scan(&servers).await?.len() + gained <= MAX_SERVERS {
            return Ok(());
        }
        let message = format!("an agent may have at most {MAX_SERVERS} servers");
        Err(Error::new(Code::LimitReached, message)
            .with_hint("remove a server, or spread them over several agents"))
    }

    async fn release(&mut self, id: &str, leaving: &BTreeSet<Key>) -> Result<Option<Key>> {
        let (shared, key) = (
            &self.roster.shared,
            AccountRow::key(&self.roster.tenant, id),
        );
        let mut row = AccountRow::or_anew(self.transaction.read(&key).await?);
        // Once its servers are gone, nothing else says whose it was.
        row.managed = sharing::is_managed(&shared.records, &key, &row).await?;
        let users = sharing::users_of(&key).limit(leaving.len() + 1);
        let is_unused = shared
            .records
            .store
            .scan(&users)
            .await?
            .iter()
            .all(|user| leaving.contains(&user.key));
        if is_unused && row.signed_in && self.unused_grant == UnusedGrant::Keep {
            row.kept_until = Some(after(shared.now(), GRANT_KEPT_FOR));
            row.sign_ins.clear();
        } else if is_unused {
            row.remove(shared.now());
        }
        self.transaction.put(&key, &row)?;
        Ok(row.removed.then_some(key))
    }
}
