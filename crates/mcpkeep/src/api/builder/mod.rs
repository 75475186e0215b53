//! A manager's options.

mod open;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Clock, OsRandom, Random, SystemClock, Variables};
use mcpkeep_store::Store;
use mcpkeep_wire::http::{AddressPolicy, HttpOptions, IpNet, Proxy};
use mcpkeep_wire::{InProcessServer, Network, Spawner, SystemNetwork, SystemSpawner};

use crate::auth::{AuthFactory, AuthSettings, OperatorClient, OperatorClients};
use crate::background::IdleSettings;
use crate::db::{KeyPlace, Location};
use crate::events::calls::{CallDetail, CallLogSettings};
use crate::events::{Actor, ApprovalHandler, Observer};
use crate::supervisor::ServerSettings;
use crate::supervisor::elicitation::ElicitationHandler;

/// Configures a [`Manager`](crate::Manager). With nothing set, it opens the same store as the
/// command line.
///
/// ```no_run
/// # async fn run() -> mcpkeep::Result<()> {
/// let manager = mcpkeep::Manager::builder()
///     .database_url("postgres://mcpkeep@db.example.com/mcpkeep")
///     .redirect_uri("https://app.example.com/oauth/callback")
///     .build()
///     .await?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct ManagerBuilder {
    location: Location,
    store: Option<Arc<dyn Store>>,
    auth: AuthSettings,
    servers: ServerSettings,
    idle: IdleSettings,
    calls: CallLogSettings,
    operator_clients: Vec<OperatorClient>,
    private_ranges: Vec<IpNet>,
    http: HttpOptions,
    client_name: String,
    max_message_bytes: usize,
    max_buffered_bytes: Option<usize>,
    max_open_files: Option<usize>,
    registers_in_background: bool,
    network: Arc<dyn Network>,
    spawner: Arc<dyn Spawner>,
    clock: Arc<dyn Clock>,
    random: Arc<dyn Random>,
}

impl Default for ManagerBuilder {
    fn default() -> Self {
        Self {
            location: Location::default(),
            store: None,
            auth: AuthSettings {
                redirect_uri: None,
                client_metadata_url: None,
                logo_url: None,
                connect_url: None,
                operator_clients: OperatorClients::default(),
                answer_callbacks: true,
                sign_in_ttl: Duration::from_secs(600),
                lease_ttl: Duration::from_secs(10),
                untrusted_addresses: AddressPolicy::public(),
                factory: None,
                observer: None,
            },
            servers: ServerSettings {
                max_name_chars: 48,
                max_tenant_servers: None,
                allow_commands: false,
                variables: Variables::from_environment(),
                pass_env: false,
                elicitation: None,
                approval: None,
                approval_ttl: Duration::from_secs(3600),
                actor: Arc::default(),
                in_process: HashMap::new(),
                broker_command: vec!["mcpkeep".into(), "broker".into()],
                marks_runs: true,
                defers_to_other_runs: false,
            },
            idle: IdleSettings::default(),
            calls: CallLogSettings::default(),
            operator_clients: Vec::new(),
            private_ranges: Vec::new(),
            http: HttpOptions::default(),
            client_name: "mcpkeep".to_owned(),
            max_message_bytes: 32 << 20,
            max_buffered_bytes: None,
            max_open_files: None,
            registers_in_background: false,
            network: Arc::new(SystemNetwork),
            spawner: Arc::new(SystemSpawner),
            clock: Arc::new(SystemClock),
            random: Arc::new(OsRandom),
        }
    }
}

/// Where things are stored.
impl ManagerBuilder {
    /// The folder of the store and its key. Default: `MCPKEEP_HOME`, else the platform's data folder.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.location.home = Some(folder.into());
        self
    }

    /// A store elsewhere, as `sqlite:PATH` or `postgres://USER:PASSWORD@HOST/DATABASE`. A PostgreSQL
    /// store must be given its master key.
    pub fn database_url(mut self, url: impl Into<String>) -> Self {
        self.location.database_url = Some(url.into());
        self
    }

    /// A store of your own. It must be given its master key.
    pub fn store(mut self, store: Arc<dyn Store>) -> Self {
        self.store = Some(store);
        self
    }

    /// Where the master key is. Default: `MCPKEEP_MASTER_KEY`, else where this store's key was put,
    /// which for a new store is a file.
    pub fn master_key(mut self, place: KeyPlace) -> Self {
        self.location.key = Some(place);
        self
    }
}

/// Signing in.
impl ManagerBuilder {
    /// Your own callback route, which passes its URL to `complete_sign_in`. Without one, sign-ins
    /// return to a loopback port that the store remembers.
    pub fn redirect_uri(mut self, uri: impl Into<String>) -> Self {
        self.auth.redirect_uri = Some(uri.into());
        self
    }

    /// Whether to listen on that loopback port while a sign-in is pending. On by default; turn it
    /// off in a program that exits at once.
    pub fn answer_callbacks(mut self, answer: bool) -> Self {
        self.auth.answer_callbacks = answer;
        self
    }

    /// Your client ID metadata document, used instead of registering where a provider accepts one.
    pub fn client_metadata_url(mut self, url: impl Into<String>) -> Self {
        self.auth.client_metadata_url = Some(url.into());
        self
    }

    /// Makes every sign-in link `{url}/{id}`, a route of your own, in place of the provider's URL,
    /// which a tenant could send to a stranger. It needs a [`redirect_uri`](Self::redirect_uri).
    ///
    /// That route passes the id to [`Tenant::start_sign_in`](crate::Tenant::start_sign_in), and the
    /// callback route calls [`Manager::complete_sign_in_from`](crate::Manager::complete_sign_in_from).
    pub fn connect_url(mut self, url: impl Into<String>) -> Self {
        self.auth.connect_url = Some(url.into().trim_end_matches('/').to_owned());
        self
    }

    /// An OAuth client that all tenants use for the servers that it lists.
    pub fn operator_client(mut self, client: OperatorClient) -> Self {
        self.operator_clients.push(client);
        self
    }

    /// The name that servers and consent pages see. Default: `mcpkeep`.
    pub fn client_name(mut self, name: impl Into<String>) -> Self {
        self.client_name = name.into();
        self
    }

    /// A public picture that consent pages may show beside the [name](Self::client_name).
    pub fn logo_url(mut self, url: impl Into<String>) -> Self {
        self.auth.logo_url = Some(url.into());
        self
    }

    /// How long a sign-in link lives. Default: ten minutes.
    pub fn sign_in_ttl(mut self, ttl: Duration) -> Self {
        self.auth.sign_in_ttl = ttl;
        self
    }

    /// How long others wait for a process that died while refreshing. Default: ten seconds.
    pub fn lease_ttl(mut self, ttl: Duration) -> Self {
        self.auth.lease_ttl = ttl;
        self
    }

    /// Keeps grants in your own vault, or supplies tokens outright.
    pub fn auth_factory(mut self, factory: impl AuthFactory) -> Self {
        self.auth.factory = Some(Arc::new(factory));
        self
    }
}

/// Servers, and what they may do.
impl ManagerBuilder {
    /// Lets specs that are not trusted run commands on this machine.
    pub fn allow_commands(mut self, allow: bool) -> Self {
        self.servers.allow_commands = allow;
        self
    }

    /// Lets specs that are not trusted reach this private range.
    pub fn allow_private(mut self, range: IpNet) -> Self {
        self.private_ranges.push(range);
        self
    }

    /// Where a trusted spec's `${VAR}` gets its value. Default: the environment.
    pub fn variables(
        mut self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.servers.variables = Variables::new(lookup);
        self
    }

    /// Answers the questions that servers ask the person.
    pub fn elicitation_handler(mut self, handler: impl ElicitationHandler) -> Self {
        self.servers.elicitation = Some(Arc::new(handler));
        self
    }

    /// Is told of refreshes and sign-ins, for metrics.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.auth.observer = Some(Arc::new(observer));
        self
    }

    /// A server inside this program, which any spec can name with
    /// [`ServerSpec::in_process`](crate::ServerSpec::in_process).
    pub fn in_process_server(
        mut self,
        name: impl Into<String>,
        server: impl InProcessServer,
    ) -> Self {
        self.servers
            .in_process
            .insert(name.into(), Arc::new(server));
        self
    }

    /// What to run as the broker of a `shared` server: a program that passes its one further
    /// argument to [`run_broker`](crate::system::run_broker). Default: `mcpkeep broker`.
    pub fn broker_command(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.servers.broker_command = words.into_iter().map(Into::into).collect();
        self
    }

    /// For a program that was started with the environment that its server is meant to have. A
    /// trusted local server then gets this process's variables, and they win over its spec's `env`.
    /// Those of the small base environment, such as `PATH`, do not. Default: off.
    pub fn pass_env(mut self, pass: bool) -> Self {
        self.servers.pass_env = pass;
        self
    }

    /// For a program whose start someone waits for. [`build`](Self::build) then returns while the
    /// write that registers the process for rekeys is still on its way to the disk.
    #[doc(hidden)]
    pub fn register_in_background(mut self) -> Self {
        self.registers_in_background = true;
        self
    }

    /// For a program that only looks. A check then reports a local server as ready if another of
    /// this user's processes has it running, and starts no second copy.
    pub fn defer_to_running_servers(mut self, defer: bool) -> Self {
        self.servers.defers_to_other_runs = defer;
        self
    }

    /// The largest message that a server may send. Default: 32 MiB.
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.max_message_bytes = bytes;
        self
    }

    /// The longest exposed name, at least 43. Default: 48.
    pub fn max_name_chars(mut self, chars: usize) -> Self {
        self.servers.max_name_chars = chars;
        self
    }

    /// Trusts these PEM certificates as well as the platform's.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.http.extra_roots_pem.push(pem.into());
        self
    }

    /// Default: `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub fn proxy(mut self, proxy: Proxy) -> Self {
        self.http.proxy = proxy;
        self
    }
}

/// For a process that serves many tenants.
impl ManagerBuilder {
    /// Lets an agent's connections go idle once it has had no call, turn or listener for this long.
    /// It then leaves memory, unless a handle on it is held. Default: never.
    pub fn idle_after(mut self, time: Duration) -> Self {
        self.idle.idle_after = Some(time);
        self
    }

    /// Deletes each agent that no process on this store has used for this long. Its grants are kept
    /// for thirty days. Another process may take a minute to record a use, so give hours or days.
    pub fn delete_agents_after(mut self, unused_for: Duration) -> Self {
        self.idle.delete_after = Some(unused_for);
        self
    }

    /// Refuses to give a tenant more servers than this, over all its agents. Default: no limit.
    pub fn max_tenant_servers(mut self, servers: usize) -> Self {
        self.servers.max_tenant_servers = Some(servers);
        self
    }

    /// Bounds the messages and lists in memory, of all tenants together. One tenant gets up to half.
    /// A result counts until it is dropped, and a call waits for room. It must be at least twelve
    /// times the longest message. Default: no limit.
    pub fn max_buffered_bytes(mut self, bytes: usize) -> Self {
        self.max_buffered_bytes = Some(bytes);
        self
    }

    /// Bounds the open files that tenants' connections take, of all tenants together. One tenant
    /// gets up to half. Default: no limit.
    pub fn max_open_files(mut self, files: usize) -> Self {
        self.max_open_files = Some(files);
        self
    }
}

/// Approvals and the call log.
impl ManagerBuilder {
    /// Asks a person about each call that needs approval, unless its host can. Without one, such a
    /// call fails with `approval_needed`, and waits for [`Calls::decide`](crate::calls::Calls::decide).
    pub fn approval_handler(mut self, handler: impl ApprovalHandler) -> Self {
        self.servers.approval = Some(Arc::new(handler));
        self
    }

    /// How long a request for approval waits, and then how long its decision does. Default: an hour.
    pub fn approval_ttl(mut self, ttl: Duration) -> Self {
        self.servers.approval_ttl = ttl;
        self
    }

    /// Who this program is in the call log and in events.
    /// [`Manager::acting_as`](crate::Manager::acting_as) names another.
    pub fn acting_as(mut self, actor: Actor) -> Self {
        self.servers.actor = Arc::new(actor);
        self
    }

    /// How much of each call is logged. By default, arguments and results are kept only for the
    /// tenant `default` of a SQLite store.
    pub fn call_log(mut self, detail: CallDetail) -> Self {
        self.calls.detail = Some(detail);
        self
    }

    /// How long a call stays in the log. Default: seven days.
    pub fn call_log_age(mut self, age: Duration) -> Self {
        self.calls.max_age = age;
        self
    }

    /// About how large each tenant's log gets before its oldest calls go. Default: 64 MiB.
    pub fn call_log_bytes(mut self, bytes: usize) -> Self {
        self.calls.max_bytes = bytes;
        self
    }
}

/// The outside world, for tests and simulations.
impl ManagerBuilder {
    /// Resolves names and opens connections.
    pub fn network(mut self, network: Arc<dyn Network>) -> Self {
        self.network = network;
        self
    }

    /// Starts local servers.
    pub fn spawner(mut self, spawner: Arc<dyn Spawner>) -> Self {
        // Other processes of this machine cannot use what another spawner starts.
        (self.spawner, self.servers.marks_runs) = (spawner, false);
        self
    }

    /// Tells the time.
    pub fn clock(mut self, clock: Arc<dyn Clock>) -> Self {
        self.clock = clock;
        self
    }

    /// Makes keys, verifiers and jitter.
    pub fn random(mut self, random: Arc<dyn Random>) -> Self {
        self.random = random;
        self
    }
}

impl fmt::Debug for ManagerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManagerBuilder").finish_non_exhaustive()
    }
}
