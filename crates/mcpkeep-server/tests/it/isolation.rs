//! One server's or one host's trouble stays its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use mcpkeep_testkit::{Call, Outcome, Tool, wait_until};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, duplex};
use tokio::time::timeout;

use crate::host::{Host, Way, failure, text};
use crate::sign_in::protected;
use crate::world::{World, command, every_pair, toolbox};

#[tokio::test]
async fn seven_servers_list_and_answer_while_one_hangs_one_crashes_and_one_needs_sign_in() {
    let first = World::new().await;
    let mut healthy = Vec::new();
    for number in 0..7 {
        healthy.push(
            first
                .start(&format!("ok{number}"), toolbox().tools([Tool::echo()]))
                .await,
        );
    }
    let hanging = first.start("hangs", toolbox()).await;
    let _held = hanging.intercept(|_| true).hold();
    let _protected = protected(&first).await;
    first.spawner.install_crashing("crashes", "out of memory");
    first
        .agent
        .add("crashes", command("crashes"))
        .await
        .unwrap();

    for way in Way::ALL {
        let world = first.replica().await;
        world.spawner.install_crashing("crashes", "out of memory");
        let mut host = world.host(way).await;
        let stuck = host.begin_call("hangs_count", json!({})).await;
        let tools = host.tools().await;
        for tool in (0..7).map(|number| format!("ok{number}_echo")) {
            assert!(tools.contains(&tool));
            assert_eq!(text(&host.call(&tool, json!({"text": "hi"})).await), "hi");
        }
        assert!(failure(&host.call("crashes_any", json!({})).await).contains("out of memory"));
        assert!(failure(&host.call("box_count", json!({})).await).contains("code_challenge"));
        assert!(host.heard(|message| message["id"] == stuck).is_empty());
    }
}

#[tokio::test]
async fn a_reply_lost_in_mid_call_is_an_unknown_outcome_and_the_tool_ran_once() {
    for (way, server) in every_pair() {
        let world = World::new().await;
        let server = world.start("box", server).await;
        let _lost = server.intercept_rpc("tools/call").once().drop_reply();
        let mut host = world.host(way).await;
        assert!(
            failure(&host.call("box_count", json!({})).await).contains("may or may not have run")
        );
        assert_eq!(text(&host.call("box_count", json!({})).await), "2");
    }
}

const FLOOD_MESSAGE_BYTES: usize = 64 << 10;

/// A stream of progress messages.
struct Flood {
    /// How many the server has got rid of.
    sent: AtomicU64,
    stops_at: AtomicU64,
}

impl Flood {
    fn of(messages: u64) -> (Tool, Arc<Self>) {
        let flood = Arc::new(Self {
            sent: 0.into(),
            stops_at: messages.into(),
        });
        let shared = flood.clone();
        let tool = Tool::new("flood", move |call| shared.clone().run(call));
        (tool, flood)
    }

    fn sent(&self) -> u64 {
        self.sent.load(SeqCst)
    }

    async fn run(self: Arc<Self>, call: Call) -> Outcome {
        let token = &call.request().params()["_meta"]["progressToken"];
        let message = "x".repeat(FLOOD_MESSAGE_BYTES);
        while self.sent() < self.stops_at.load(SeqCst) {
            let params =
                json!({"progressToken": token, "progress": self.sent(), "message": message});
            call.notify("notifications/progress", params).await;
            call.flush().await;
            self.sent.fetch_add(1, SeqCst);
        }
        Outcome::text("done")
    }
}

fn flood_call() -> Value {
    json!({"name": "box_flood", "_meta": {"progressToken": 1}})
}

#[tokio::test]
async fn a_caller_that_stops_reading_holds_its_server_back_and_loses_nothing() {
    // 128 MiB, which is far more than the sockets on the way can hold.
    const FLOOD: u64 = 2048;
    let world = World::new().await;
    let (tool, flood) = Flood::of(FLOOD);
    let _server = world.start("box", toolbox().tool(tool)).await;
    let mut host = world.host(Way::STATELESS_HTTP).await;
    let mut unread = host.post("tools/call", flood_call()).await;

    // Each of these calls gives the flood its turn, until it no longer moves.
    let (mut before, mut still) = (0, 0);
    while still < 20 {
        assert_eq!(
            text(&host.call("box_echo", json!({"text": "hi"})).await),
            "hi"
        );
        let now = flood.sent();
        (before, still) = (now, if now == before { still + 1 } else { 0 });
    }
    assert!(before < FLOOD, "everything was buffered");

    flood.stops_at.store(0, SeqCst);
    let mut messages = 0;
    while unread.next().await.is_some() {
        messages += 1;
    }
    assert_eq!(messages, flood.sent() + 1);
}

#[tokio::test]
async fn a_flood_on_a_shared_channel_is_thinned_for_a_host_that_does_not_read() {
    const FLOOD: u64 = 200;
    let world = World::new().await;
    let (tool, flood) = Flood::of(FLOOD);
    let _server = world.run("box", toolbox().tool(tool)).await;
    let ((mut requests, input), (output, replies)) = (duplex(4096), duplex(4096));
    let call = Host::silent(&world, Way::STATELESS_HTTP, None, json!({}))
        .message("tools/call", flood_call());

    let stalling = async {
        requests
            .write_all(format!("{call}\n").as_bytes())
            .await
            .unwrap();
        wait_until("the flood is over", || flood.sent() == FLOOD).await;
        let (mut lines, mut kept) = (BufReader::new(replies).lines(), 0);
        while !lines.next_line().await.unwrap().unwrap().contains("done") {
            kept += 1;
        }
        kept
    };
    tokio::select! {
        _ = world.endpoint.serve_stream(world.agent.clone(), None, input, output) => panic!("it ended"),
        kept = stalling => assert!((1..FLOOD / 2).contains(&kept), "{kept} were kept"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_writes_and_never_reads_is_no_longer_read() {
    let world = World::new().await;
    let ((mut requests, input), (output, _unread)) = (duplex(4096), duplex(4096));
    let pings =
        format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": "ping"})).repeat(10_000);
    let writing = timeout(
        Duration::from_secs(60),
        requests.write_all(pings.as_bytes()),
    );
    tokio::select! {
        _ = world.endpoint.serve_stream(world.agent.clone(), None, input, output) => panic!("it ended"),
        written = writing => assert!(written.is_err(), "every request was taken"),
    }
}
