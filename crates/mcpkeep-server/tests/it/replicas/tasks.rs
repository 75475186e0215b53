//! A task's id leads back to its server from any replica, and after a restart.

use crate::host::{Host, Way, text};
use crate::task_server::{Form, OWN_ID, TaskServer};
use crate::world::World;

#[tokio::test]
async fn a_task_that_its_server_stores_outlives_the_process_that_began_it() {
    for way in Way::ALL {
        let mut first = World::new().await;
        let server = TaskServer::start(&first, "box", Form::of(way)).await;
        let mut host = Host::with_tasks(&first, way, None).await;
        let task = host.start_task("box_job").await;
        let second = first.replica().await;
        drop(host);
        first.stop();
        first.stopped().await;
        first.manager.shutdown().await;

        let mut host = Host::with_tasks(&second, way, None).await;
        let status = host.result("tasks/get", task.clone()).await;
        assert_eq!(status["taskId"], task["taskId"]);
        host.result("tasks/cancel", task).await;
        assert_eq!(server.ids("tasks/cancel"), [OWN_ID]);
    }
}

#[tokio::test]
async fn a_task_in_one_replicas_child_is_reached_through_that_replica() {
    for way in [Way::HTTP, Way::STATELESS_HTTP] {
        let holder = World::new().await;
        let server = TaskServer::run(&holder, Form::of(way)).await;
        let replica = holder.replica().await;
        let other_child = Form::of(way).builder().build();
        replica.spawner.install("box", &other_child);
        let mut host = Host::with_tasks(&holder, way, None).await;
        let task = host.start_task("box_job").await;

        server.finish();
        let status = host
            .turn_to(&replica)
            .result("tasks/get", task.clone())
            .await;
        assert_eq!(
            (&status["taskId"], status["status"].as_str()),
            (&task["taskId"], Some("completed"))
        );
        if !way.is_stateless() {
            assert_eq!(
                text(&host.result("tasks/result", task.clone()).await),
                "dug"
            );
            let listed = host.listed("tasks/list", "taskId").await;
            assert_eq!(listed, [task["taskId"].as_str().unwrap()]);
        }
        host.result("tasks/cancel", task).await;
        assert_eq!(server.ids("tasks/cancel"), [OWN_ID]);
        assert!(other_child.rpcs("tasks/cancel").is_empty());
    }
}
