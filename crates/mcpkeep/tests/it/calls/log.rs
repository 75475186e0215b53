//! What the call log keeps, and for how long.

use std::time::Duration;

use mcpkeep::calls::{CallDetail, CallFilter, CallRecord, Calls, Outcome};
use mcpkeep::store::{Changes, Scan};
use mcpkeep::{Code, KeyPlace, Manager, Writes};
use mcpkeep_testkit::{StoreCall, Tool, eventually};
use serde_json::json;

use super::{echo, held, saying, with_box};
use crate::world::{Process, World};

async fn keeping_all(world: &World) -> Process {
    world.open_with(|it| it.call_log(CallDetail::Full)).await
}

async fn all(calls: &Calls, mut filter: CallFilter) -> Vec<CallRecord> {
    let mut found = Vec::new();
    loop {
        let page = calls.list(&filter).await.unwrap();
        found.extend(page.calls);
        if page.next.is_none() {
            return found;
        }
        filter.after = page.next;
    }
}

/// The calls, oldest first and in full, once there are this many.
async fn logged(calls: &Calls, count: usize) -> Vec<CallRecord> {
    let listed = eventually("the calls in the log", || async {
        Some(all(calls, CallFilter::default()).await).filter(|found| found.len() >= count)
    });
    let mut whole = Vec::new();
    for call in listed.await.into_iter().rev() {
        assert!(call.arguments.is_none() && call.result.is_none());
        whole.push(calls.get(&call.id).await.unwrap());
    }
    assert_eq!(whole.len(), count);
    whole
}

#[tokio::test(start_paused = true)]
async fn every_ending_is_logged_and_a_shutdown_loses_none() {
    let world = World::in_memory();
    let (process, reader) = (keeping_all(&world).await, world.open().await);
    let (server, mut spec) = with_box(&world, &process, Writes::Allow).await;
    server.add_tool(Tool::gate());
    (spec.ask_tools, spec.deny_tools) = (vec!["echo".into()], vec!["look".into()]);
    process.add("box", spec).await.unwrap();

    let id = held(&process, "hi").await;
    reader.tenant.calls().decide(&id, true).await.unwrap();
    echo(&process, "hi").await.unwrap();
    for tool in ["box_fail", "box_look", "nowhere_look"] {
        drop(process.call(tool, json!({})).await);
    }
    tokio::select! {
        _ = process.call("box_gate", json!({})) => panic!("the gate is shut"),
        () = server.wait_for_runs("gate", 1) => {}
    }
    process.manager.shutdown().await;

    let calls = all(&reader.tenant.calls(), CallFilter::default()).await;
    let seen = calls.iter().rev();
    let seen = Vec::from_iter(seen.map(|it| (it.server.as_deref(), &*it.tool, it.outcome)));
    let expected = [
        (Some("box"), "echo", Outcome::ApprovalNeeded),
        (Some("box"), "echo", Outcome::Ok),
        (Some("box"), "fail", Outcome::ToolError),
        (Some("box"), "look", Outcome::Denied),
        (None, "nowhere_look", Outcome::Invalid),
        (Some("box"), "gate", Outcome::Cancelled),
    ];
    assert_eq!(seen, expected);
    let calls = logged(&reader.tenant.calls(), 6).await;
    assert_eq!(calls[1].approved_by.as_deref(), Some("library"));
    assert_eq!(calls[1].arguments, Some(saying("hi").into()));
    assert!(calls[1].result.as_ref().unwrap().as_str().contains("hi"));
    assert_eq!(calls[2].error.as_deref(), Some("failed"));
    assert_eq!(calls[3].code, Some(Code::ToolDenied));
}

#[tokio::test(start_paused = true)]
async fn long_texts_are_cut_between_characters() {
    let world = World::in_memory();
    let process = keeping_all(&world).await;
    with_box(&world, &process, Writes::Allow).await;
    echo(&process, &"é".repeat(20_000)).await.unwrap();
    process
        .call(&"é".repeat(5000), json!({}))
        .await
        .unwrap_err();

    let calls = logged(&process.tenant.calls(), 2).await;
    for (kept, start) in [
        (&calls[0].arguments, "{\"text\":\"é"),
        (&calls[0].result, "{\"content"),
    ] {
        let text = kept.as_ref().unwrap().string().unwrap();
        assert!(text.starts_with(start) && (16_380..=16_384).contains(&text.len()));
    }
    assert_eq!(calls[1].tool, "é".repeat(128));
}

#[tokio::test(start_paused = true)]
async fn pages_of_interleaved_processes_have_each_call_once_and_in_order() {
    let world = World::in_memory();
    let processes = [world.open().await, world.open().await, world.open().await];
    with_box(&world, &processes[0], Writes::Allow).await;
    for number in 0..200_u64 {
        let tool = if number % 10 == 0 { "fail" } else { "look" };
        let process = &processes[(number * number / 3 % 3) as usize];
        process.call_tool("box", tool, json!({})).await.unwrap();
        tokio::time::sleep(Duration::from_millis(1 + number % 7 * 30)).await;
    }
    let calls = processes[0].tenant.calls();
    let oldest_first = logged(&calls, 200).await;
    assert!(oldest_first.is_sorted_by(|one, other| one.at < other.at));

    let mut filter = CallFilter::default();
    for limit in [1, 7, 200, 201] {
        filter.limit = Some(limit);
        let found = all(&calls, filter.clone()).await;
        assert!(
            found
                .iter()
                .rev()
                .map(|it| &it.id)
                .eq(oldest_first.iter().map(|it| &it.id))
        );
    }
    (filter.limit, filter.tool) = (Some(3), Some("f*".into()));
    assert_eq!(all(&calls, filter.clone()).await.len(), 20);
    filter.since = Some(oldest_first[150].at);
    assert_eq!(all(&calls, filter.clone()).await.len(), 5);
    filter.outcome = Some(Outcome::Ok);
    assert!(all(&calls, filter).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_outage_delays_no_call_and_what_did_not_fit_is_counted() {
    let world = World::in_memory();
    let process = world.open_with(|it| it.call_log(CallDetail::Full)).await;
    with_box(&world, &process, Writes::Allow).await;
    let writes_calls = |call: &StoreCall| call.writes("calls");
    let doubt = process.store.intercept(writes_calls).fail_after();
    echo(&process, "first").await.unwrap();
    doubt.wait_for_hits(2).await;
    let (large, mut made) = (json!({"text": "x".repeat(16_000)}), 1);
    while process.manager.dropped_calls() < 3 {
        process
            .call("nowhere_echo", large.clone())
            .await
            .unwrap_err();
        made += 1;
    }
    process.store.heal();
    process.manager.shutdown().await;

    let (calls, mut filter) = (world.open().await.tenant.calls(), CallFilter::default());
    assert_eq!(calls.list(&filter).await.unwrap().dropped, 3);
    filter.limit = Some(1000);
    assert_eq!(all(&calls, filter).await.len(), made - 3);
}

#[tokio::test(start_paused = true)]
async fn the_oldest_go_by_size_and_by_age_and_no_tenant_pushes_out_another() {
    let (world, limit) = (World::in_memory(), 1 << 20);
    let small = |it: mcpkeep::ManagerBuilder| it.call_log(CallDetail::Full).call_log_bytes(limit);
    let process = world.open_with(small).await;
    let (_server, spec) = with_box(&world, &process, Writes::Allow).await;
    let bob = process.manager.tenant("bob").unwrap();
    let bobs = bob.agent("default").unwrap();
    bobs.add("box", spec).await.unwrap();
    bobs.call("box_look", json!({})).await.unwrap();
    for call in 0..200 {
        // Text that does not compress.
        let part = |part| mcpkeep_core::digest([&*format!("{call} {part}")]);
        let text = String::from_iter((0..250).map(part));
        process
            .call("nowhere_echo", saying(&text))
            .await
            .unwrap_err();
    }
    echo(&process, "last").await.unwrap();
    process.manager.shutdown().await;

    let rows = world.rows("calls").await;
    let bytes: usize = rows
        .iter()
        .map(|row| row.value.secret.as_ref().unwrap().len())
        .sum();
    assert!((limit / 2..limit * 5 / 4).contains(&bytes), "{bytes}");
    let reader = world.open().await;
    assert_eq!(
        all(&reader.tenant.calls(), CallFilter::default()).await[0].tool,
        "echo"
    );
    logged(&reader.manager.tenant("bob").unwrap().calls(), 1).await;

    world.clock.advance(Duration::from_secs(7 * 24 * 3600 + 1));
    let _pruning = world.open().await;
    let is_empty = || async { world.rows("calls").await.is_empty().then_some(()) };
    eventually("the log to expire", is_empty).await;
}

#[tokio::test(start_paused = true)]
async fn removing_a_tenant_erases_its_calls_and_approvals_also_those_still_queued() {
    let world = World::in_memory();
    let (process, other) = (world.open().await, world.open().await);
    with_box(&world, &process, Writes::Ask).await;
    held(&process, "stored").await;
    logged(&process.tenant.calls(), 1).await;
    let slow = process.store.intercept(|call| call.writes("calls")).hold();
    held(&process, "queued").await;
    slow.wait_for_hits(1).await;

    other.manager.remove_tenant("default").await.unwrap();
    slow.release();
    process.manager.shutdown().await;

    assert!(world.rows("calls").await.is_empty() && world.rows("approval").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_tenant_can_have_less_kept_in_every_process() {
    let world = World::in_memory();
    let (process, other) = (keeping_all(&world).await, world.open().await);
    with_box(&world, &process, Writes::Allow).await;

    other
        .tenant
        .limit_call_log(CallDetail::Summary)
        .await
        .unwrap();
    process.call("box_fail", saying("private")).await.unwrap();
    let call = logged(&other.tenant.calls(), 1).await.remove(0);
    assert_eq!(
        (call.arguments, call.result, call.error),
        (None, None, None)
    );

    other.tenant.limit_call_log(CallDetail::Off).await.unwrap();
    echo(&process, "hi").await.unwrap();
    process.manager.shutdown().await;
    logged(&other.tenant.calls(), 1).await;
}

#[tokio::test]
async fn a_persons_own_store_keeps_contents_encrypted_out_of_the_feed_and_across_a_rekey() {
    let world = World::on_disk().await;
    let builder = || {
        Manager::builder()
            .home(world.folder().join("own"))
            .answer_callbacks(false)
    };
    let manager = builder().build().await.unwrap();
    let store = world.folder().join("own/mcpkeep.db");
    let store = mcpkeep::store::SqliteStore::open(&store, world.clock.clone())
        .await
        .unwrap();
    let store: &dyn mcpkeep::Store = &store;
    for tenant in ["default", "bob"] {
        manager.add_tenant(tenant).await.unwrap();
    }
    let head = store.head().await.unwrap();
    for tenant in ["default", "bob"] {
        let agent = manager.tenant(tenant).unwrap().agent("default").unwrap();
        agent.call("box_echo", saying("private")).await.unwrap_err();
    }
    manager.shutdown().await;

    let (changes, cursor) = (Vec::new(), head);
    let feed = store.changes(head, Duration::ZERO).await.unwrap();
    assert_eq!(feed, Changes::Since { changes, cursor });
    for row in store.scan(&Scan::kind("calls")).await.unwrap() {
        let sealed = String::from_utf8_lossy(row.value.secret.as_ref().unwrap()).into_owned();
        assert!(!format!("{row:?} {sealed}").contains("private"));
    }
    builder().rekey(Some(KeyPlace::File)).await.unwrap();
    let manager = builder().build().await.unwrap();
    let calls = logged(&manager.calls(), 2).await;
    let kept = Vec::from_iter(calls.iter().map(|it| (&*it.tenant, it.arguments.is_some())));
    assert_eq!(kept, [("default", true), ("bob", false)]);
    let bobs = manager.tenant("bob").unwrap().calls();
    assert_eq!(
        bobs.get(&calls[0].id).await.unwrap_err().code(),
        Code::UnknownCall
    );
}
