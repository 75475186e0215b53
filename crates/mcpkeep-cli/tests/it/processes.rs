use mcpkeep_testkit::{TestIssuer, TestServer};

use crate::home::Home;

#[tokio::test]
async fn many_processes_share_a_first_start() {
    let issuer = TestIssuer::builder().start().await;
    let protected = TestServer::builder().protected_by(&issuer).start().await;
    let (home, open) = (
        Home::new(),
        TestServer::builder().bearer_token("t").start().await,
    );
    let own = (0..6).map(|n| format!("add s{n} {} -H 'Authorization: Bearer t'", open.url()));
    let shared = (0..6).map(|_| format!("add box {}", protected.url()));
    let all: Vec<_> = own
        .chain(shared)
        .map(|line| home.start(format!("--json {line}")))
        .collect();
    let mut statuses = Vec::new();
    for running in all {
        statuses.push(running.finish().await.exits(0).json());
    }

    assert!(
        statuses[6..]
            .iter()
            .all(|status| status["auth_url"].is_string()),
        "{statuses:#?}"
    );
    assert_eq!(issuer.counters().registrations, 1);
    home.sign_in().await;
    let listed = home.json("list --wait 100").await;
    let states: Vec<_> = listed["servers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|status| &status["state"])
        .collect();
    assert_eq!(states, ["ready"; 7]);
}

#[cfg(unix)]
mod children {
    use mcpkeep_testkit::{StdioServer, is_running, read_lines, read_pid, wait_until};
    use rustix::process::Signal;

    use crate::home::{Home, local};

    /// Signals a call to a server that, like its own child, ignores polite requests to stop.
    async fn signal_during_a_call(signal: Signal) -> [u32; 2] {
        let home = Home::new();
        let [child, grandchild, requests] =
            ["child", "grandchild", "requests"].map(|name| home.path(name));
        let server = StdioServer::new()
            .stubborn()
            .pid_file(&child)
            .stubborn_grandchild(&grandchild)
            .requests_file(&requests);
        home.json(format!("add box {}", local(&server))).await;
        for file in [&child, &grandchild] {
            std::fs::remove_file(file).unwrap();
        }
        let call = home.start("call box gate");
        wait_until("the call arrives", || {
            read_lines(&requests)
                .iter()
                .any(|line| line.contains("tools/call"))
        })
        .await;
        let pids = [read_pid(child).await, read_pid(grandchild).await];
        assert!(pids.into_iter().all(is_running));
        call.signal(signal);
        assert_eq!(
            call.finish().await.code,
            (signal == Signal::TERM).then_some(143)
        );
        pids
    }

    #[tokio::test]
    async fn a_low_limit_on_open_files_does_not_limit_the_local_servers() {
        let mut home = Home::new();
        let spec = StdioServer::new().command().spec();
        let servers: serde_json::Map<_, _> =
            (0..16).map(|n| (format!("s{n}"), spec.clone())).collect();
        let file = serde_json::json!({"mcpServers": servers}).to_string();
        std::fs::write(home.path("servers.json"), file).unwrap();
        home.json("apply servers.json").await;

        home.ulimits = Some("ulimit -Sn 48");
        let listed = home.json("list --wait 100").await;
        let statuses = listed["servers"].as_array().unwrap().iter();
        let states: Vec<_> = statuses.map(|status| &status["state"]).collect();
        assert_eq!(states, ["ready"; 16]);
    }

    #[tokio::test]
    async fn kill_9_leaves_no_orphan() {
        let pids = signal_during_a_call(Signal::KILL).await;
        wait_until("both have ended", || !pids.into_iter().any(is_running)).await;
    }

    #[tokio::test]
    async fn sigterm_stops_the_child_before_exiting() {
        let [child, grandchild] = signal_during_a_call(Signal::TERM).await;
        assert!(!is_running(child));
        wait_until("the grandchild has ended", || !is_running(grandchild)).await;
    }
}
