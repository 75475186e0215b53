//! Nothing crosses from one tenant or agent to another.

use mcpkeep::{Code, DEFAULT_NAME};

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn a_server_is_unknown_to_other_agents_and_tenants() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.ready().await;
    let strangers = [
        (DEFAULT_NAME, "other"),
        ("other", DEFAULT_NAME),
        ("Default", DEFAULT_NAME),
        ("%", "%"),
    ];

    for (tenant, agent) in strangers {
        let stranger = process.manager.tenant(tenant).unwrap();
        let stranger = stranger.agent(agent).unwrap();
        assert!(stranger.statuses().await.unwrap().is_empty());
        fails_with(Code::UnknownServer, call(&stranger, "echo").await);
        let error = fails_with(Code::UnknownServer, stranger.remove("doc").await);
        assert!(!error.hint().unwrap().contains(NAME));
    }
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_namesakes_keep_their_own_headers_sessions_and_fates() {
    let scene = Scene::new(Shape::Http).await;
    let process = scene.world.open().await;
    let mut agents = Vec::new();
    // The first two would be one path if their names were only joined.
    for (tenant, agent) in [("a/b", "c"), ("a", "b/c"), ("a", "c")] {
        let agent = process.manager.tenant(tenant).unwrap().agent(agent);
        let key = agents.len().to_string();
        let (agent, spec) = (agent.unwrap(), scene.spec.clone());
        let added = agent.add(NAME, spec.with_header("X-Key", key)).await;
        assert_ready(&added.unwrap());
        agents.push(agent);
    }

    for agent in &agents {
        assert_echoes(agent).await;
    }
    let calls = scene.server.rpcs("tools/call");
    let keys: Vec<_> = calls.iter().filter_map(|it| it.header("x-key")).collect();
    assert_eq!((keys, scene.server.sessions()), (vec!["0", "1", "2"], 3));

    agents[0].disable(NAME).await.unwrap();
    agents[1].remove(NAME).await.unwrap();
    pass(MINUTE).await;
    assert_echoes(&agents[2]).await;
    assert_eq!((scene.handshakes(), scene.server.sessions()), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn handles_on_one_agent_share_its_connection() {
    let scene = Scene::new(Shape::Child).await;
    let manager = scene.world.open().await.manager;
    let handle = || manager.tenant("alice").unwrap().agent("support").unwrap();

    scene.add(&handle()).await;
    pass(MINUTE).await;
    assert_echoes(&handle()).await;

    assert_eq!(scene.world.spawner.launches().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_empty_or_overlong_label_is_refused() {
    let process = crate::world::World::in_memory().open().await;

    for label in [String::new(), "x".repeat(201)] {
        fails_with(Code::InvalidName, process.manager.tenant(&label));
        fails_with(Code::InvalidName, process.tenant.agent(&label));
    }
}
