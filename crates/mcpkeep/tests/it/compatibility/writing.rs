//! Writing this version's fixtures. scripts/write-fixtures runs it.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcpkeep::{Agent, ManagerBuilder, ServerSpec};
use mcpkeep_server::{ApiKeys, KeyOptions, KeyScope};
use mcpkeep_testkit::{TestIssuer, TestServer, Tool};
use serde_json::json;
use tempfile::TempDir;

use super::facts::{Facts, Grant, SignIn, contents};
use super::*;
use crate::oauth::scene::{link_of, parameter};
use crate::world::{TIMEOUT, spec};

const KEY_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

#[tokio::test]
#[ignore = "writes into the source tree: run scripts/write-fixtures"]
async fn write_this_versions_fixtures() {
    let pg_dump = std::env::var_os("MCPKEEP_TEST_PG_DUMP").expect("the path of pg_dump");
    let (version, home) = (this_version(), TempDir::new().unwrap());
    fs::create_dir(&version).expect("a released fixture is never replaced");

    let world = World::in_memory();
    let facts = populate(&world, || on_sqlite(&world, home.path())).await;
    facts.write(&version.join(SQLITE_FACTS));
    assert!(!home.path().join("mcpkeep.db-wal").exists());
    for file in [SQLITE_FILE, KEY_FILE] {
        fs::write(
            version.join(file),
            fs::read(home.path().join(file)).unwrap(),
        )
        .unwrap();
    }

    let (world, database) = (World::in_memory(), PostgresDatabase::new().await);
    let facts = populate(&world, || on_postgres(&world, &database, &version)).await;
    facts.write(&version.join(POSTGRES_FACTS));
    let dumped = Command::new(pg_dump)
        .args(["--schema=mcpkeep", "--inserts", "--no-owner", &database.url])
        .output()
        .unwrap();
    assert!(dumped.status.success(), "{dumped:?}");
    let dump = portable(str::from_utf8(&dumped.stdout).unwrap());
    fs::write(version.join(POSTGRES_DUMP), dump).unwrap();
}

/// Without comments, psql's own commands, and a setting that servers before 17 lack.
fn portable(dump: &str) -> String {
    let dropped = ["--", "\\", "SET transaction_timeout"];
    let is_kept = |line: &&str| !line.is_empty() && !dropped.iter().any(|d| line.starts_with(d));
    let lines = dump.lines().filter(is_kept);
    lines.flat_map(|line| [line, "\n"]).collect()
}

async fn populate(world: &World, builder: impl Fn() -> ManagerBuilder) -> Facts {
    let manager = builder().build().await.unwrap();
    let agent = manager.tenant(TENANT).unwrap().agent(AGENT).unwrap();
    add_servers_without_sign_in(world, &manager, &agent).await;
    let (grant, sign_in) = add_servers_with_sign_in(world, &manager, &agent).await;

    let (tenant, agent) = (TENANT.to_owned(), AGENT.to_owned());
    let of_tenant = KeyScope::Tenant {
        tenant: tenant.clone(),
    };
    let mut keys = BTreeMap::new();
    for scope in [
        KeyScope::Admin,
        of_tenant,
        KeyScope::Agent { tenant, agent },
    ] {
        let mut options = KeyOptions::default();
        (options.name, options.expires_in) = (Some("a laptop".into()), Some(KEY_LIFE));
        let made = ApiKeys::new(&manager)
            .create_with(scope.clone(), options)
            .await
            .unwrap();
        keys.insert(made.key.expose().to_owned(), json!(scope));
    }
    let revoked = ApiKeys::new(&manager)
        .create(KeyScope::Admin)
        .await
        .unwrap();
    let platform = Some(platform::write(world, &manager, revoked.key.expose()).await);
    ApiKeys::new(&manager).revoke(&revoked.id).await.unwrap();
    let sealed = URL_SAFE_NO_PAD.encode(manager.db().seal("fixture", b"brought back"));
    manager.shutdown().await;

    let manager = builder().build().await.unwrap();
    let contents = contents(&manager).await;
    manager.shutdown().await;
    Facts {
        grant,
        sign_in,
        keys,
        revoked_key: revoked.key.expose().to_owned(),
        sealed,
        platform,
        contents,
    }
}

async fn add_servers_without_sign_in(world: &World, manager: &Manager, agent: &Agent) {
    let tools = ["denied", "switched_off"].map(Tool::named);
    let builder = TestServer::builder().tools(tools).tool(Tool::echo());
    let open = world.server("open", builder).await;
    let mut with_options = spec(&open).with_header("X-Team", "a secret");
    (with_options.deny_tools, with_options.pin_tools) = (vec!["den*".into()], true);
    with_options.timeout = Some(45.0);
    with_options.ask_tools = vec!["switched*".into()];
    agent.add("open", with_options).await.unwrap();
    let switching = agent.set_tool_enabled("open", "switched_off", false);
    switching.await.unwrap();

    agent.add("disabled", spec(&open)).await.unwrap();
    agent.disable("disabled").await.unwrap();

    let mut local = ServerSpec::local("some-server", ["--flag"]).with_env("TOKEN", "${SOME_TOKEN}");
    (local.lazy, local.inherit_env) = (true, true);
    local.disabled = true;
    let other = manager
        .tenant("b\u{f6}b")
        .unwrap()
        .agent("default")
        .unwrap();
    let set = [("local", local.trusted()), ("applied", spec(&open))];
    other.reconcile(set).await.unwrap();
    other.wait_settled(TIMEOUT).await.unwrap();
}

async fn add_servers_with_sign_in(
    world: &World,
    manager: &Manager,
    agent: &Agent,
) -> (Grant, SignIn) {
    let issuer = TestIssuer::builder().impose_client_secret("client_secret_post");
    let issuer = world.issuer("login", issuer).await;
    let server = TestServer::builder().protected_by(&issuer);
    let server = world.server("mcp", server).await;
    let begin = async |name| {
        let link = link_of(&agent.add(name, spec(&server)).await.unwrap());
        let client_id = parameter(link.url(), "client_id").unwrap();
        let client = issuer.clients().into_iter().find(|c| c.id == client_id);
        SignIn {
            link: link.url().to_owned(),
            callback: world.browser().approve(link.url()).await,
            client_secret: client.unwrap().secret.unwrap(),
        }
    };
    let finished = begin("signed-in").await;
    manager.complete_sign_in(&finished.callback).await.unwrap();
    let issued = issuer.grants().remove(0);
    let grant = Grant {
        client_id: issued.client_id,
        client_secret: finished.client_secret,
        access_token: issued.access_token,
        refresh_token: issued.refresh_token.unwrap(),
    };
    (grant, begin("pending").await)
}
