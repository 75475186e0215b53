//! Storing a server without connecting it.

use mcpkeep_core::{Code, Error, Result, ServerName, ServerSpec, Source, Status};

use super::Agent;
use crate::roster_edit::{RosterEdit, UnusedGrant};

impl Agent {
    /// Stores a server under a name that is free, and connects nothing: it is idle until first used.
    ///
    /// Unlike [`Agent::add`], it takes a command that is not installed yet.
    pub async fn register(&self, name: &str, mut spec: ServerSpec) -> Result<Status> {
        let name = ServerName::new(name)?;
        self.admit(&mut spec)?;
        let mut row = self.new_row(Source::Manual);
        row.found_at = self.locate(&spec).ok().flatten();
        row.set_spec(&name, spec);
        let mut edit = RosterEdit::new(&self.roster, UnusedGrant::Keep);
        edit.is_by_admin = self.may_manage();
        loop {
            if edit.read(&name).await?.is_some() {
                return Err(Error::new(Code::ServerExists, format!("{name} exists"))
                    .with_hint("choose another name"));
            }
            edit.put(&name, None, &row)?;
            if edit.commit().await?.is_some() {
                return Ok(self.roster.get_fresh(name.as_str()).await?.status());
            }
        }
    }
}
