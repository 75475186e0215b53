//! The operations that change which servers there are: add, reconcile and remove.

use std::cell::RefCell;
use std::collections::BTreeSet;

use mcpkeep::{Code, EventKind, Link, Result, ServerSpec};
use mcpkeep_testkit::{TestServer, Tool};
use serde_json::json;

use super::case::{Operation, Outcome, retire, settled};
use super::grants::{assert_grant_is_whole, count_events};
use crate::oauth::scene::{NAME, Scene, echo, link_of};
use crate::world::{Process, TIMEOUT, spec};

#[derive(Default)]
pub struct Add {
    shown: RefCell<Option<Link>>,
}

impl Operation for Add {
    async fn prepare(_: &Scene) -> Self {
        Self::default()
    }

    async fn run(&self, scene: &Scene, process: &Process) -> Result<()> {
        let status = process.add(NAME, scene.spec.clone()).await?;
        self.shown.replace(status.state.link().cloned());
        Ok(())
    }

    async fn check(&self, scene: &Scene, process: &Process, outcome: &Outcome) {
        let is_there = !process.statuses().await.unwrap().is_empty();
        assert!(is_there || !outcome.is_acknowledged);
        for kind in ["server", "account", "tenant"] {
            let rows = scene.world.rows(kind).await;
            assert_eq!(rows.len(), usize::from(is_there), "rows of kind {kind}");
        }
        if !is_there {
            self.run(scene, process).await.unwrap();
        }
        assert_eq!(process.spec(NAME).await.unwrap(), scene.spec);
        assert_eq!(count_events(process, EventKind::Added).await, 1);

        let offered = link_of(&settled(process, NAME).await);
        let link = self.shown.take().unwrap_or(offered);
        scene.sign_in(process, link.url()).await;
        echo(process).await.unwrap();
    }
}

/// From a signed-in server and `moved`, to `moved` at another URL and a new server.
pub struct Reconcile {
    before: Vec<(&'static str, ServerSpec)>,
    after: Vec<(&'static str, ServerSpec)>,
}

impl Operation for Reconcile {
    async fn prepare(scene: &Scene) -> Self {
        let with_own_tool = |name, origin| {
            let builder = TestServer::builder().tool(Tool::named(name));
            let server = builder.in_memory(origin);
            scene.world.network.mount(&server);
            spec(&server)
        };
        let old = with_own_tool("old", "http://localhost:8003");
        let new = with_own_tool("new", "http://localhost:8004");
        let before = vec![(NAME, scene.spec.clone()), ("moved", old)];
        let process = scene.world.open().await;
        process.reconcile(before.clone()).await.unwrap();
        let link = link_of(&settled(&process, NAME).await);
        scene.sign_in(&process, link.url()).await;
        retire(process).await;
        let after = vec![("added", new.clone()), ("moved", new)];
        Self { before, after }
    }

    async fn run(&self, _: &Scene, process: &Process) -> Result<()> {
        process.reconcile(self.after.clone()).await.map(drop)
    }

    async fn check(&self, scene: &Scene, process: &Process, outcome: &Outcome) {
        let mut found = Vec::new();
        for status in process.statuses().await.unwrap() {
            let name = status.name.to_string();
            found.push((process.spec(&name).await.unwrap(), name));
        }
        let found = Vec::from_iter(found.iter().map(|(spec, name)| (&**name, spec.clone())));
        if found != self.after {
            assert!(!outcome.is_acknowledged);
            assert_eq!(found, self.before, "a mixture of both sets");
            self.run(scene, process).await.unwrap();
        }
        for (kind, count) in [
            (EventKind::Added, 3),
            (EventKind::Changed, 1),
            (EventKind::Removed, 1),
        ] {
            assert_eq!(count_events(process, kind).await, count, "{kind:?}");
        }
        for (name, _) in &self.after {
            let status = settled(process, name).await;
            assert!(status.state.is_ready(), "{status:?}");
            process.call_tool(name, "new", json!({})).await.unwrap();
        }
        assert_no_list_is_lost_or_left(scene).await;

        // The grant of the detached server was kept.
        process.reconcile(self.before.clone()).await.unwrap();
        process.wait_settled(TIMEOUT).await.unwrap();
        assert_grant_is_whole(scene, process).await;
    }
}

async fn assert_no_list_is_lost_or_left(scene: &Scene) {
    let servers = scene.world.rows("server").await.into_iter();
    let tags = servers.flat_map(|server| server.value.tags);
    let wanted = tags.filter_map(|tag| Some(tag.strip_prefix("list:")?.to_owned()));
    let lists = scene.world.rows("list").await.into_iter();
    let stored = BTreeSet::from_iter(lists.map(|list| list.key.name));
    assert_eq!(stored, wanted.collect());
}

pub struct Remove;

impl Operation for Remove {
    async fn prepare(scene: &Scene) -> Self {
        retire(scene.signed_in().await).await;
        Self
    }

    async fn run(&self, _: &Scene, process: &Process) -> Result<()> {
        process.remove(NAME).await.map(drop)
    }

    async fn check(&self, scene: &Scene, process: &Process, outcome: &Outcome) {
        if process.status(NAME).await.is_ok() {
            assert!(!outcome.is_acknowledged);
            assert_grant_is_whole(scene, process).await;
            self.run(scene, process).await.unwrap();
        }
        assert_eq!(echo(process).await.unwrap_err().code(), Code::UnknownServer);
        assert_eq!(count_events(process, EventKind::Removed).await, 1);
        assert!(!scene.issuer.grants()[0].alive, "the grant is not revoked");
        for kind in ["server", "account", "grant", "list"] {
            assert!(scene.world.rows(kind).await.is_empty(), "a {kind} is left");
        }
    }
}
