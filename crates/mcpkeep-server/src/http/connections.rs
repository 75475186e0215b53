//! Accepting connections, and letting them finish.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::router::Routes;
use super::stall::Impatient;
use super::waking::Gate;

const MAX_CONNECTIONS: usize = 32_768;
/// Also how long a connection may be idle, so it outlasts the idle time of common load balancers.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a caller may read nothing while we have something for it.
const READER_TIMEOUT: Duration = Duration::from_secs(120);
/// Out of file descriptors, accepting fails at once and would spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Connections {
    tasks: TaskTracker,
    draining: CancellationToken,
}

impl Connections {
    /// Not generic, so that the relay is compiled once, and in this crate.
    #[inline(never)]
    fn serve(&self, socket: TcpStream, routes: Arc<Routes>, place: OwnedSemaphorePermit) {
        let draining = self.draining.child_token();
        self.tasks.spawn(serve(socket, routes, draining, place));
    }

    /// Closes idle connections now, and the others after their replies.
    pub async fn drain(self) {
        self.draining.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Accepts until `stop`, and returns the connections that are still open.
pub(super) async fn accept(
    listener: TcpListener,
    routes: Arc<Routes>,
    stop: impl Future<Output = ()>,
) -> Connections {
    let open = Connections::default();
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accepting = async {
        while let Ok(place) = room.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((socket, _)) => open.serve(socket, routes.clone(), place),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    };
    tokio::select! {
        () = accepting => {}
        () = stop => {}
    }
    open
}

async fn serve(
    socket: TcpStream,
    routes: Arc<Routes>,
    draining: CancellationToken,
    _place: OwnedSemaphorePermit,
) {
    let _ = socket.set_nodelay(true);
    let socket = TokioIo::new(Impatient::new(socket, READER_TIMEOUT));
    let gate = Gate::new();
    let service = service_fn(|request| routes.answer(request, &gate));
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .serve_connection(socket, service)
    );
    if draining
        .run_until_cancelled(&mut connection)
        .await
        .is_none()
    {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
