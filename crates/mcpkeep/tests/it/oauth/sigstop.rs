//! A real process, stopped by the kernel between its last look at the lease and its request.

use std::net::{IpAddr, SocketAddr};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use mcpkeep::system::{Network, SystemNetwork};
use mcpkeep::{ByteStream, DEFAULT_NAME, Manager, Proxy, async_trait};
use mcpkeep_testkit::{Request, wait_until};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::scene::*;

const TEST: &str = "oauth::sigstop::one_refresh_when_a_real_holder_is_stopped_past_its_lease";
/// The issuer's address. It is set only for the copy of this binary that plays the holder.
const STOP_AT: &str = "HOLDER_STOPS_AT";
const STOPPING: &str = "the holder is stopping";

fn signal(name: &str, pid: u32) {
    let command = format!("kill -{name} {pid}");
    assert!(
        Command::new("sh")
            .args(["-c", &command])
            .status()
            .unwrap()
            .success()
    );
}

/// Stops its own process on connecting to one address.
#[derive(Debug)]
struct StopAt(SocketAddr);

#[async_trait]
impl Network for StopAt {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        SystemNetwork.resolve(host).await
    }

    async fn dial(&self, address: SocketAddr) -> io::Result<Box<dyn ByteStream>> {
        let stream = SystemNetwork.dial(address).await;
        if address == self.0 {
            println!("{STOPPING}");
            signal("STOP", std::process::id());
            // The signal may go to another thread, and this one would run on until that is scheduled.
            io::stdin().read_line(&mut String::new())?;
        }
        stream
    }
}

async fn play_the_holder(issuer: SocketAddr) {
    let builder = Manager::builder()
        .proxy(Proxy::None)
        .network(Arc::new(StopAt(issuer)));
    let manager = builder
        .lease_ttl(Duration::from_secs(4))
        .build()
        .await
        .unwrap();
    let agent = manager.tenant(DEFAULT_NAME).unwrap().agent(DEFAULT_NAME);
    echo(&agent.unwrap()).await.unwrap();
    manager.shutdown().await;
}

#[tokio::test]
async fn one_refresh_when_a_real_holder_is_stopped_past_its_lease() {
    if let Ok(issuer) = env::var(STOP_AT) {
        return play_the_holder(issuer.parse().unwrap()).await;
    }
    let scene = Scene::on_disk().await;
    let other = scene.signed_in().await;
    scene.issuer.expire_access_tokens();
    let mut holder = tokio::process::Command::new(env::current_exe().unwrap())
        .args(["--exact", TEST, "--nocapture"])
        .env(STOP_AT, scene.issuer.address().to_string())
        .env("MCPKEEP_HOME", scene.world.folder())
        .env("MCPKEEP_MASTER_KEY", scene.world.key.to_secret().expose())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(holder.stdout.take().unwrap()).lines();
    while !lines
        .next_line()
        .await
        .unwrap()
        .expect("a holder that dials")
        .contains(STOPPING)
    {}

    echo(&other).await.unwrap();
    drop(holder.stdin.take());
    let pid = holder.id().unwrap();
    // Repeated, since on a busy machine the holder may not have stopped yet.
    wait_until("the holder to finish", || {
        signal("CONT", pid);
        holder.try_wait().unwrap().is_some()
    })
    .await;

    assert!(holder.wait().await.unwrap().success());
    assert_eq!(scene.issuer.requests_where(Request::is_refresh).len(), 1);
    scene.issuer.expire_access_tokens();
    echo(&other).await.unwrap();
    assert_eq!(scene.issuer.counters().reuses, 0);
}
