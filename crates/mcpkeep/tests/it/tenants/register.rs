//! Which tenants there are, and how many servers each may have.

use futures_util::future::join_all;
use mcpkeep::{Code, Manager, ServerSpec};
use mcpkeep_server::{ApiKeys, KeyScope};

use crate::world::World;

fn switched_off() -> ServerSpec {
    let mut spec = ServerSpec::remote("https://docs.test/mcp");
    spec.disabled = true;
    spec
}

async fn names(manager: &Manager, after: Option<&str>, limit: usize) -> Vec<String> {
    let tenants = manager.tenants(after, limit).await.unwrap();
    tenants.into_iter().map(|tenant| tenant.name).collect()
}

#[tokio::test(start_paused = true)]
async fn a_tenant_is_entered_by_name_by_its_first_server_or_by_its_first_key() {
    let manager = World::in_memory().open().await.manager;
    let added = manager.add_tenant("carol").await.unwrap();
    let agent = manager.tenant("alice").unwrap().agent("a").unwrap();
    agent.add("docs", switched_off()).await.unwrap();
    let tenant = "bob".to_owned();
    (ApiKeys::new(&manager)
        .create(KeyScope::Tenant { tenant })
        .await)
        .unwrap();
    let reader = manager.tenant("dave").unwrap().agent("a").unwrap();
    reader.statuses().await.unwrap();

    assert_eq!(names(&manager, None, 10).await, ["alice", "bob", "carol"]);
    assert_eq!(names(&manager, Some("alice"), 1).await, ["bob"]);
    assert_eq!(manager.add_tenant("carol").await.unwrap(), added);
    assert_eq!(manager.find_tenant("carol").await.unwrap(), Some(added));
    assert_eq!(manager.find_tenant("dave").await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_servers_holds_across_agents_and_replicas_that_add_at_once() {
    let world = World::in_memory();
    let mut agents = Vec::new();
    for name in ["a", "b", "c", "d", "e", "f"] {
        let replica = world.open_with(|builder| builder.max_tenant_servers(3));
        agents.push(replica.await.tenant.agent(name).unwrap());
    }
    let outcomes = join_all(agents.iter().map(|agent| agent.add("docs", switched_off()))).await;

    let refusals = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    let codes: Vec<_> = refusals.map(mcpkeep::Error::code).collect();
    assert_eq!(codes, [Code::LimitReached; 3]);
    assert_eq!(world.rows("server").await.len(), 3);
    let other = agents[0].manager().tenant("other").unwrap();
    let other = other.agent("a").unwrap();
    other.add("docs", switched_off()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_tenant_at_its_limit_can_still_change_and_swap_servers() {
    let world = World::in_memory();
    let process = (world.open_with(|builder| builder.max_tenant_servers(2))).await;
    let set = |names: &[&str]| -> mcpkeep::ServerSet {
        (names.iter().map(|name| (name.to_string(), switched_off()))).collect()
    };
    process.reconcile(set(&["a", "b"])).await.unwrap();
    process.reconcile(set(&["b", "c"])).await.unwrap();

    let refused = process.reconcile(set(&["c", "d", "e"])).await.unwrap_err();
    assert_eq!(refused.code(), Code::LimitReached);
    let kept = process.statuses().await.unwrap();
    let kept: Vec<_> = kept.iter().map(|status| status.name.as_str()).collect();
    assert_eq!(kept, ["b", "c"]);
}
