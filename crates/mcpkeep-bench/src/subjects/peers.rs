//! The programs that mcpkeep is held against.

use std::fs;
use std::process::Stdio;

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;

use crate::client::Target;
use crate::payload::TOKEN;
use crate::process::{Process, free_address, program};
use crate::upstream::{Kind, Upstream};

pub struct Peer {
    pub process: Process,
    pub target: Target,
    _folder: TempDir,
}

pub fn direct(upstream: &Upstream, kind: Kind) -> Target {
    Target {
        address: upstream.address(kind),
        path: kind.path("s0"),
        bearer: kind.needs_token.then(|| TOKEN.to_owned()),
        era: kind.era,
        prefixes: vec![String::new()],
    }
}

/// At its cheapest: one process, no access log, kept-alive connections and no temporary files.
pub async fn nginx(upstream: &Upstream, kind: Kind) -> Result<Peer> {
    let (folder, address) = (TempDir::new()?, free_address()?);
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path {name};"));
    // Run by root, nginx would look up the account that it was built for. Others' runs ignore `user`.
    let config = format!(
        "user root root; daemon off; master_process off; pid pid; events {{ worker_connections 1024; }}
         http {{
           access_log off; keepalive_requests 1000000000; keepalive_timeout 600; {}
           upstream mcp {{ server {}; keepalive 64; keepalive_requests 1000000000; }}
           server {{ listen {address}; location / {{
             proxy_pass {}://mcp; proxy_http_version 1.1; proxy_set_header Connection '';
             proxy_buffers 32 64k; proxy_max_temp_file_size 0;
           }} }}
         }}",
        paths.concat(),
        upstream.address(kind),
        kind.scheme(),
    );
    fs::write(folder.path().join("nginx.conf"), config)?;
    let mut command = program("NGINX_BIN")?;
    command
        .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
        .arg(folder.path());
    Ok(Peer {
        process: Process::start(&mut command)?.listening_on(address).await?,
        target: Target {
            address,
            ..direct(upstream, kind)
        },
        _folder: folder,
    })
}

/// With no key to check and no log of calls.
pub async fn mcp_proxy(upstream: &Upstream, kind: Kind, servers: usize) -> Result<Peer> {
    let (folder, address) = (TempDir::new()?, free_address()?);
    let mut config = format!(
        "[proxy]\nname = 'bench'\nseparator = '_'\n[proxy.listen]\nhost = '127.0.0.1'\nport = {}\n\
         [observability]\nlog_level = 'error'\n",
        address.port()
    );
    for server in 0..servers {
        let url = upstream.url(kind, &format!("s{server}"));
        config += &format!("[[backends]]\nname = 's{server}'\ntransport = 'http'\nurl = '{url}'\n");
    }
    fs::write(folder.path().join("proxy.toml"), config)?;
    let mut command = program("MCP_PROXY_BIN")?;
    command.current_dir(folder.path());
    Ok(Peer {
        process: Process::start(&mut command)?.listening_on(address).await?,
        target: Target {
            address,
            path: "/".to_owned(),
            bearer: None,
            era: kind.era,
            prefixes: (0..servers).map(|server| format!("s{server}_")).collect(),
        },
        _folder: folder,
    })
}

/// With no key to check and no log of calls.
pub async fn mcpstead(upstream: &Upstream, kind: Kind) -> Result<Peer> {
    let (folder, address) = (TempDir::new()?, free_address()?);
    let config = json!({
        "host": "127.0.0.1",
        "port": address.port(),
        "logging": {"level": "error"},
        "servers": [{
            "name": "s0", "url": upstream.url(kind, "s0"), "protocol": "streamable", "required": true,
        }],
    });
    fs::write(folder.path().join("config.yaml"), config.to_string())?;
    let mut command = program("MCPSTEAD_BIN")?;
    command
        .arg("--config")
        .arg(folder.path().join("config.yaml"));
    Ok(Peer {
        process: Process::start(&mut command)?.listening_on(address).await?,
        target: Target {
            address,
            path: "/mcp".to_owned(),
            bearer: None,
            era: kind.era,
            prefixes: vec!["s0__".to_owned()],
        },
        _folder: folder,
    })
}

/// Run by Node itself, without the second process and the wait that `npx` adds.
pub fn mcp_remote(url: &str, home: &TempDir) -> Result<Process> {
    let mut command = program("MCP_REMOTE_BIN")?;
    command.args([url, "--allow-http", "--transport", "http-only", "--silent"]);
    Process::start(command.env("HOME", home.path()).stderr(Stdio::null()))
}
