//! What one tenant or one origin can make the others wait for, or the store do.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use mcpkeep::{Agent, Code, EventKind, ServerSet, ServerSpec, Update};
use mcpkeep_testkit::{Reply, Request, StoreCall, TestIssuer, TestServer, Tool, wait_until};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::world::{Process, World, spec};

const SECOND: Duration = Duration::from_secs(1);

fn agent_of(process: &Process, tenant: usize) -> Agent {
    let tenant = process.manager.tenant(&format!("t{tenant}")).unwrap();
    tenant.agent("a").unwrap()
}

fn unused() -> ServerSpec {
    let mut spec = ServerSpec::remote("https://unused.test/mcp");
    spec.disabled = true;
    spec
}

fn many(servers: usize, spec: &ServerSpec) -> ServerSet {
    (0..servers)
        .map(|it| (format!("s{it}"), spec.clone()))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_write_makes_only_its_own_tenants_watchers_read_the_store() {
    let process = World::in_memory().open().await;
    let mut reads = Vec::new();
    for others in [0, 200] {
        for tenant in 0..others {
            let watching = agent_of(&process, tenant).watch().await.unwrap();
            tokio::spawn(watching.for_each(async |_| ()));
        }
        let writer = agent_of(&process, 1000 + others);
        let is_event = |it: &_| std::future::ready(matches!(it, Ok(Update::Event(_))));
        let mut own = writer.watch().await.unwrap().filter(is_event);
        let is_log_read = |call: &StoreCall| match call {
            StoreCall::Scan(scan) => scan.kind == "event" && scan.due_by.is_none(),
            _ => false,
        };
        let before = process.store.count(is_log_read);

        writer.add("docs", unused()).await.unwrap();

        timeout(SECOND, own.next()).await.unwrap();
        assert!(timeout(30 * SECOND, own.next()).await.is_err());
        reads.push(process.store.count(is_log_read) - before);
    }
    assert!(reads[0] == reads[1] && reads[0] <= 4, "{reads:?}");
}

#[tokio::test(start_paused = true)]
async fn servers_are_counted_only_at_the_limit_and_a_removal_makes_room() {
    let world = World::in_memory();
    let limited = world.open_with(|it| it.max_tenant_servers(5)).await;
    limited.reconcile(many(2, &unused())).await.unwrap();
    let is_count = |call: &StoreCall| matches!(call, StoreCall::Scan(scan) if scan.kind == "server" && scan.tagged.is_none());
    let before = limited.store.count(is_count);
    limited.add("c", unused()).await.unwrap();
    limited.add("d", unused()).await.unwrap();
    assert_eq!(limited.store.count(is_count), before);

    world.open().await.add("e", unused()).await.unwrap();
    let refused = limited.add("f", unused()).await.unwrap_err();
    assert_eq!(refused.code(), Code::LimitReached);
    limited.remove("c").await.unwrap();
    limited.add("f", unused()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn one_servers_events_are_found_by_tag_unless_the_log_begins_without_tags() {
    let world = World::in_memory();
    let process = world.open().await;
    for agent in [&process.agent, &process.tenant.agent("other").unwrap()] {
        agent.reconcile(many(3, &unused())).await.unwrap();
        agent.remove("s1").await.unwrap();
        agent.add("s1", unused()).await.unwrap();
    }
    let kinds = async |limit| {
        let events = process.server_events("s1", limit).await.unwrap();
        Vec::from_iter(events.into_iter().map(|event| event.kind))
    };
    let is_whole_log = |call: &StoreCall| match call {
        StoreCall::Scan(scan) => {
            scan.kind == "event"
                && scan.tenant.is_some()
                && scan.tagged.is_none()
                && scan.limit != Some(1)
        }
        _ => false,
    };
    assert_eq!(
        kinds(9).await,
        [EventKind::Added, EventKind::Removed, EventKind::Added]
    );
    assert_eq!(kinds(2).await, [EventKind::Removed, EventKind::Added]);
    assert_eq!(process.store.count(is_whole_log), 0);

    let mut rows = world.rows("event").await;
    rows.sort_by_key(|row| row.version);
    for mut row in rows {
        row.value.tags.clear();
        let mut batch = mcpkeep::store::Batch::new();
        batch.put(row.key, mcpkeep::store::Expect::Any, row.value);
        let _ = world.store.commit(batch).await.unwrap();
    }
    assert_eq!(
        kinds(9).await,
        [EventKind::Added, EventKind::Removed, EventKind::Added]
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_that_keeps_changing_its_tools_costs_few_commits_and_its_last_list_is_stored() {
    let world = World::in_memory();
    let (server, process) = (
        world.server("docs", TestServer::builder()).await,
        world.open().await,
    );
    process.add("docs", spec(&server)).await.unwrap();
    let before = process.store.count(|call| call.writes("server"));

    for change in 0..300 {
        server.set_tools([Tool::named(&format!("tool{change}"))]);
        sleep(SECOND).await;
    }
    server.set_tools([Tool::echo(), Tool::count()]);
    sleep(61 * SECOND).await;

    let commits = process.store.count(|call| call.writes("server")) - before;
    assert!((10..=16).contains(&commits), "{commits}");
    assert_eq!(
        world.open().await.status("docs").await.unwrap().tool_count,
        2
    );
}

#[tokio::test(start_paused = true)]
async fn convergence_an_origin_is_connected_to_in_turns_and_a_waiting_call_goes_first() {
    let world = World::in_memory();
    let crowded = world.server("crowded", TestServer::builder()).await;
    let (other, process) = (
        world.server("other", TestServer::builder()).await,
        world.open().await,
    );
    let held = crowded.intercept_rpc("initialize").times(128).hold();
    let agents: Vec<_> = (0..12).map(|tenant| agent_of(&process, tenant)).collect();
    for agent in &agents {
        agent.reconcile(many(50, &spec(&crowded))).await.unwrap();
    }
    sleep(2 * SECOND).await;
    assert_eq!(crowded.rpcs("initialize").len(), 128);

    let calling = agents[11].call_tool("s49", "echo", json!({"text": "hi"}));
    assert_eq!(calling.await.unwrap().text(), "hi");
    let elsewhere = process.manager.tenant("t0").unwrap().agent("b").unwrap();
    elsewhere.reconcile(many(1, &spec(&other))).await.unwrap();
    assert!(elsewhere.wait_settled(SECOND).await.unwrap());
    assert_eq!(crowded.rpcs("initialize").len(), 129);

    held.release();
    for agent in &agents {
        assert!(agent.wait_settled(60 * SECOND).await.unwrap());
    }
    assert_eq!(process.manager.count_states()["ready"], 601);
}

#[tokio::test(start_paused = true)]
async fn convergence_streams_that_all_break_at_once_are_opened_again_in_turns() {
    let world = World::in_memory();
    let server = world.server("crowded", TestServer::builder()).await;
    let process = world.open().await;
    for tenant in 0..6 {
        let set = many(50, &spec(&server));
        agent_of(&process, tenant).reconcile(set).await.unwrap();
    }
    server.wait_for_listeners(300).await;
    let streams = server.intercept(Request::is_stream).hold();
    let lists = server.intercept_rpc("tools/list").hold();

    server.drop_streams();

    for held in [streams, lists] {
        sleep(2 * SECOND).await;
        assert_eq!(held.hits(), 128);
        held.release();
    }
    server.wait_for_listeners(300).await;
}

#[tokio::test(start_paused = true)]
async fn convergence_revocations_that_hang_at_one_provider_delay_none_at_another() {
    let world = World::in_memory();
    let process = world.open().await;
    let mut providers = Vec::new();
    for (name, tenants) in [("hanging", 100), ("healthy", 1)] {
        let issuer = world
            .issuer(&format!("{name}-login"), TestIssuer::builder())
            .await;
        let server = world
            .server(name, TestServer::builder().protected_by(&issuer))
            .await;
        for tenant in 0..tenants {
            let status = agent_of(&process, tenant)
                .add(name, spec(&server))
                .await
                .unwrap();
            let callback = world
                .browser()
                .approve(status.state.link().unwrap().url())
                .await;
            process.manager.complete_sign_in(&callback).await.unwrap();
        }
        // A refusal leaves the revocation to the background.
        let refusing = issuer.intercept(Request::is_revocation).times(tenants);
        refusing.reply(Reply::status(503));
        providers.push((issuer, server));
    }
    let (hanging, healthy) = (&providers[0].0, &providers[1].0);
    let held = hanging.intercept(Request::is_revocation).hold();
    let remove = async |tenant, name| agent_of(&process, tenant).remove(name).await.unwrap();
    join_all((0..100).map(|tenant| remove(tenant, "hanging"))).await;
    held.wait_for_hits(64).await;

    assert!(remove(0, "healthy").await.cleanup_pending.is_some());

    let revoked = wait_until("a revocation", || !healthy.grants()[0].alive);
    timeout(4 * SECOND, revoked).await.unwrap();
    assert_eq!(held.hits(), 64);
    held.release();
    wait_until("all revocations", || {
        hanging.grants().iter().all(|it| !it.alive)
    })
    .await;
}
