//! The broker's process: accepting clients, and ending when nothing is left to serve.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use interprocess::local_socket::ListenerOptions;
use interprocess::local_socket::tokio::prelude::*;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at};

use super::children::Children;
use super::client;
use super::folder::{self, LockFile};

const MAX_CLIENTS: usize = 256;
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

/// Runs the broker of this name until it has no client and no child. It returns at once if another
/// process is that broker.
pub async fn serve(name: &str) -> io::Result<()> {
    let name = folder::name(name);
    let lock = LockFile::open(&name, "lock")?;
    if lock.file.try_lock().is_err() {
        return Ok(());
    }
    let options = ListenerOptions::new().name(folder::socket(&name)?);
    // With the lock held, a socket that is there was left by a broker that died.
    let listener = options.try_overwrite(true).create_tokio()?;
    let _claim = folder::claim(&name);
    let (children, mut clients) = (Arc::new(Children::default()), JoinSet::new());
    let mut sweeps = interval_at(Instant::now() + SWEEP_INTERVAL, SWEEP_INTERVAL);
    for id in 1.. {
        tokio::select! {
            accepted = listener.accept(), if clients.len() < MAX_CLIENTS => match accepted {
                Ok(stream) => drop(clients.spawn(client::serve(children.clone(), id, stream))),
                Err(_) => drop(sweeps.tick().await),
            },
            Some(_) = clients.join_next() => {}
            _ = sweeps.tick() => {
                if children.sweep().await && clients.is_empty() {
                    break;
                }
            }
        }
    }
    Ok(())
}
