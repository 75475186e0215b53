//! The manager, and a tenant of it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcpkeep_core::{Result, Timestamp, check_label};
use mcpkeep_store::Key;

use crate::auth::complete_sign_in;
use crate::shared::Shared;
use crate::{Agent, ManagerBuilder, SignedIn};

const PAGE_PATIENCE: Duration = Duration::from_secs(5);
/// Outlasts a token request, whose reply may be the only copy of a rotated grant.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(45);

/// Keeps the servers of one store connected in this process.
///
/// Any number of processes can each run one on the same store. Opening one connects nothing. Clones
/// share everything, and it stops when the last clone, tenant or agent is dropped; call
/// [`Manager::shutdown`] before the runtime ends, so that nothing is cut short.
#[derive(Clone)]
pub struct Manager(Arc<Owner>);

/// Background tasks hold [`Shared`] but not this, so dropping it is what stops them.
struct Owner(Arc<Shared>);

impl Manager {
    /// Starts with the defaults, which are those of the command line.
    pub fn builder() -> ManagerBuilder {
        ManagerBuilder::default()
    }

    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self(Arc::new(Owner(shared)))
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    /// One person who signs in. The name is any text of up to 200 bytes.
    pub fn tenant(&self, name: &str) -> Result<Tenant> {
        check_label("tenant", name)?;
        Ok(Tenant {
            manager: self.clone(),
            name: name.to_owned(),
        })
    }

    /// Finishes a sign-in for whichever tenant began it.
    ///
    /// Where tenants do not trust each other, use [`Tenant::complete_sign_in`]: otherwise one could
    /// send its link to another, and receive that person's tokens.
    pub async fn complete_sign_in(&self, callback_url: &str) -> Result<SignedIn> {
        complete_sign_in(self.shared(), None, callback_url).await
    }

    /// Encrypts a value that a client holds for us, such as a session id, into URL-safe text. Any
    /// process on this store can unseal it, for the same `purpose`.
    pub fn seal(&self, purpose: &str, plain: &[u8]) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.shared().records.cipher.seal(
            &sealed_key(),
            purpose,
            plain,
        ))
    }

    /// What [`Manager::seal`] was given, or `None` if the text is forged or for another purpose.
    pub fn unseal(&self, purpose: &str, sealed: &str) -> Option<Vec<u8>> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
        self.shared()
            .records
            .cipher
            .unseal(&sealed_key(), purpose, &sealed)
            .ok()
    }

    /// The time on its [`Clock`](crate::Clock).
    pub fn now(&self) -> Timestamp {
        self.shared().now()
    }

    /// 128 bits from its [`Random`](crate::Random), in hexadecimal.
    pub fn random_id(&self) -> String {
        self.shared().wire.random.id()
    }

    /// Closes all connections and stops all children, and lets a refresh under way be stored.
    /// Afterwards every call fails with [`Code::Closed`](crate::Code::Closed).
    pub async fn shutdown(&self) {
        let shared = self.shared();
        shared.finish_answering(PAGE_PATIENCE).await;
        self.0.stop();
        shared.tasks.close();
        if tokio::time::timeout(SHUTDOWN_PATIENCE, shared.tasks.wait())
            .await
            .is_err()
        {
            tracing::warn!("shutting down with work unfinished");
        }
        shared.close_store().await;
    }
}

/// No row has this key, so a sealed value can never pass for a stored one, or the reverse.
fn sealed_key() -> Key {
    Key::new("sealed", "", "", "")
}

impl Owner {
    fn stop(&self) {
        self.0.closing.cancel();
        let rosters = std::mem::take(&mut *self.0.rosters.lock());
        rosters.values().for_each(|roster| roster.retire_all());
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager")
            .field("store", &self.shared().records.store)
            .finish_non_exhaustive()
    }
}

/// One person who signs in. All their agents can use their grants, and nothing crosses tenants.
#[derive(Debug, Clone)]
pub struct Tenant {
    manager: Manager,
    name: String,
}

impl Tenant {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One of its sets of servers. The name is any text of up to 200 bytes.
    pub fn agent(&self, name: &str) -> Result<Agent> {
        check_label("agent", name)?;
        Ok(Agent::new(&self.manager, &self.name, name))
    }

    /// Finishes a sign-in of this tenant's from the URL that the browser was sent back to, in any
    /// process and also after a restart.
    ///
    /// A forged, replayed or late URL changes nothing. The code is stored before it is exchanged,
    /// so after an error of [`Class::Passing`](crate::Class::Passing) the sign-in finishes by itself.
    pub async fn complete_sign_in(&self, callback_url: &str) -> Result<SignedIn> {
        complete_sign_in(self.manager.shared(), Some(&self.name), callback_url).await
    }
}
