//! What runs inside the child process.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{self, Command};
use std::time::Duration;
use std::{env, fs};

use serde_json::json;

use super::{SCRIPT_VARIABLE, StdioServer};
use crate::{Outcome, Request, TestServer, Tool, wait_until};

const STUBBORN_LIFE: Duration = Duration::from_secs(600);

/// Serves on stdio, by the [`StdioServer`] in the environment or else the default one, and exits.
pub fn stdio_main() -> ! {
    let script = env::var(SCRIPT_VARIABLE).map_or_else(
        |_| StdioServer::new(),
        |script| serde_json::from_str(&script).expect("a valid script"),
    );
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().expect("a runtime");
    runtime.block_on(run(script));
    process::exit(0)
}

async fn run(script: StdioServer) {
    #[cfg(unix)]
    let _ignored = script.stubborn.then(|| {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::terminate()).expect("a signal handler")
    });
    start_up(&script).await;
    if !script.idle {
        let server = server(&script);
        let (stdin, stdout) = (tokio::io::stdin(), tokio::io::stdout());
        server.serve_stream(stdin, stdout).await;
    }
    if script.stubborn {
        tokio::time::sleep(STUBBORN_LIFE).await;
    }
}

async fn start_up(script: &StdioServer) {
    let pid = process::id().to_string();
    if let Some(file) = &script.starts_file {
        append(file, &pid);
    }
    if let Some(file) = &script.pid_file {
        let unfinished = file.with_extension(&pid);
        fs::write(&unfinished, &pid).expect("a writable pid file");
        fs::rename(unfinished, file).expect("a writable pid file");
    }
    if let Some(file) = &script.grandchild_pid_file {
        start_grandchild(file).await;
    }
    if let Some(text) = &script.stdout_text {
        println!("{text}");
    }
    if script.stderr_bytes > 0 {
        let line = format!("{}\n", "noise ".repeat(13));
        let flood = line.repeat(script.stderr_bytes.div_ceil(line.len()));
        eprintln!("{flood}end of flood");
    }
    if let Some(file) = &script.waits_for {
        eprintln!("starting up");
        wait_until("the file that ends start-up", || file.exists()).await;
    }
    if let Some(text) = &script.crash {
        eprintln!("{text}");
        process::exit(1);
    }
}

#[expect(clippy::zombie_processes, reason = "it is meant to outlive its parent")]
async fn start_grandchild(pid_file: &Path) {
    let mut script = StdioServer::new().stubborn().pid_file(pid_file);
    script.idle = true;
    let grandchild = Command::new(env::current_exe().expect("our own path"))
        .args(env::args_os().skip(1))
        .env(SCRIPT_VARIABLE, script.encode())
        .spawn()
        .expect("a grandchild");
    let its_own = [grandchild.id().to_string()];
    wait_until("the grandchild", || super::read_lines(pid_file) == its_own).await;
}

fn server(script: &StdioServer) -> TestServer {
    let revision = script.revision.as_deref().unwrap_or("2025-11-25");
    let server = TestServer::builder().revision(revision).build();
    let mut tools = Tool::builtins();
    tools.extend(process_tools(&server));
    if let Some(names) = &script.tools {
        let pick = |name: &String| {
            let ready = tools.iter().find(|tool| tool.name() == name).cloned();
            ready.unwrap_or_else(|| Tool::named(name))
        };
        tools = names.iter().map(pick).collect();
    }
    server.set_tools_silently(tools);

    let script = script.clone();
    let stalls = move |request: &Request| {
        if let Some(file) = &script.requests_file {
            append(file, &request.body);
        }
        if let Some(text) = &script.stdout_text {
            println!("{text}");
        }
        let discovers = request.is_rpc("server/discover");
        if discovers && script.exits_on_discover {
            process::exit(1);
        }
        discovers && script.ignores_discover
    };
    server.intercept(stalls).hold();
    server
}

fn process_tools(server: &TestServer) -> [Tool; 6] {
    let (for_adding, for_opening) = (server.clone(), server.clone());
    let variables: BTreeMap<_, _> = env::vars_os()
        .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
        .collect();
    let directory = env::current_dir().unwrap_or_default();
    [
        Tool::named("env").returns(Outcome::text(json!(variables).to_string())),
        Tool::named("cwd").returns(Outcome::text(directory.display().to_string())),
        Tool::named("pid").returns(Outcome::text(process::id().to_string())),
        Tool::new("exit", |_| async { process::exit(3) }),
        Tool::new("add_tool", move |call| {
            for_adding.add_tool(Tool::named(call.text("name")));
            async { Outcome::text("added") }
        })
        .properties(json!({"name": {"type": "string"}})),
        Tool::new("open_gate", move |_| {
            for_opening.open_gate();
            async { Outcome::text("open") }
        }),
    ]
}

fn append(file: &Path, line: &str) {
    let file = fs::File::options().create(true).append(true).open(file);
    let written = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
    written.expect("a writable file");
}
