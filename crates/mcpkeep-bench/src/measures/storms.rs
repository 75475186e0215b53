//! Many tenants' tokens that all need a refresh at the same moment.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::Bench;
use crate::database::Database;
use crate::origin::Origin;
use crate::report::{Pair, Report};
use crate::subjects::mcpkeep::{Home, Service};
use crate::subjects::platform::{for_tenants, serve_tenants, signed_in};

/// mcpkeep does not refresh a token that is rejected sooner than this after it was issued.
const NEW_TOKEN_AGE: Duration = Duration::from_secs(10);

/// Makes one call for each tenant, all at once. Returns how many worked.
async fn call_all(service: &Service, tenants: usize) -> usize {
    let call = async |tenant| service.api().await?.echo(&format!("t{tenant}"), "s").await;
    join_all((0..tenants).map(call))
        .await
        .iter()
        .flatten()
        .count()
}

/// Another replica, which is connected to every tenant's server.
async fn second_replica(home: &Home, tenants: usize) -> Result<Service> {
    let service = serve_tenants(home, &[]).await?;
    for_tenants(&service, tenants, async |api, tenant| {
        api.echo(tenant, "s").await
    })
    .await?;
    Ok(service)
}

pub async fn outage(_: &Bench, report: &mut Report) -> Result<()> {
    const TENANTS: usize = 300;
    let (database, origin) = (Database::new().await?, Origin::start()?);
    let home = database.home()?;
    let first = signed_in(&home, &origin, TENANTS).await?;
    let second = second_replica(&home, TENANTS).await?;
    database.delay_commits(10).await?;

    origin.state().provider.epoch += 1;
    let outage = async {
        origin
            .until("refreshes", |it| it.provider.refreshes >= TENANTS * 9 / 10)
            .await?;
        // The replies wait until the database is gone, so that some certainly cannot be stored.
        origin.state().held_path = Some("/token");
        origin
            .until("a held reply", |it| it.unanswered >= 8)
            .await?;
        database.control("crash").await?;
        origin.state().held_path = None;
        sleep(Duration::from_secs(10)).await;
        database.control("start").await?;
        anyhow::Ok(call_all(&second, TENANTS).await)
    };
    tokio::join!(call_all(&first, TENANTS), outage).1?;

    let lost = TENANTS - call_all(&second, TENANTS).await;
    let sent_again = origin.state().provider.spent_tokens_sent;
    let trial = "300 refreshes and a 10 s outage of the database";
    report.at_most(
        &format!("{trial}: spent tokens sent"),
        "",
        sent_again as f64,
        0.0,
    );
    report.at_most(&format!("{trial}: sign-ins lost"), "", lost as f64, 0.0);
    Ok(())
}

pub async fn crash(_: &Bench, report: &mut Report) -> Result<()> {
    let database = Database::new().await?;
    database.delay_commits(10).await?;
    for (trial, home, tenants) in [
        ("200 refreshes on PostgreSQL", database.home()?, 200),
        ("1,500 refreshes on SQLite", Home::new(None)?, 1500),
    ] {
        let origin = Origin::start()?;
        let victim = signed_in(&home, &origin, tenants).await?;
        origin.state().provider.epoch += 1;
        // The worst moment is when it has sent all that it will, and can store no reply.
        let stalling = async {
            origin
                .until("refreshes", |it| it.provider.refreshes >= tenants / 2)
                .await?;
            origin.state().held_path = Some("/token");
            sleep(Duration::from_secs(2)).await;
            anyhow::Ok(())
        };
        tokio::select! {
            served = call_all(&victim, tenants) => anyhow::bail!("only {served} calls worked"),
            stalled = stalling => stalled?,
        }
        victim.process.stop().await?;
        origin.state().held_path = None;

        let lost = tenants - call_all(&serve_tenants(&home, &[]).await?, tenants).await;
        let ended = origin.state().provider.ended_grants();
        ensure!(
            lost == ended,
            "{lost} calls failed, and {ended} grants have ended"
        );
        report.at_most(
            &format!("`kill -9` during {trial}: sign-ins lost"),
            "",
            lost as f64,
            32.0,
        );
    }
    Ok(())
}

pub async fn replicas(_: &Bench, report: &mut Report) -> Result<()> {
    const TENANTS: usize = 1500;
    let (database, origin) = (Database::new().await?, Origin::start()?);
    let home = database.home()?;
    let first = signed_in(&home, &origin, TENANTS).await?;
    let second = second_replica(&home, TENANTS).await?;
    database.delay_commits(8).await?;

    let storm = async |other: &Service| {
        origin.state().provider.epoch += 1;
        let began = Instant::now();
        let served = tokio::join!(call_all(&first, TENANTS), call_all(other, TENANTS));
        (
            began.elapsed().as_secs_f64(),
            2 * TENANTS - served.0 - served.1,
        )
    };
    let (with_two, failed_with_two) = storm(&second).await;
    second.process.stop().await?;
    sleep(NEW_TOKEN_AGE).await;
    let (with_one, failed_with_one) = storm(&first).await;

    let refreshes = origin.state().provider.refreshes;
    ensure!(refreshes <= 2 * TENANTS, "there were {refreshes} refreshes");
    let pair = Pair {
        unit: "s",
        ours: with_two,
        other: ("one replica", with_one),
    };
    report.ratio("1,500 refreshes on two replicas: time", pair, 1.0);
    let failed = (failed_with_two + failed_with_one) as f64;
    report.at_most("1,500 refreshes: calls that failed", "", failed, 0.0);
    Ok(())
}
