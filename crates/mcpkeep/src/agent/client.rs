//! An OAuth client that a person registered, where the provider registers none.

use mcpkeep_core::{Code, Error, Result, Secret, Status};

use super::Agent;
use crate::advice;
use crate::records::GivenClient;
use crate::roster_edit::{RosterEdit, UnusedGrant};

impl Agent {
    /// Signs in with this client from now on, in place of any in the spec, and asks again.
    ///
    /// It is stored beside the spec, so it survives a reconcile. [`Agent::replace`] drops it, as
    /// does a change of the URL or the OAuth settings. Another client's grant is revoked.
    pub async fn set_client(&self, name: &str, id: &str, secret: Option<Secret>) -> Result<Status> {
        let supervisor = self.roster.get_fresh(name).await?;
        let name = &supervisor.name;
        let client = GivenClient {
            id: id.to_owned(),
            secret,
        };
        let mut edit = RosterEdit::new(&self.roster, UnusedGrant::Revoke);
        edit.is_by_admin = self.may_manage();
        let mut released = loop {
            let stored = edit.read(name).await?;
            let stored = stored.ok_or_else(|| self.roster.unknown(name.as_str()))?;
            let row = stored.row.clone();
            let mut row = row.map_err(|error| advice::damaged_server(error, &stored.key))?;
            self.refuse_if_managed(name, &row)?;
            if row.account.is_none() {
                let message = format!("{name} does not use OAuth");
                return Err(Error::new(Code::SignInUnsupported, message)
                    .with_hint("replace its whole spec instead"));
            }
            self.refuse_if_disabled(name, &row)?;
            row.client = Some(client.clone());
            row.spec_in_force().validate()?;
            // Another client means another account.
            row.set_spec(name, row.spec());
            row.ask_again();
            edit.put(name, Some(&stored), &row)?;
            if let Some(released) = edit.commit().await? {
                break released;
            }
        };
        supervisor.unless_retired(tokio::join!(supervisor.ask(), self.clean_up(released.pop())).0)
    }
}
