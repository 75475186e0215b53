//! Stores that earlier versions wrote, which this one must open and use.
//!
//! Each folder in `tests/fixtures` is one version's. docs/compatibility.md says how to add one.

mod facts;
mod platform;
mod reading;
mod writing;

use std::fs;
use std::path::{Path, PathBuf};

use mcpkeep::{KeyPlace, Manager, ManagerBuilder, MasterKey, Proxy};
use mcpkeep_testkit::root_certificate_pem;
use tempfile::TempDir;

use self::facts::Facts;
use crate::postgres_database::PostgresDatabase;
use crate::world::{REDIRECT_URI, World};

const TENANT: &str = "alice";
const AGENT: &str = "support";
const KEY_FILE: &str = "master.key";
const SQLITE_FILE: &str = "mcpkeep.db";
const POSTGRES_DUMP: &str = "postgres.sql";
const SQLITE_FACTS: &str = "sqlite.json";
const POSTGRES_FACTS: &str = "postgres.json";

fn this_version() -> PathBuf {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    fixtures.join(env!("CARGO_PKG_VERSION"))
}

fn every_version() -> Vec<PathBuf> {
    let this = this_version();
    assert!(
        this.exists(),
        "this version has no fixture yet: run scripts/write-fixtures"
    );
    let folders = fs::read_dir(this.parent().unwrap()).unwrap();
    let folders = folders.map(|entry| entry.unwrap().path());
    folders.filter(|path| path.is_dir()).collect()
}

/// Its servers are in memory, so that their URLs and the time are the same in every run.
fn builder(world: &World) -> ManagerBuilder {
    Manager::builder()
        .clock(world.clock.clone())
        .network(world.network.clone())
        .spawner(world.spawner.clone())
        .proxy(Proxy::None)
        .root_certificates(root_certificate_pem())
        .redirect_uri(REDIRECT_URI)
        .answer_callbacks(false)
}

fn on_sqlite(world: &World, home: &Path) -> ManagerBuilder {
    builder(world).home(home).master_key(KeyPlace::File)
}

fn on_postgres(world: &World, database: &PostgresDatabase, version: &Path) -> ManagerBuilder {
    let key = MasterKey::parse(&fs::read_to_string(version.join(KEY_FILE)).unwrap());
    let builder = builder(world).database_url(&database.url);
    builder.master_key(KeyPlace::Given(key.unwrap()))
}

fn copy_of_home(version: &Path) -> TempDir {
    let home = TempDir::new().unwrap();
    for file in [SQLITE_FILE, KEY_FILE] {
        fs::write(
            home.path().join(file),
            fs::read(version.join(file)).unwrap(),
        )
        .unwrap();
    }
    home
}

#[tokio::test]
async fn every_versions_sqlite_store_opens_and_works() {
    for version in every_version() {
        let (world, home) = (World::in_memory(), copy_of_home(&version));
        let facts = Facts::read(&version.join(SQLITE_FACTS));
        reading::open_and_use(&world, on_sqlite(&world, home.path()), facts).await;
    }
}

mod postgres {
    use super::*;

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run `scripts/test postgres`"]
    async fn every_versions_dump_opens_and_works() {
        for version in every_version() {
            let (world, database) = (World::in_memory(), PostgresDatabase::new().await);
            let dump = fs::read_to_string(version.join(POSTGRES_DUMP)).unwrap();
            database.run(&dump).await;
            let facts = Facts::read(&version.join(POSTGRES_FACTS));
            reading::open_and_use(&world, on_postgres(&world, &database, &version), facts).await;
        }
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run `scripts/test postgres`"]
    async fn every_versions_sqlite_store_moves_here_and_works() {
        for version in every_version() {
            let (world, database) = (World::in_memory(), PostgresDatabase::new().await);
            let home = copy_of_home(&version);
            let moved = on_sqlite(&world, home.path()).migrate(&database.url).await;
            moved.unwrap();
            let facts = Facts::read(&version.join(SQLITE_FACTS));
            reading::open_and_use(&world, on_postgres(&world, &database, &version), facts).await;
        }
    }
}
