use std::collections::BTreeMap;

use mcpkeep_testkit::{Reply, decline, get, sign_in};
use serde_json::json;

use super::service::{Service, home_with_tools, new_key};
use crate::home::Home;

/// Each series, without the prefix.
async fn scrape(service: &Service, admin: &str) -> BTreeMap<String, f64> {
    let page = service.get("/metrics", &[("authorization", admin)]).await;
    assert!(page.body.ends_with("# EOF\n"), "{}", page.body);
    let samples = page.body.lines().filter(|line| !line.starts_with('#'));
    let parse = |line: &str| {
        let (series, value) = line["mcpkeep_".len()..].rsplit_once(' ').unwrap();
        (series.replace('"', ""), value.parse().unwrap())
    };
    samples.map(parse).collect()
}

/// Those of a family that are not zero.
fn counted(series: &BTreeMap<String, f64>, family: &str) -> Vec<String> {
    let show = |(name, value): (&String, &f64)| {
        let labels = name.strip_prefix(family).filter(|_| *value != 0.0)?;
        Some(format!("{labels} {value}"))
    };
    series.iter().filter_map(show).collect()
}

#[tokio::test]
async fn only_an_admin_key_reads_the_metrics() {
    let home = Home::new();
    let service = Service::start(&home, "--no-auth").await;
    assert_eq!(service.get("/metrics", &[]).await.status, 401);
    for (options, status) in [("", 403), ("--for-agent default", 403), ("--admin", 200)] {
        let key = new_key(&home, options).await.1;
        let page = service.get("/metrics", &[("authorization", &key)]).await;
        assert_eq!(page.status, status, "{options}");
    }
}

#[tokio::test]
async fn calls_and_servers_are_counted_in_series_that_were_there_from_the_start() {
    let (home, server) = home_with_tools().await;
    home.json(format!("add off {}", server.url())).await;
    home.json("disable off").await;
    let admin = new_key(&home, "--admin").await.1;
    let service = Service::start(&home, "").await;
    let before = scrape(&service, &admin).await;
    for tool in ["box_echo", "box_fail", "box_made_up"] {
        service.rest(tool, &[], json!({})).await;
        service.mcp(&[], json!({"name": tool})).await;
    }
    let (_, during) = tokio::join!(service.rest("box_gate", &[], json!({})), async {
        server.wait_for_runs("gate", 1).await;
        let during = scrape(&service, &admin).await;
        server.open_gate();
        during
    });
    let after = scrape(&service, &admin).await;

    assert!(before.keys().eq(after.keys()));
    assert_eq!(
        counted(&after, "call_duration_seconds_count"),
        [
            "{outcome=invalid} 2",
            "{outcome=ok} 3",
            "{outcome=tool_error} 2"
        ]
    );
    assert_eq!(
        after["call_duration_seconds_bucket{le=300.0,outcome=ok}"],
        3.0
    );
    assert!(after["call_duration_seconds_sum{outcome=ok}"] > 0.0);
    assert_eq!(
        (during["calls_in_flight"], after["calls_in_flight"]),
        (1.0, 0.0)
    );
    assert!(after["tasks"] > 0.0);
    assert_eq!(
        counted(&after, "servers"),
        ["{state=disabled} 1", "{state=ready} 1"]
    );
}

#[tokio::test]
async fn sign_ins_and_refreshes_are_counted_by_the_process_that_does_them() {
    let (home, server) = Home::with_protected_server().await;
    // These steps are other processes', and so not in the counts.
    home.sign_in().await;
    let (issuer, admin) = (server.issuer(), new_key(&home, "--admin").await.1);
    let service = Service::start(&home, "").await;
    let act = async |action: &str, body| {
        let path = format!("/v1/agents/default/servers/box/{action}");
        service.post(&path, &[], body).await.json()
    };
    let link = async || {
        let status = act("login", json!({"force": true})).await;
        status["auth_url"].as_str().unwrap().to_owned()
    };
    let call = || service.rest("box_echo", &[], json!({}));

    get(&decline(&link().await).await).await;
    sign_in(&link().await).await;
    assert_eq!(call().await.status, 200);
    issuer.expire_access_tokens();
    assert_eq!(call().await.status, 200);
    let counts = scrape(&service, &admin).await;
    assert_eq!(counted(&counts, "refreshes_total"), ["{outcome=renewed} 1"]);
    assert_eq!(
        counted(&counts, "sign_ins_total"),
        [
            "{method=registered_client,step=failed} 1",
            "{method=registered_client,step=finished} 1",
            "{method=registered_client,step=started} 2",
        ]
    );

    let refreshes = issuer.intercept(|request| request.is_refresh());
    refreshes.reply(Reply::oauth_error(400, "invalid_grant"));
    let token = issuer.grant("anyone", &[]).access_token;
    act("token", json!({"token": token})).await;
    sign_in(&link().await).await;
    assert_eq!(call().await.status, 200);
    issuer.expire_access_tokens();
    call().await;
    let counts = scrape(&service, &admin).await;
    assert_eq!(counts["sign_ins_total{method=token,step=finished}"], 1.0);
    assert_eq!(counts["refreshes_total{outcome=refused}"], 1.0);
    assert_eq!(
        counts["call_duration_seconds_count{outcome=needs_auth}"],
        1.0
    );
}
