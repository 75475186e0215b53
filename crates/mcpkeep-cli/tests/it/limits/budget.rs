//! What one tenant may make the service hold in all, and that another tenant is served meanwhile.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::SocketAddr;

use futures_util::future::join_all;
use mcpkeep_testkit::{Outcome, STATELESS, TestServer, Tool, eventually};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use super::capped;
use crate::home::Home;
use crate::telemetry::service::{Service, new_key, request};

const MIB: usize = 1 << 20;
/// More than the kernel buffers for a socket.
const LARGE: usize = 6 * MIB;
/// A third of the budget below.
const TOTAL: usize = 32 * MIB;
const OPTIONS: &str = "--max-message-bytes 8388608 --max-buffered-bytes 100663296";
/// Together they are more than the cap on memory.
const MANY: usize = 48;

/// Two tenants, who each have the same server as `box`.
struct Scene {
    home: Home,
    service: Service,
    key: String,
    others_key: String,
    admin_key: String,
}

impl Scene {
    async fn start(mut home: Home, server: &TestServer, options: &str) -> Self {
        let ulimits = home.ulimits.take();
        for tenant in ["default", "other"] {
            home.json(format!("--tenant {tenant} add box {}", server.url()))
                .await;
        }
        let key = async |options| new_key(&home, options).await.1;
        let (key, others_key, admin_key) = (
            key("").await,
            key("--tenant other").await,
            key("--admin").await,
        );
        home.ulimits = ulimits;
        let service = Service::start(&home, options).await;
        Self {
            home,
            service,
            key,
            others_key,
            admin_key,
        }
    }

    async fn connect(&self) -> TcpStream {
        let address: SocketAddr = self.service.url["http://".len()..].parse().unwrap();
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(64 << 10).unwrap();
        socket.connect(address).await.unwrap()
    }

    /// Sends a request of the first tenant, and reads nothing.
    async fn send(&self, line: &str, headers: &str, body: &str, length: usize) -> TcpStream {
        let request = format!(
            "{line} HTTP/1.1\r\nhost: localhost\r\nauthorization: {}\r\nconnection: close\r\n{headers}\
             content-type: application/json\r\ncontent-length: {length}\r\n\r\n{body}",
            self.key
        );
        let mut connection = self.connect().await;
        connection.write_all(request.as_bytes()).await.unwrap();
        connection
    }

    async fn send_mcp(
        &self,
        id: usize,
        method: &str,
        mut params: Value,
        accept: &str,
    ) -> TcpStream {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": STATELESS,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let name = params["name"]
            .as_str()
            .map(|name| format!("mcp-name: {name}\r\n"));
        let headers = format!(
            "accept: {accept}\r\nmcp-protocol-version: {STATELESS}\r\nmcp-method: {method}\r\n{}",
            name.unwrap_or_default()
        );
        let mut body = request(method, params);
        body["id"] = json!(id);
        let body = body.to_string();
        self.send("POST /mcp", &headers, &body, body.len()).await
    }

    /// Calls `large` over REST, over MCP for JSON, or over MCP for an event stream.
    async fn call_large(&self, number: usize) -> TcpStream {
        let params = json!({"name": "box_large"});
        match number % 3 {
            0 => {
                self.send("POST /v1/agents/default/tools/box_large/call", "", "", 0)
                    .await
            }
            1 => {
                self.send_mcp(number, "tools/call", params, "application/json")
                    .await
            }
            _ => {
                self.send_mcp(number, "tools/call", params, "text/event-stream")
                    .await
            }
        }
    }

    async fn others_call(&self, tool: &str) -> String {
        let headers = [("authorization", &*self.others_key)];
        let page = self
            .service
            .rest(tool, &headers, json!({"text": "hi"}))
            .await;
        assert_eq!(page.status, 200, "{:.300}", page.body);
        page.body
    }

    async fn buffered(&self, kind: &str) -> usize {
        let headers = [("authorization", &*self.admin_key)];
        let page = self.service.get("/metrics", &headers).await;
        let name = format!("mcpkeep_buffered_bytes{{kind=\"{kind}\"}} ");
        let value = page.body.lines().find_map(|line| line.strip_prefix(&name));
        value.unwrap().parse().unwrap()
    }

    async fn until_buffered(&self, kind: &str, holds: impl Fn(usize) -> bool) {
        eventually(kind, || async {
            holds(self.buffered(kind).await).then_some(())
        })
        .await;
    }
}

async fn status_of(connection: &mut TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    connection.read_exact(&mut start).await.unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

async fn rest_of(mut connection: TcpStream) -> String {
    let mut text = String::new();
    connection.read_to_string(&mut text).await.unwrap();
    text
}

fn large_tool() -> Tool {
    let result = format!(
        r#"{{"content":[{{"type":"text","text":"{}"}}]}}"#,
        "x".repeat(LARGE)
    );
    Tool::named("large").returns(Outcome::raw(result))
}

fn has_large_text(response: &str) -> bool {
    response.split('"').any(|part| part.len() == LARGE)
}

#[tokio::test]
async fn unread_results_hold_the_tenants_share_and_all_arrive_once_they_are_read() {
    for builder in [TestServer::builder(), TestServer::builder().sse_replies()] {
        let server = builder.tool(large_tool()).start().await;
        let scene = Scene::start(capped(Home::new()), &server, OPTIONS).await;
        let mut unread = join_all((0..MANY).map(|number| scene.call_large(number))).await;
        server.wait_for_runs("large", MANY).await;
        scene
            .until_buffered("replies", |bytes| bytes >= 2 * LARGE)
            .await;

        scene.others_call("box_echo").await;
        // Half, the last message that was let in, and its copy while it is rewritten.
        assert!(scene.buffered("replies").await <= TOTAL / 2 + 8 * MIB + LARGE);
        unread.truncate(6);
        for response in join_all(unread.into_iter().map(rest_of)).await {
            assert!(has_large_text(&response), "{response:.300}");
        }
        scene.until_buffered("replies", |bytes| bytes == 0).await;
    }
}

#[tokio::test]
async fn an_unread_result_counts_as_a_call() {
    let server = TestServer::builder().tool(large_tool()).start().await;
    let scene = Scene::start(capped(Home::new()), &server, "--max-concurrent-calls 3").await;
    let mut unread = Vec::new();
    for number in 0..6 {
        let mut connection = scene.call_large(number).await;
        let expected = if number < 3 { 200 } else { 429 };
        assert_eq!(status_of(&mut connection).await, expected);
        unread.push(connection);
    }
    assert!(has_large_text(&scene.others_call("box_large").await));

    assert!(has_large_text(&rest_of(unread.remove(0)).await));
    assert_eq!(status_of(&mut scene.call_large(0).await).await, 200);
}

#[tokio::test]
async fn unfinished_requests_hold_the_tenants_share() {
    let server = TestServer::builder().start().await;
    let scene = Scene::start(capped(Home::new()), &server, OPTIONS).await;
    let mut senders = tokio::task::JoinSet::new();
    for _ in 0..MANY {
        let mut connection = scene.send("POST /mcp", "", "", LARGE + 1).await;
        senders.spawn(async move {
            connection.write_all(&vec![b' '; LARGE]).await.unwrap();
            connection
        });
    }
    let _admitted = [senders.join_next().await, senders.join_next().await];

    let headers = [("authorization", &*scene.others_key)];
    let arguments = json!({"text": "x".repeat(MIB)});
    assert_eq!(
        scene
            .service
            .rest("box_echo", &headers, arguments)
            .await
            .status,
        200
    );
    assert!((2 * LARGE..=TOTAL * 3 / 4).contains(&scene.buffered("requests").await));
}

/// A list of about [`LARGE`] bytes, unlike that of any other `number`.
async fn server_with_large_list(number: usize) -> TestServer {
    let description = number.to_string().repeat(LARGE / 8);
    let tool = |place| Tool::named(&format!("t{place}")).description(&description);
    TestServer::builder().tools((0..8).map(tool)).start().await
}

#[tokio::test]
async fn a_server_whose_list_does_not_fit_says_so_and_connects_once_there_is_room() {
    let server = TestServer::builder().start().await;
    let options = format!("{OPTIONS} --allow-private 127.0.0.1/32");
    let scene = Scene::start(capped(Home::new()), &server, &options).await;
    let servers = join_all((0..3).map(server_with_large_list)).await;
    let change = async |method, path: &str, body: String| {
        let line = format!("{method} /v1/agents/default/servers/{path}");
        rest_of(scene.send(&line, "", &body, body.len()).await).await
    };
    let ready = |status: &str| status.contains(r#""state":"ready""#);
    let mut statuses = Vec::new();
    for (number, server) in servers.iter().enumerate() {
        statuses.push(
            change(
                "PUT",
                &format!("s{number}"),
                json!({"url": server.url()}).to_string(),
            )
            .await,
        );
    }
    assert!(ready(&statuses[0]) && ready(&statuses[1]), "{statuses:?}");
    assert!(
        statuses[2].contains("fill its share of memory"),
        "{statuses:?}"
    );
    assert!(scene.buffered("lists").await <= TOTAL / 2);
    scene.others_call("box_echo").await;
    assert!(ready(&change("POST", "s1/reconnect", String::new()).await));

    change("DELETE", "s0", String::new()).await;
    eventually("room for the list", || async {
        ready(&change("POST", "s2/reconnect", String::new()).await).then_some(())
    })
    .await;
}

#[tokio::test]
async fn one_copy_of_a_list_serves_all_who_have_yet_to_read_it() {
    let server = server_with_large_list(1).await;
    let scene = Scene::start(capped(Home::new()), &server, OPTIONS).await;
    let mut unread = Vec::new();
    for id in 8..14 {
        let mut connection = scene
            .send_mcp(id, "tools/list", json!({}), "application/json")
            .await;
        assert_eq!(status_of(&mut connection).await, 200);
        unread.push((id, connection));
    }
    assert!((LARGE..2 * LARGE).contains(&scene.buffered("replies").await));
    for (id, connection) in unread {
        let response = rest_of(connection).await;
        assert!(response.contains(&format!(r#""id":{id}"#)) && response.contains("box_t7"));
    }
}

#[tokio::test]
async fn neither_unfinished_requests_nor_idle_streams_use_up_the_open_files() {
    let server = TestServer::builder().start().await;
    let mut home = Home::new();
    home.ulimits = Some("ulimit -n 256");
    let scene = Scene::start(home, &server, "").await;
    let mut held = Vec::new();
    loop {
        let mut stream = scene.send("GET /v1/agents/default/events", "", "", 0).await;
        match status_of(&mut stream).await {
            200 => held.push(stream),
            status => break assert_eq!(status, 429),
        }
    }
    assert!((64..128).contains(&held.len()), "{}", held.len());
    let streams = held.len();
    let login = "POST /page/login HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: 9\r\n\r\n";
    for start in ["", "GET /heal", login].into_iter().cycle().take(600) {
        let mut connection = scene.connect().await;
        connection.write_all(start.as_bytes()).await.unwrap();
        held.push(connection);
    }

    assert_eq!(scene.service.get("/healthz", &[]).await.status, 200);
    scene.others_call("box_echo").await;
    assert_eq!(
        scene
            .service
            .rest("box_echo", &[], json!({"text": "hi"}))
            .await
            .status,
        200
    );
    // The tenant's streams are all still open.
    scene.home.json("disable box").await;
    for stream in &mut held[..streams] {
        let mut text = Vec::new();
        while !String::from_utf8_lossy(&text).contains("disabled") {
            assert!(stream.read_buf(&mut text).await.unwrap() > 0);
        }
    }
}

#[tokio::test]
async fn subscriptions_hold_the_tenants_share() {
    let declared = json!({"tools": {}, "resources": {"subscribe": true}});
    let server = TestServer::builder()
        .capabilities(declared)
        .template("note://{id}");
    let server = server.start().await;
    server
        .intercept_rpc("resources/subscribe")
        .result(json!({}));
    let scene = Scene::start(capped(Home::new()), &server, OPTIONS).await;
    let uris = Vec::from_iter((0..1000).map(|number| format!("note://{number}")));
    let wanted = json!({"notifications": {"resourceSubscriptions": uris}});
    let mut streams = Vec::new();
    for id in 0..12 {
        let listening = scene.send_mcp(
            id,
            "subscriptions/listen",
            wanted.clone(),
            "text/event-stream",
        );
        streams.push(listening.await);
    }
    for stream in &mut streams {
        assert_eq!(status_of(stream).await, 200);
    }
    scene
        .until_buffered("lists", |bytes| bytes > TOTAL / 3)
        .await;
    assert!(scene.buffered("lists").await <= TOTAL / 2 + MIB);
    scene.others_call("box_echo").await;
    drop(streams);
    scene.until_buffered("lists", |bytes| bytes < MIB).await;
}

#[tokio::test]
async fn many_readers_of_large_requests_for_approval_fit_in_memory() {
    let (mut home, server) = (capped(Home::new()), TestServer::builder().start().await);
    // If every reader finds room in turn, an unoptimised build needs a minute of CPU time.
    home.ulimits = Some("ulimit -d 262144 && ulimit -t 300 && ulimit -c 0");
    let scene = Scene::start(home, &server, OPTIONS).await;
    scene.home.json("add box --ask-writes").await;
    for number in 0..6 {
        let arguments = json!({"n": number, "text": "x".repeat(MIB - 100)});
        let page = scene.service.rest("box_echo", &[], arguments).await;
        assert!(page.status == 409 || number == 0, "{:.300}", page.body);
    }
    let readers = (0..MANY * 2).map(|_| scene.send("GET /v1/approvals", "", "", 0));
    let mut readers = join_all(readers).await;
    let statuses = join_all(readers.iter_mut().map(status_of)).await;
    assert!(statuses.contains(&200) && statuses.iter().all(|it| [200, 429].contains(it)));
    scene.others_call("box_echo").await;
}

#[tokio::test]
async fn long_instructions_hold_the_tenants_share_while_their_servers_connect() {
    let server = TestServer::builder().start().await;
    let options = format!("{OPTIONS} --allow-private 127.0.0.1/32");
    let scene = Scene::start(capped(Home::new()), &server, &options).await;
    let long = TestServer::builder().instructions(&"x".repeat(TOTAL / 16));
    let long = long.start().await;
    let _never_listed = long.intercept_rpc("tools/list").hold();
    // Each counts twice, so no more than four fit in half of the total.
    let set: Value = (0..8)
        .map(|it| (format!("s{it}"), json!({"url": long.url()})))
        .collect();
    let body = json!({"servers": set}).to_string();
    let adding = scene.send("PUT /v1/agents/many/servers?wait=0", "", &body, body.len());
    rest_of(adding.await).await;

    // Each is retried meanwhile, so they need not show it at the same moment.
    let refused = RefCell::new(BTreeSet::new());
    eventually("the others to be refused", || async {
        let listed = rest_of(scene.send("GET /v1/agents/many/servers", "", "", 0).await).await;
        let listed: Value = serde_json::from_str(listed.split_once("\r\n\r\n")?.1).ok()?;
        let servers = listed["servers"].as_array()?.iter();
        let full = servers.filter(|it| it["error"]["code"] == "overloaded");
        (refused.borrow_mut()).extend(full.map(|it| it["name"].to_string()));
        (refused.borrow().len() >= 4).then_some(())
    })
    .await;
    scene.others_call("box_echo").await;
}
