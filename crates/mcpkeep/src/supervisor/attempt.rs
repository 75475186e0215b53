//! One attempt to connect. Add, enable, reconnect and restart all come through here.

use std::sync::Arc;

use mcpkeep_core::lifecycle::{Event, Run};
use mcpkeep_core::{Class, Code, Error, Result};
use mcpkeep_wire::{Connection, Failure, Options, Resource, Wire};
use tracing::Instrument;

use super::children::CountingSpawner;
use super::connection::{self, Signals};
use super::listing::RawLists;
use super::pacing::{StreamPacer, paced};
use super::{ActiveConnection, Plan, Supervisor, challenge, lists, local};

/// Connects, and then monitors the connection until it fails or the supervisor drops this task.
pub(super) async fn run(supervisor: Arc<Supervisor>, run: Run, make_link: bool) {
    supervisor.children.wait().await;
    let key = &supervisor.key;
    let span = tracing::debug_span!(
        "connect",
        tenant = key.tenant,
        agent = key.agent,
        server = key.name
    );
    // Boxed, so that neither a waiting nor a connected server holds the attempt's memory.
    let connecting =
        async { Box::pin(connect(&supervisor, run, make_link).instrument(span)).await };
    match Box::pin(paced(&supervisor, connecting)).await.flatten() {
        Ok(active) => active.monitor(&supervisor).await,
        Err(error) => supervisor.step(Event::Failed(run, error)),
    }
}

async fn connect(
    supervisor: &Arc<Supervisor>,
    run: Run,
    make_link: bool,
) -> Result<Arc<ActiveConnection>> {
    let plan = Plan::of(supervisor).await?;
    // A child has three pipes and a watchdog's, and a URL has its notification stream.
    let files = if plan.remote.is_some() { 1 } else { 4 };
    let files = supervisor.agent.budget.try_charge(Resource::Files, files)?;
    let signals = Arc::new(Signals::default());
    let (connection, lists) = match open_and_list(supervisor, run, &plan, &signals).await {
        Ok(connected) => connected,
        Err(failure) if failure.error.class() == Class::SignIn => {
            Box::pin(challenge::record(supervisor, &plan, &failure, false)).await?;
            return Err(Box::pin(challenge::ask_for_sign_in(
                supervisor,
                &plan,
                make_link,
                failure.error,
            ))
            .await);
        }
        Err(failure) => return Err(reclassify(supervisor, failure.error)),
    };
    Box::pin(lists::store(supervisor, &plan, &lists, &signals)).await;
    if let Some(tokens) = &plan.tokens {
        tokens.note_accepted().await?;
    }
    if let Some(need) = supervisor.intent().binding_need() {
        lists::adopt(supervisor, &mut supervisor.state.lock(), run, lists);
        connection.close().await;
        return Err(Box::pin(challenge::ask_for_sign_in(
            supervisor, &plan, make_link, need,
        ))
        .await);
    }
    let revision = connection.dialect().revision.as_str();
    let mut active = ActiveConnection::new(run, connection, plan, signals, files);
    active.run_mark = local::mark_running(supervisor, &active.plan.row);
    let active = Arc::new(active);
    let mut state = supervisor.state.lock();
    if lists::adopt(supervisor, &mut state, run, lists) {
        (state.connection, state.startup_output) = (Some(active.clone()), None);
        supervisor.step_locked(&mut state, Event::Connected(run, revision));
        // It was started only to learn its lists.
        if state.waits_for_call() {
            supervisor.step_locked(&mut state, Event::WentIdle);
        }
    }
    Ok(active)
}

async fn open_and_list(
    supervisor: &Arc<Supervisor>,
    run: Run,
    plan: &Plan,
    signals: &Arc<Signals>,
) -> Result<(Connection, Arc<RawLists>), Failure> {
    let env = supervisor.env();
    let options = Options {
        remembered: supervisor.listing().raw().map(|lists| lists.dialect),
        capabilities: supervisor.agent.host.capabilities(),
        startup_deadline: plan.spec.startup_deadline(),
        on_event: connection::event_handler(supervisor, run, signals.clone()),
    };
    let spawner = Arc::new(CountingSpawner {
        spawner: env.wire.spawner.clone(),
        counts: [supervisor.children.clone(), env.tasks.clone()],
    });
    let wire = Wire {
        spawner,
        budget: supervisor.agent.budget.clone(),
        pacer: Some(Arc::new(StreamPacer(Arc::downgrade(supervisor)))),
        ..env.wire.clone()
    };
    let target = plan.target(&supervisor.services.settings)?;
    let connection = Connection::open(&wire, target, options).await?;
    match lists::list_all(supervisor, &connection, plan, signals).await {
        Ok(lists) => Ok((connection, lists)),
        Err(failure) => {
            connection.close().await;
            Err(failure)
        }
    }
}

/// Some failures that would be final are worth retrying here.
pub(super) fn reclassify(supervisor: &Supervisor, error: Error) -> Error {
    match error.code() {
        // The server has worked before, so this may be a proxy's 404 during a deployment.
        Code::NotMcp if supervisor.listing().raw().is_some() => error.with_code(Code::ServerError),
        // A server that cannot list its tools now may do so later.
        Code::Rpc => error.with_code(Code::ServerError),
        _ => local::add_hint(supervisor, error),
    }
}
