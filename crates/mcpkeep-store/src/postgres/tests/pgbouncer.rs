//! A real PgBouncer in front of one database, for as long as a test runs.

use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use url::Url;

use super::database::{Database, LONG};

pub struct PgBouncer {
    pub url: Url,
    _process: Child,
    _folder: TempDir,
}

impl PgBouncer {
    /// All but its address, its users and the lines in `settings` are PgBouncer's defaults.
    pub async fn to(database: &Database, settings: &str) -> Self {
        // Another test may take a port between our finding it free and PgBouncer's start.
        for _ in 0..10 {
            let started = timeout(LONG, Self::start(&database.url, settings)).await;
            if let Some(started) = started.unwrap() {
                return started;
            }
        }
        panic!("PgBouncer did not start");
    }

    async fn start(server: &Url, settings: &str) -> Option<Self> {
        let program = std::env::var("PGBOUNCER_BIN");
        let program = program.expect("PGBOUNCER_BIN is unset: run `scripts/test postgres`");
        let free = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr();
        let (port, folder) = (free.unwrap().port(), TempDir::new().unwrap());
        let (host, server_port) = (server.host_str().unwrap(), server.port().unwrap());
        let config = format!(
            "[databases]\n* = host={host} port={server_port}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_file = users\n{settings}\n"
        );
        let users = format!("{:?} {:?}\n", server.username(), server.password().unwrap());
        std::fs::write(folder.path().join("config"), config).unwrap();
        std::fs::write(folder.path().join("users"), users).unwrap();

        let mut command = Command::new(program);
        // It refuses to run as root.
        #[cfg(unix)]
        if rustix::process::geteuid().is_root() {
            command.arg("--user=nobody");
        }
        command.arg("config").current_dir(&folder);
        let process = command.stderr(Stdio::piped()).kill_on_drop(true).spawn();
        let mut process = process.unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut next_line = async || {
            let line = log.next_line().await.ok()?;
            line.inspect(|line| println!("pgbouncer: {line}"))
        };
        while !next_line().await?.contains("process up") {}
        // It would stand still once the pipe was full.
        tokio::spawn(async move { tokio::io::copy(log.get_mut(), &mut tokio::io::sink()).await });

        let mut url = server.clone();
        url.set_port(Some(port)).unwrap();
        Some(Self {
            url,
            _process: process,
            _folder: folder,
        })
    }
}
