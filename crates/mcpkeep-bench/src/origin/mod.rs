//! An origin that a measure can disturb: the [`upstream`]'s servers, and their OAuth provider.

mod provider;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::provider::Provider;
use crate::http::{Message, Socket};
use crate::payload::Era;
use crate::process::eventually;
use crate::upstream::{self, Answer, Kind};

/// Servers whose name begins with this need a sign-in.
const PROTECTED: &str = "oauth";
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const CHANGE_INTERVAL: Duration = Duration::from_millis(50);

pub struct Origin {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    running: JoinSet<()>,
}

#[derive(Default)]
pub struct State {
    pub provider: Provider,
    /// How long each answer takes.
    pub delay: Duration,
    /// Requests for this path are carried out, but get no answer while it is set.
    pub held_path: Option<&'static str>,
    /// Its servers announce a change twenty times a second, and never list the same tools again.
    pub keeps_changing: bool,
    pub listings: usize,
    pub unanswered: usize,
    pub most_unanswered: usize,
    pub open_streams: usize,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Origin {
    pub fn start() -> Result<Self> {
        let mut origin = Self {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            state: Arc::default(),
            running: JoinSet::new(),
        };
        origin.listen()?;
        Ok(origin)
    }

    /// Ends every connection, and refuses new ones for a time.
    pub async fn restart(&mut self, down_for: Duration) -> Result<()> {
        self.running.shutdown().await;
        sleep(down_for).await;
        *self.state() = State::default();
        self.listen()
    }

    fn listen(&mut self) -> Result<()> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(self.address)?;
        let (listener, state) = (socket.listen(4096)?, self.state.clone());
        self.address = listener.local_addr()?;
        let url = format!("http://{}", self.address);
        self.running.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (state, url) = (state.clone(), url.clone());
                connections.spawn(async move { serve(Socket::new(stream)?, &state, &url).await });
            }
        });
        Ok(())
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&State) -> bool) -> Result<()> {
        eventually(what, async || Ok(holds(&self.state()))).await
    }

    /// The spec of a server that holds a notification stream open.
    pub fn streaming(&self, server: &str) -> Value {
        let mut kind = Kind::of(Era::Stateless);
        kind.streams = true;
        json!({"url": format!("http://{}{}", self.address, kind.path(server))})
    }

    /// The spec of a server that needs a sign-in.
    pub fn protected(&self, number: usize) -> Value {
        let path = Kind::of(Era::Stateless).path(&format!("{PROTECTED}{number}"));
        json!({"url": format!("http://{}{path}", self.address)})
    }
}

async fn serve(mut socket: Socket, state: &Mutex<State>, url: &str) -> Result<()> {
    loop {
        let request = socket.read().await?;
        let path = request.first_words().1.to_owned();
        let (answer, delay) = {
            let mut state = lock(state);
            state.unanswered += 1;
            state.most_unanswered = state.most_unanswered.max(state.unanswered);
            (answer(&mut state, &request, url)?, state.delay)
        };
        if !delay.is_zero() {
            sleep(delay).await;
        }
        while lock(state).held_path == Some(&path) {
            sleep(POLL_INTERVAL).await;
        }
        lock(state).unanswered -= 1;
        match answer {
            Answer::Whole(response) => socket.write(response.as_bytes()).await?,
            Answer::Stream(event) => return stream(socket, state, &event).await,
        }
    }
}

async fn stream(mut socket: Socket, state: &Mutex<State>, first: &str) -> Result<()> {
    socket
        .write(upstream::stream_start(first).as_bytes())
        .await?;
    lock(state).open_streams += 1;
    // The announcement has the subscription's id, as its acknowledgement does.
    let change = first.replace("subscriptions/acknowledged", "tools/list_changed");
    while lock(state).keeps_changing {
        socket.write(upstream::chunk(&change).as_bytes()).await?;
        sleep(CHANGE_INTERVAL).await;
    }
    socket.read().await.map(drop)
}

fn answer(state: &mut State, request: &Message<'_>, url: &str) -> Result<Answer> {
    if let Some(answer) = state.provider.answer(request, url)? {
        return Ok(answer);
    }
    let path = request.first_words().1;
    let is_protected = Kind::read(path).is_some_and(|(_, name)| name.starts_with(PROTECTED));
    if is_protected && !state.provider.accepts(request) {
        let challenge = "www-authenticate: Bearer\r\n";
        return Ok(upstream::whole("401 Unauthorized", challenge, &[]));
    }
    Ok(match upstream::answer(request)? {
        Answer::Whole(list) if list.contains("newest first") => {
            state.listings += 1;
            let serial = if state.keeps_changing {
                state.listings
            } else {
                0
            };
            // As long as the words that it replaces, so that the length in the head stays true.
            Answer::Whole(list.replace("newest first", &format!("{serial:012}")))
        }
        answer => answer,
    })
}
