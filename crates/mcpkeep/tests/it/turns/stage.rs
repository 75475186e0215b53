//! Two servers, a process, and the steps that a host, a model and a person take.

use std::ops::Deref;
use std::time::Duration;

use mcpkeep::{
    Agent, Catalog, Elicitation, ElicitationAnswer, ElicitationHandler, Event, EventKind,
    ManagerBuilder, Notice, NoticeKind, ServerName, ServerSet, ServerSpec, ToolResult, Toolset,
    async_trait,
};
use mcpkeep_testkit::{ServerBuilder, TestIssuer, TestServer, Tool, eventually};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::world::{Process, TIMEOUT, World, spec};

pub const DAY: Duration = Duration::from_secs(24 * 3600);
/// Longer than a link lives.
pub const LINK_LIFE: Duration = Duration::from_secs(601);

/// It dereferences to its first process.
pub struct Stage {
    pub world: World,
    pub issuer: TestIssuer,
    /// Open to anyone.
    pub notes: TestServer,
    /// Needs a sign-in.
    pub docs: TestServer,
    pub process: Process,
}

impl Stage {
    pub async fn new() -> Self {
        Self::of(World::in_memory(), |builder| builder).await
    }

    pub async fn of(world: World, adjust: impl FnOnce(ManagerBuilder) -> ManagerBuilder) -> Self {
        let issuer = world.issuer("login", TestIssuer::builder()).await;
        Self {
            notes: world.server("notes", echoing()).await,
            docs: world.server("docs", echoing().protected_by(&issuer)).await,
            process: world.open_with(adjust).await,
            world,
            issuer,
        }
    }

    /// A stage whose process has an elicitation handler, and the person behind that.
    pub async fn with_person() -> (Self, Person) {
        let (asks, questions) = mpsc::channel(8);
        let handler = |builder: ManagerBuilder| builder.elicitation_handler(Asker(asks));
        (
            Self::of(World::in_memory(), handler).await,
            Person(questions),
        )
    }

    /// `docs` stands for the protected server, and any other name for the open one.
    pub fn set(&self, names: &[&str]) -> ServerSet {
        let server = |name| {
            if name == "docs" {
                &self.docs
            } else {
                &self.notes
            }
        };
        names
            .iter()
            .map(|name| (*name, spec(server(*name))))
            .collect()
    }

    /// Reconciles, and waits for the first attempts.
    pub async fn turn(&self, desired: impl Into<ServerSet>) {
        self.reconcile(desired).await.unwrap();
        assert!(self.wait_settled(TIMEOUT).await.unwrap());
    }

    /// Waits for its first attempts.
    pub async fn start_another_process(&self) {
        let process = self.world.open().await;
        assert!(process.wait_settled(TIMEOUT).await.unwrap());
    }

    pub async fn apply(&self, names: &[&str]) {
        self.turn(self.set(names)).await;
    }

    /// The open server's spec, with options written as in a config file.
    pub fn notes_with(&self, mut options: Value) -> [(&'static str, ServerSpec); 1] {
        options["url"] = self.notes.url().into();
        [(
            "notes",
            serde_json::from_value::<ServerSpec>(options)
                .unwrap()
                .trusted(),
        )]
    }

    pub fn catalog(&self) -> Catalog {
        catalog_of(json!([
            {"id": "notes", "title": "Notes", "description": "Jots things down", "url": self.notes.url()},
            {"id": "docs", "title": "Docs", "description": "Shared documents", "url": self.docs.url()},
        ]))
    }

    /// The toolset with the catalog of both servers.
    pub fn model(&self) -> Toolset {
        self.toolset().with_catalog(self.catalog())
    }

    pub async fn link(&self) -> String {
        let status = self.status("docs").await.unwrap();
        status.state.link().expect("a link").url().to_owned()
    }

    pub async fn sign_in(&self, link: &str) {
        let callback = self.world.browser().approve(link).await;
        self.tenant.complete_sign_in(&callback).await.unwrap();
    }

    /// Says no on the provider's own page.
    pub async fn refuse(&self, link: &str) {
        let callback = self.world.browser().decline(link).await;
        self.tenant.complete_sign_in(&callback).await.unwrap_err();
    }

    /// Applies `docs`, and signs in to it.
    pub async fn apply_signed_in(&self) {
        self.apply(&["docs"]).await;
        self.sign_in(&self.link().await).await;
        self.wait_for_state("docs", "ready").await;
    }

    /// Jumps ahead, and lets the background loops have their turn.
    pub async fn let_pass(&self, time: Duration) {
        self.world.clock.advance(time);
        idle().await;
    }
}

impl Deref for Stage {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// On the paused clock, this ends only when all that was due by then has run.
pub async fn idle() {
    tokio::time::sleep(Duration::from_secs(70)).await;
}

pub fn echoing() -> ServerBuilder {
    TestServer::builder().tools([Tool::echo()])
}

pub fn catalog_of(servers: Value) -> Catalog {
    let file = json!({"servers": servers}).to_string();
    Catalog::empty().with_json(&file).unwrap()
}

pub fn names(servers: &[ServerName]) -> Vec<&str> {
    servers.iter().map(ServerName::as_str).collect()
}

pub async fn servers(agent: &Agent) -> Vec<String> {
    let statuses = agent.statuses().await.unwrap();
    statuses
        .iter()
        .map(|status| status.name.to_string())
        .collect()
}

pub async fn tools(agent: &Agent) -> Vec<String> {
    let tools = agent.tools().await.unwrap();
    tools.iter().map(|tool| tool.name().to_owned()).collect()
}

pub async fn offered(toolset: &Toolset) -> Vec<String> {
    let definitions = json!(toolset.definitions().await.unwrap());
    each(&definitions, "name")
}

/// One string member of each object in a list.
pub fn each(list: &Value, member: &str) -> Vec<String> {
    let text = |item: &Value| item[member].as_str().unwrap().to_owned();
    list.as_array().unwrap().iter().map(text).collect()
}

pub async fn told(agent: &Agent) -> Vec<NoticeKind> {
    let notices = agent.notices(0).await.unwrap();
    notices.iter().map(|notice| notice.kind).collect()
}

/// Waits for the first notice of this kind.
pub async fn notice(agent: &Agent, kind: NoticeKind) -> Notice {
    eventually("a notice", || async {
        let notices = agent.notices(0).await.unwrap();
        notices.into_iter().find(|notice| notice.kind == kind)
    })
    .await
}

pub async fn events_of(agent: &Agent, kind: EventKind) -> Vec<Event> {
    let mut events = agent.events(0).await.unwrap();
    events.retain(|event| event.kind == kind);
    events
}

/// Waits for the first event of this kind.
pub async fn event(agent: &Agent, kind: EventKind) -> Event {
    eventually("an event", || async {
        events_of(agent, kind).await.into_iter().next()
    })
    .await
}

pub async fn echo(agent: &Agent, server: &str) -> mcpkeep::Result<()> {
    let result = agent
        .call(&format!("{server}_echo"), json!({"text": "hi"}))
        .await?;
    assert_eq!(result.text(), "hi");
    Ok(())
}

/// Calls one of our own tools that takes a server.
pub async fn run(model: &Toolset, tool: &str, server: &str) -> ToolResult {
    model.call(tool, json!({"server": server})).await
}

pub async fn enable(model: &Toolset, server: &str) -> ToolResult {
    run(model, "mcp_enable_server", server).await
}

pub fn data(result: &ToolResult) -> Value {
    json!(result)["structuredContent"].take()
}

/// The link in a result, which must be in its text too.
#[track_caller]
pub fn link_in(result: &ToolResult) -> String {
    let link = data(result)["auth_url"].as_str().map(str::to_owned);
    let link = link.unwrap_or_else(|| panic!("no link in {result:?}"));
    assert_has(&result.text(), &[&link]);
    link
}

#[track_caller]
pub fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in {text:?}");
    }
}

#[track_caller]
pub fn assert_outcome(result: &ToolResult, outcome: &str, phrases: &[&str]) {
    assert_eq!(data(result)["outcome"], outcome, "{result:?}");
    assert_has(&result.text(), phrases);
}

#[track_caller]
pub fn assert_refused(result: &ToolResult, phrases: &[&str]) {
    assert!(result.is_error(), "{result:?}");
    assert_has(&result.text(), phrases);
}

type ServerRequest = (Elicitation, oneshot::Sender<ElicitationAnswer>);

struct Asker(mpsc::Sender<ServerRequest>);

#[async_trait]
impl ElicitationHandler for Asker {
    async fn elicit(&self, question: Elicitation) -> ElicitationAnswer {
        let (reply, answer) = oneshot::channel();
        self.0.send((question, reply)).await.unwrap();
        answer.await.unwrap()
    }
}

pub struct Person(mpsc::Receiver<ServerRequest>);

impl Person {
    /// Waits to be asked, and gives the link and the way to answer.
    pub async fn asked(&mut self) -> (String, impl FnOnce(ElicitationAnswer) + use<>) {
        let question = tokio::time::timeout(TIMEOUT, self.0.recv()).await;
        let (question, reply) = question.expect("a question").unwrap();
        (question.url.unwrap(), |answer| reply.send(answer).unwrap())
    }

    /// Answers the next question, and gives its link.
    pub async fn answers(&mut self, answer: ElicitationAnswer) -> String {
        let (link, reply) = self.asked().await;
        reply(answer);
        link
    }

    pub fn is_being_asked(&self) -> bool {
        !self.0.is_empty()
    }
}
