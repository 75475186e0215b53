//! Servers inside the embedding program.

use std::io;

use mcpkeep::{ByteStream, Code, InProcessServer, ServerSpec, async_trait};
use mcpkeep_testkit::TestServer;

use super::scene::*;
use crate::world::{Process, World};

struct Embedded(TestServer);

#[async_trait]
impl InProcessServer for Embedded {
    async fn connect(&self) -> io::Result<Box<dyn ByteStream>> {
        Ok(Box::new(self.0.connect_stream()))
    }
}

async fn embedding(world: &World, server: &TestServer) -> Process {
    let embedded = Embedded(server.clone());
    let opening = world.open_with(|it| it.in_process_server("notes", embedded));
    opening.await
}

#[tokio::test(start_paused = true)]
async fn one_path_an_in_process_server_is_added_recovered_and_restored_in_both_eras() {
    for builder in [TestServer::builder(), TestServer::builder().stateless()] {
        let (world, server) = (World::in_memory(), builder.build());
        let process = embedding(&world, &server).await;
        let added = process.add(NAME, ServerSpec::in_process("notes")).await;
        assert_ready(&added.unwrap());

        server.drop_streams();
        within(SECOND, process.wait_for_state(NAME, "retrying")).await;
        within(MINUTE, process.wait_for_state(NAME, "ready")).await;

        assert_echoes(&process).await;
        assert_echoes(&*embedding(&world, &server).await).await;
        assert!(world.network.dialled().is_empty() && world.spawner.launches().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn truthful_status_a_process_without_the_server_says_where_it_runs() {
    let (world, server) = (World::in_memory(), TestServer::builder().build());
    let (owner, stranger) = (embedding(&world, &server).await, world.open().await);
    let spec = ServerSpec::in_process("notes");
    owner.add(NAME, spec).await.unwrap();

    let error = fails_with(Code::CommandNotFound, call(&stranger, "echo").await);

    assert!(error.message().contains("inside another program"));
    assert_eq!(standing(&stranger.status(NAME).await.unwrap()).0, "failed");
    assert_echoes(&owner).await;
}
