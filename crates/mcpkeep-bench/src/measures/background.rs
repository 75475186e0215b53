//! Work that nobody waits for: revoking, reconnecting, and storing a server's lists.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Bench;
use super::writes::{COMMITS, write_rate};
use crate::database::Database;
use crate::origin::{Origin, State};
use crate::process::eventually;
use crate::report::{Pair, Report};
use crate::subjects::mcpkeep::{Home, Service};
use crate::subjects::platform::{SERVER, for_tenants, serve_tenants, signed_in};

/// Removes the server while its provider is down, which leaves the revocation to the background.
async fn remove_during_outage(service: &Service, tenant: &str) -> Result<()> {
    let removed = service
        .api()
        .await?
        .send("DELETE", SERVER, tenant, &json!({}))
        .await?;
    ensure!(!removed["cleanup_pending"].is_null(), "{removed}");
    Ok(())
}

pub async fn revocations(_: &Bench, report: &mut Report) -> Result<()> {
    const HANGING: usize = 64;
    const REMOVED: usize = 2000;
    let (database, hanging, healthy) = (Database::new().await?, Origin::start()?, Origin::start()?);
    let home = database.home()?;
    let service = signed_in(&home, &hanging, HANGING).await?;
    service.api().await?.sign_in("other", &healthy).await?;
    database.delay_commits(2).await?;

    hanging.state().provider.refuses_revocations = true;
    let tenants: Vec<_> = (0..HANGING).map(|tenant| format!("t{tenant}")).collect();
    try_join_all(tenants.iter().map(|it| remove_during_outage(&service, it))).await?;
    hanging.state().held_path = Some("/revoke");
    hanging
        .until("hanging revocations", |it| it.unanswered == HANGING)
        .await?;

    healthy.state().provider.refuses_revocations = true;
    remove_during_outage(&service, "other").await?;
    healthy.state().provider.refuses_revocations = false;
    let began = Instant::now();
    healthy
        .until("a revocation", |it| it.provider.revocations > 0)
        .await?;
    // The retry is due within two seconds, and due work is looked for once a second.
    let measure = "64 revocations hang at one provider: time to another's retry";
    report.at_most(measure, "s", began.elapsed().as_secs_f64(), 3.2);

    let off = json!({"url": healthy.protected(0)["url"], "disabled": true});
    let set: Value = (0..REMOVED / 20)
        .map(|it| (format!("s{it}"), off.clone()))
        .collect();
    let reconcile = async |set: &Value| {
        for_tenants(&service, 20, async |api, it| {
            api.reconcile(&format!("d{it}"), set).await.map(drop)
        })
        .await
    };
    let accounts =
        "SELECT count(*) FROM mcpkeep.records WHERE kind = 'account' AND tenant LIKE 'd%'";
    reconcile(&set).await?;
    ensure!(database.number(accounts).await? == REMOVED as f64);
    let began = Instant::now();
    reconcile(&json!({})).await?;
    eventually("the clean-ups", async || {
        sleep(Duration::from_millis(200)).await;
        Ok(database.number(accounts).await? == 0.0)
    })
    .await?;
    let pair = Pair {
        unit: "a second",
        ours: REMOVED as f64 / began.elapsed().as_secs_f64(),
        other: ("the rate of writes", write_rate(&database, &service).await?),
    };
    // A clean-up is three writes: taking its lease, its commit, and releasing the lease.
    report.ratio_at_least("Clean-ups of 2,000 accounts meanwhile", pair, 0.33);
    Ok(())
}

pub async fn restart(_: &Bench, report: &mut Report) -> Result<()> {
    const TENANTS: usize = 40;
    const SERVERS_EACH: usize = 50;
    const ALL: usize = TENANTS * SERVERS_EACH;
    const DELAY: Duration = Duration::from_millis(300);
    let (home, mut origin) = (Home::new(None)?, Origin::start()?);
    let service = serve_tenants(&home, &[]).await?;
    let names = (0..SERVERS_EACH).map(|server| format!("s{server}"));
    let set: Value = names
        .map(|name| (name.clone(), origin.streaming(&name)))
        .collect();
    for_tenants(&service, TENANTS, async |api, it| {
        api.reconcile(it, &set).await.map(drop)
    })
    .await?;
    origin
        .until("all streams", |it| it.open_streams == ALL)
        .await?;

    // As behind a balancer: the streams break, but no connection is refused.
    origin.restart(Duration::ZERO).await?;
    origin.state().delay = DELAY;
    let is_back = |it: &State| it.open_streams == ALL && it.listings >= ALL && it.unanswered == 0;
    origin.until("all streams and lists", is_back).await?;
    let without_a_gap = origin.state().most_unanswered;

    origin.restart(Duration::from_secs(1)).await?;
    origin.state().delay = DELAY;
    origin
        .until("the first streams", |it| it.open_streams >= ALL / 10)
        .await?;
    let mut api = service.api().await?;
    let listed = api
        .send("GET", "/v1/agents/default/servers", "t0", &json!({}))
        .await?;
    let mut statuses = listed["servers"].as_array().into_iter().flatten();
    let waiting = statuses.rfind(|status| status["state"] != "ready");
    let waiting = waiting
        .and_then(|it| it["name"].as_str())
        .context("all are ready already")?;
    let began = Instant::now();
    api.echo("t0", waiting).await?;
    let in_the_crowd = began.elapsed().as_secs_f64();
    origin
        .until("all streams", |it| it.open_streams >= ALL)
        .await?;
    let at_once = origin.state().most_unanswered.max(without_a_gap) as f64;

    let began = Instant::now();
    api.add("alone", SERVER, &origin.streaming("s")).await?;
    api.echo("alone", "s").await?;
    let trial = "An origin with 2,000 connections restarts";
    report.at_most(
        &format!("{trial}: requests at once"),
        "",
        at_once,
        ALL as f64 / 4.0,
    );
    let pair = Pair {
        unit: "s",
        ours: in_the_crowd,
        other: ("connecting alone", began.elapsed().as_secs_f64()),
    };
    report.ratio(&format!("{trial}: a waiting call"), pair, 1.5);
    Ok(())
}

pub async fn churn(_: &Bench, report: &mut Report) -> Result<()> {
    let (database, origin) = (Database::new().await?, Origin::start()?);
    let home = database.home()?;
    let service = serve_tenants(&home, &[]).await?;
    origin.state().keeps_changing = true;
    service
        .api()
        .await?
        .add("t0", SERVER, &origin.streaming("s"))
        .await?;
    let before = database.number(COMMITS).await?;
    sleep(Duration::from_secs(15)).await;
    let commits = database.number(COMMITS).await? - before;
    ensure!(
        origin.state().listings > 50,
        "its changes were not followed"
    );
    // Ten changes, and the event that says that it is ready.
    report.at_most(
        "A server keeps changing its tools: commits in 15 s",
        "",
        commits,
        11.0,
    );
    Ok(())
}
