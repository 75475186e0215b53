//! One store, and any number of managers on it that stand for processes.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::hint::{Action, Reader, Subject, Worded};
use mcpkeep::store::{Batch, Commit, Expect, Record, Scan, SqliteStore};
use mcpkeep::system::SystemClock;
use mcpkeep::{
    Agent, Clock, DEFAULT_NAME, Error, KeyPlace, Manager, ManagerBuilder, MasterKey, OsRandom,
    Proxy, ServerSpec, Status, Store, Tenant,
};
use mcpkeep_server::ApiKeys;
use mcpkeep_store::{Cipher, KeySource};
use mcpkeep_testkit::{
    Browser, FaultyStore, IssuerBuilder, MemoryNetwork, MemorySpawner, MemoryStore, ServerBuilder,
    TestClock, TestIssuer, TestServer, eventually, root_certificate_pem,
};
use tempfile::TempDir;

/// Where sign-ins return to in memory. Nothing listens there.
pub const REDIRECT_URI: &str = "https://app.test/callback";
/// A wait that no working attempt outlasts.
pub const TIMEOUT: Duration = Duration::from_secs(90);

pub struct World {
    pub clock: Arc<TestClock>,
    /// The test's own way in, which no fault disturbs.
    pub store: Arc<dyn Store>,
    pub key: MasterKey,
    /// Used in memory only.
    pub network: Arc<MemoryNetwork>,
    /// Used in memory only.
    pub spawner: Arc<MemorySpawner>,
    folder: Option<TempDir>,
}

/// A manager. It dereferences to the default agent of the default tenant.
pub struct Process {
    pub manager: Manager,
    pub keys: ApiKeys,
    pub tenant: Tenant,
    pub agent: Agent,
    /// Spoils this process's store calls, and no other's.
    pub store: Arc<FaultyStore>,
}

impl World {
    /// No socket, file or child. Use it with `#[tokio::test(start_paused = true)]`.
    pub fn in_memory() -> Self {
        let clock = TestClock::new();
        Self::new(MemoryStore::new(clock.clone()), clock, None)
    }

    /// SQLite, loopback sockets, real children and the real callback port, in real time.
    pub async fn on_disk() -> Self {
        let folder = TempDir::new().unwrap();
        let clock = Arc::new(TestClock::starting_at(SystemClock.now()));
        let store = sqlite(folder.path(), &clock).await;
        Self::new(store, clock, Some(folder))
    }

    fn new(store: Arc<dyn Store>, clock: Arc<TestClock>, folder: Option<TempDir>) -> Self {
        Self {
            clock,
            store,
            key: MasterKey::generate(&OsRandom),
            network: MemoryNetwork::new(),
            spawner: MemorySpawner::new(),
            folder,
        }
    }

    /// Where `mcpkeep.db` is. Panics in memory.
    pub fn folder(&self) -> &Path {
        self.folder.as_ref().expect("a world on disk").path()
    }

    pub async fn open(&self) -> Process {
        self.open_with(|builder| builder).await
    }

    pub async fn open_with(
        &self,
        adjust: impl FnOnce(ManagerBuilder) -> ManagerBuilder,
    ) -> Process {
        let builder = Manager::builder()
            .master_key(KeyPlace::Given(self.key.clone()))
            .clock(self.clock.clone())
            .proxy(Proxy::None)
            .root_certificates(root_certificate_pem());
        let (builder, store) = match &self.folder {
            Some(folder) => (builder, sqlite(folder.path(), &self.clock).await),
            None => {
                let builder = builder
                    .network(self.network.clone())
                    .spawner(self.spawner.clone())
                    .redirect_uri(REDIRECT_URI)
                    .answer_callbacks(false);
                (builder, self.store.clone())
            }
        };
        let store = FaultyStore::new(store);
        let manager = adjust(builder.store(store.clone())).build().await.unwrap();
        let tenant = manager.tenant(DEFAULT_NAME).unwrap();
        Process {
            agent: tenant.agent(DEFAULT_NAME).unwrap(),
            keys: ApiKeys::new(&manager),
            manager,
            tenant,
            store,
        }
    }

    /// A running server: at `https://{name}.test` in memory, else on loopback.
    pub async fn server(&self, name: &str, builder: ServerBuilder) -> TestServer {
        if self.folder.is_some() {
            return builder.start().await;
        }
        let server = builder.in_memory(&format!("https://{name}.test"));
        self.network.mount(&server);
        server
    }

    /// As [`World::server`], for an issuer on this world's clock.
    pub async fn issuer(&self, name: &str, builder: IssuerBuilder) -> TestIssuer {
        let builder = builder.clock(self.clock.clone());
        if self.folder.is_some() {
            return builder.start().await;
        }
        let issuer = builder.in_memory(&format!("https://{name}.test"));
        self.network.mount(&issuer);
        issuer
    }

    pub fn browser(&self) -> Browser {
        match self.folder {
            Some(_) => Browser::default(),
            None => Browser::on(&self.network),
        }
    }

    pub async fn rows(&self, kind: &str) -> Vec<Record> {
        self.store.scan(&Scan::kind(kind)).await.unwrap()
    }

    /// The decrypted text of every server, account and grant row.
    pub async fn unsealed(&self) -> String {
        let key = KeySource::Given(self.key.clone());
        let cipher = Cipher::open(&*self.store, &key, Arc::new(OsRandom)).await;
        let (cipher, mut text) = (cipher.unwrap(), Vec::new());
        for kind in ["server", "account", "grant"] {
            for Record { key, value, .. } in self.rows(kind).await {
                let plain = cipher.unseal(&key, &value.body, &value.secret.unwrap());
                text.extend(plain.unwrap());
            }
        }
        String::from_utf8(text).unwrap()
    }

    /// Edits the JSON of every row of a kind, as when another version wrote it.
    pub async fn rewrite(&self, kind: &str, edit: impl Fn(&mut serde_json::Value)) {
        let key = KeySource::Given(self.key.clone());
        let cipher = Cipher::open(&*self.store, &key, Arc::new(OsRandom)).await;
        let (cipher, mut batch) = (cipher.unwrap(), Batch::new());
        for Record { key, mut value, .. } in self.rows(kind).await {
            let plain = cipher.unseal(&key, &value.body, &value.secret.unwrap());
            let mut row = serde_json::from_slice(&plain.unwrap()).unwrap();
            edit(&mut row);
            value.secret = Some(cipher.seal(&key, &value.body, row.to_string().as_bytes()));
            batch.put(key, Expect::Any, value);
        }
        let commit = self.store.commit(batch).await.unwrap();
        assert!(matches!(commit, Commit::Applied(_)));
    }

    /// Cuts a row's sealed part in half.
    pub async fn damage(&self, Record { key, mut value, .. }: Record) {
        let sealed = value.secret.as_mut().unwrap();
        sealed.truncate(sealed.len() / 2);
        let mut batch = Batch::new();
        batch.put(key, Expect::Any, value);
        let commit = self.store.commit(batch).await.unwrap();
        assert!(matches!(commit, Commit::Applied(_)));
    }
}

async fn sqlite(folder: &Path, clock: &Arc<TestClock>) -> Arc<dyn Store> {
    let file = folder.join("mcpkeep.db");
    Arc::new(SqliteStore::open(&file, clock.clone()).await.unwrap())
}

/// A trusted spec, which may reach loopback.
pub fn spec(server: &TestServer) -> ServerSpec {
    ServerSpec::remote(server.url()).trusted()
}

/// Words a hint's data as tags, such as `<SignIn docs>` and `<oauth.issuer>`.
struct Tags;

impl Reader for Tags {
    fn action(&self, action: Action, subject: &Subject) -> Option<String> {
        Some(format!("<{action:?} {}>", subject.server))
    }

    fn field(&self, name: &str) -> Option<String> {
        Some(format!("<{name}>"))
    }

    fn setting(&self, name: &str) -> Option<String> {
        self.field(name)
    }
}

/// Fails unless the words are in the error's message, or in its hint as [`Tags`] words it.
#[track_caller]
pub fn assert_says(error: &Error, words: &str) {
    let error = error.clone().worded(&Tags);
    let all = format!("{error} {}", error.hint().unwrap_or_default());
    assert!(all.contains(words), "{words:?} is not in {all:?}");
}

impl Process {
    /// As `kill -9`: it never touches the store again, so its leases are left to expire.
    pub fn kill(self) {
        self.store.intercept(|_| true).hold();
    }

    /// Waits until the status satisfies `holds`, and connects nothing.
    pub async fn wait_for(&self, name: &str, holds: impl Fn(&Status) -> bool) -> Status {
        eventually(&format!("the wanted status of {name}"), || async {
            self.status(name).await.ok().filter(&holds)
        })
        .await
    }

    /// Waits for a state by its name in JSON.
    pub async fn wait_for_state(&self, name: &str, state: &str) -> Status {
        self.wait_for(name, |status| status.state.as_str() == state)
            .await
    }
}

impl Deref for Process {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.agent
    }
}
