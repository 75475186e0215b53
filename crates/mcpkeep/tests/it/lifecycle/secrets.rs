//! A spec's secrets reach their server and nothing else.

use mcpkeep::protocol::{Caller, Capabilities, Object, RpcError, Step};
use mcpkeep::{Code, Json};
use mcpkeep_testkit::{Reply, Request};
use serde_json::json;

use super::scene::*;

const MARKER: &str = "hush-7d1f";

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_no_view_error_or_stored_byte_shows_one() {
    for shape in [Shape::Http, Shape::Child] {
        let mut scene = Scene::new(shape).await;
        if let Some(url) = &mut scene.spec.url {
            url.push_str(&format!("?key={MARKER}"));
            scene.spec = scene.spec.with_header("X-Key", MARKER);
        } else {
            scene.spec.args.push(format!("--key={MARKER}"));
            scene.spec = scene.spec.with_env("KEY", MARKER);
        }
        let process = scene.ready().await;
        let mut shown = format!("{:?} {:?}", process.manager, process.spec(NAME).await);
        let mut look = async || {
            let status = process.reconnect(NAME).await.unwrap();
            let (called, steps) = (call(&process, "echo").await, process.diagnose(NAME).await);
            let json = serde_json::to_string(&status).unwrap();
            shown += &format!("{status:?} {json} {called:?} {steps:?}");
        };

        look().await;
        // Error pages and usage messages tend to repeat what they were given.
        let everything = scene.server.intercept(|_| true);
        everything.reply(Reply::text(500, format!("bad key {MARKER}")));
        let complaint = format!("bad key {MARKER}\n");
        scene.world.spawner.install_crashing(NAME, &complaint);
        look().await;
        scene.server.stop().await;
        look().await;

        assert!(!shown.contains(MARKER), "{shown}");
        assert!(scene.world.unsealed().await.contains(MARKER));
        for kind in ["server", "account", "list"] {
            for row in scene.world.rows(kind).await {
                let sealed = String::from_utf8_lossy(row.value.secret.as_ref().unwrap());
                assert!(!format!("{row:?} {sealed}").contains(MARKER));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_when_a_calls_error_echoes_one() {
    let secret = format!("{MARKER}/\"x");
    for shape in Shape::ALL {
        let mut scene = Scene::new(shape).await;
        scene.spec = match scene.spec.url {
            Some(_) => scene.spec.with_header("X-Key", &*secret),
            None => scene.spec.with_env("KEY", &*secret),
        };
        let process = scene.ready().await;
        let calls = scene.server.intercept(Request::is_call);
        let data = json!({"sent": secret, "retry": 5});
        calls.error_with(200, -32000, &format!("bad key {secret}"), data);

        let error = fails_with(Code::Rpc, call(&process, "echo").await);
        assert!(error.message().ends_with("bad key [redacted]"), "{error}");

        let params = Object::new().with("name", Json::of("echo"));
        let caller = Caller::new(Capabilities::none());
        let relay = process.relay(NAME, "tools/call", params, &caller).await;
        let Ok(Step::Reply(Err(relayed))) = relay.unwrap().next().await else {
            panic!("the error was not relayed");
        };
        let hidden = json!({"sent": "[redacted]", "retry": 5});
        let expected = RpcError::new(-32000, "bad key [redacted]").with_data(hidden);
        assert_eq!(relayed, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_a_redirect_to_another_origin_is_not_followed() {
    let mut scene = Scene::new(Shape::Http).await;
    scene.spec = scene.spec.with_header("X-Key", MARKER);
    let process = scene.world.open().await;
    let bystander = scene.add_other(&process, "bystander").await;
    let moved = Reply::redirect(307, bystander.url());
    scene.server.intercept(|_| true).reply(moved);

    let status = scene.add(&process).await;

    let refused = Some(mcpkeep::Code::RedirectRefused);
    assert_eq!(standing(&status), ("failed", refused));
    let leaked = bystander.requests_where(|it| it.header("x-key").is_some());
    assert!(leaked.is_empty());
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_when_one_is_in_the_urls_path() {
    let path = format!("/api/mcp/s/{MARKER}/mcp");
    let scene = Scene::with(Shape::Http, |server| server.path(&path)).await;
    let process = scene.ready().await;
    let mut shown = String::new();
    let mut look = async || {
        let status = process.reconnect(NAME).await.unwrap();
        let (called, steps) = (call(&process, "echo").await, process.diagnose(NAME).await);
        shown += &format!("{status:?} {called:?} {steps:?}");
    };

    look().await;
    let encoded = path.replace('/', "%2F").replace('-', "%2d");
    let echo = Reply::text(404, format!("Cannot POST {path}; see /help?from={encoded}"));
    scene.server.intercept(|_| true).reply(echo);
    look().await;
    scene.server.stop().await;
    look().await;

    assert!(shown.contains("Cannot POST /api/mcp/s/[redacted]/mcp"));
    assert!(!shown.contains("7d1f"), "{shown}");
}

#[tokio::test(start_paused = true)]
async fn secrets_stay_put_when_a_server_decodes_a_header_or_a_child_echoes_its_arguments() {
    for shape in [Shape::Http, Shape::Child] {
        let mut scene = Scene::new(shape).await;
        match shape {
            // `me:hush-7d1f`
            Shape::Http => {
                scene.spec = scene
                    .spec
                    .with_header("Authorization", "Basic bWU6aHVzaC03ZDFm")
            }
            _ => scene
                .spec
                .args
                .push(format!("postgres://me:{MARKER}@db.test/shop")),
        }
        let complaint = format!("wrong password {MARKER}\n");
        scene
            .server
            .intercept(|_| true)
            .reply(Reply::text(500, &complaint));
        scene.world.spawner.install_crashing(NAME, &complaint);

        let shown = format!("{:?}", scene.add(&*scene.world.open().await).await);

        assert!(shown.contains("wrong password [redacted]"), "{shown}");
    }
}
