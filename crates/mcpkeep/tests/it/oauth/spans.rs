//! Connecting, signing in, refreshing and calling each have a `tracing` span.

use std::collections::BTreeSet;
use std::fmt::Debug;

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::scene::*;

/// The subscriber is global, so this tells our spans from those of other tests.
const TENANT: &str = "traced";

static SEEN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());

struct Recorder;

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        span.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "tenant" && format!("{value:?}").contains(TENANT) {
                SEEN.lock().insert(span.metadata().name());
            }
        });
    }
}

#[tokio::test(start_paused = true)]
async fn each_step_has_a_span_that_names_its_tenant() {
    let recorder = Recorder.with_filter(Targets::new().with_target("mcpkeep", Level::DEBUG));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(recorder)).unwrap();
    let scene = Scene::new().await;
    let process = scene.world.open().await;
    let tenant = process.manager.tenant(TENANT).unwrap();
    let agent = tenant.agent("support").unwrap();

    let link = link_of(&agent.add(NAME, scene.spec.clone()).await.unwrap());
    let callback = scene.approve(link.url()).await;
    tenant.complete_sign_in(&callback).await.unwrap();
    scene.expire_token();
    echo(&agent).await.unwrap();

    let steps = [
        "connect",
        "start_sign_in",
        "complete_sign_in",
        "refresh",
        "call",
    ];
    assert_eq!(*SEEN.lock(), steps.into());
}
