//! The broker's children. There is one for each way to start the server, and each set of roots.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mcpkeep_core::{Code, Error, OsRandom, Result, SystemClock};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::{Hello, Report};
use crate::http::{HttpClient, HttpOptions, Proxy};
use crate::session::LIST_ROOTS;
use crate::{
    Connection, Event, Json, Options, ServerRequest, SystemNetwork, SystemSpawner, Target, Wire,
};

/// How long a child outlives its last user, so that a host that restarts finds it running.
const LINGER: Duration = Duration::from_secs(8);

/// A client's answer to `roots/list`, or `None` if it has no roots.
pub(super) type ClientRoots = Option<Json>;

#[derive(Default)]
pub(super) struct Children(tokio::sync::Mutex<Vec<(Arc<Child>, Connection)>>);

pub(super) struct Child {
    hello: Arc<Hello>,
    declares_roots: bool,
    /// Set by its first client whose roots are known.
    roots: OnceLock<ClientRoots>,
    users: Mutex<(Vec<Arc<Client>>, Instant)>,
    ended: CancellationToken,
}

/// Keeps a child running for one client.
pub(super) struct Use {
    pub child: Arc<Child>,
    pub connection: Connection,
    _user: User,
}

impl Use {
    fn new(user: User, connection: Connection) -> Self {
        Self {
            child: user.0.clone(),
            connection,
            _user: user,
        }
    }
}

struct User(Arc<Child>, Arc<Client>);

impl Children {
    /// A child for this client, which is started if need be. Until its `roots` are known, a client
    /// only lists, and any child with its launch will do.
    pub async fn join(&self, client: &Arc<Client>, roots: Option<&ClientRoots>) -> Result<Use> {
        let mut children = self.0.lock().await;
        let has_roots = |(child, _): &&(Arc<Child>, _)| child.suits(client, roots);
        let found = children
            .iter()
            .filter(|(child, _)| child.roots.get() == roots)
            .find(has_roots);
        if let Some((child, connection)) = found.or_else(|| children.iter().find(has_roots)) {
            return Ok(Use::new(User::new(child, client), connection.clone()));
        }
        // A child that is no longer wanted may hold a port or a lock that the new one needs.
        let is_replaced = |old: &Hello| {
            old.generation != client.hello.generation && old.as_of < client.hello.as_of
        };
        close_where(&mut children, |child| {
            child.unused_for().is_some() || is_replaced(&child.hello)
        })
        .await;
        let child = Arc::new(Child {
            hello: client.hello.clone(),
            declares_roots: client.capabilities().has_roots(),
            roots: roots.cloned().map(OnceLock::from).unwrap_or_default(),
            users: Mutex::new((Vec::new(), Instant::now())),
            ended: CancellationToken::new(),
        });
        let user = User::new(&child, client);
        let connection = child.start(client).await?;
        children.push((child, connection.clone()));
        Ok(Use::new(user, connection))
    }

    /// Closes the children that nobody uses any more, and says whether none is left.
    pub async fn sweep(&self) -> bool {
        let Ok(mut children) = self.0.try_lock() else {
            return false;
        };
        close_where(&mut children, |child| child.unused_for() >= Some(LINGER)).await;
        children.is_empty()
    }
}

async fn close_where(
    children: &mut Vec<(Arc<Child>, Connection)>,
    is_over: impl Fn(&Child) -> bool,
) {
    let over = children.extract_if(.., |(child, _)| {
        child.ended.is_cancelled() || is_over(child)
    });
    for (child, connection) in Vec::from_iter(over) {
        child.end(Error::new(
            Code::ConnectionLost,
            "the shared server is being replaced",
        ));
        connection.close().await;
    }
}

impl Child {
    /// Whether the client may use it. A child that has no roots yet takes these.
    pub fn suits(&self, client: &Client, roots: Option<&ClientRoots>) -> bool {
        let takes = |roots: &ClientRoots| {
            (roots.is_none() || self.declares_roots)
                && self.roots.get_or_init(|| roots.clone()) == roots
        };
        !self.ended.is_cancelled() && self.hello.is_like(&client.hello) && roots.is_none_or(takes)
    }

    fn unused_for(&self) -> Option<Duration> {
        let (users, last_left) = &*self.users.lock();
        users.is_empty().then(|| last_left.elapsed())
    }

    async fn start(self: &Arc<Self>, client: &Client) -> Result<Connection> {
        let http = HttpOptions {
            proxy: Proxy::None,
            ..HttpOptions::default()
        };
        let wire = Wire {
            http: HttpClient::new(Arc::new(SystemNetwork), http)?,
            spawner: Arc::new(SystemSpawner),
            clock: Arc::new(SystemClock),
            random: Arc::new(OsRandom),
            client_name: self.hello.client_name.as_str().into(),
            max_message_bytes: self.hello.max_message_bytes,
            budget: Default::default(),
            pacer: None,
            closing: CancellationToken::new(),
        };
        let child = self.clone();
        let options = Options {
            remembered: None,
            // The broker is a handshake-era server to its clients, so it runs an extension's tasks.
            capabilities: client
                .capabilities()
                .with_forms_and_sampling()
                .with_tasks(false)
                .of_handshake_client(),
            startup_deadline: self.hello.startup_deadline,
            on_event: Arc::new(move |event| child.on_event(event)),
        };
        Ok(Connection::open(&wire, Target::Command(self.hello.launch.clone()), options).await?)
    }

    fn on_event(&self, event: Event) {
        let users = self.users.lock().0.clone();
        match event {
            Event::ListChanged(kind) | Event::ListStale(kind) => {
                users.iter().for_each(|user| user.announce_change(kind))
            }
            Event::Notification(notification) => {
                users.iter().for_each(|user| user.notify(&notification))
            }
            Event::Log("stderr", text) => users
                .iter()
                .for_each(|user| user.report(&Report::Stderr(text.clone()))),
            Event::Log("stdout", text) => users
                .iter()
                .for_each(|user| user.report(&Report::Stdout(text.clone()))),
            // With several users, there is no telling whom it is meant for.
            Event::Request(request) => {
                self.route(request, users.first().filter(|_| users.len() == 1))
            }
            Event::Lost(failure) => self.end(failure.error),
            Event::Log(..) | Event::Output(_) | Event::StreamFailed => {}
        }
    }

    /// Answers the child's request, or passes it to a client. Otherwise it is refused.
    pub fn route(&self, request: ServerRequest, client: Option<&Arc<Client>>) {
        match (request.method == LIST_ROOTS, self.roots.get(), client) {
            (true, Some(Some(roots)), _) => request.answer(Ok(roots.clone())),
            (false, _, Some(client)) => client.ask(request),
            _ => {}
        }
    }

    fn end(&self, cause: Error) {
        self.ended.cancel();
        for user in self.users.lock().0.clone() {
            user.fail(cause.clone());
        }
    }
}

impl User {
    fn new(child: &Arc<Child>, client: &Arc<Client>) -> Self {
        child.users.lock().0.push(client.clone());
        Self(child.clone(), client.clone())
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let (users, last_left) = &mut *self.0.users.lock();
        if let Some(index) = users.iter().position(|user| Arc::ptr_eq(user, &self.1)) {
            users.remove(index);
        }
        *last_left = Instant::now();
    }
}
