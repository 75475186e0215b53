//! The real store of one sweep: emptying it between cases, and filling its disk.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mcpkeep::store::{Batch, Changes, Commit, Expect, Record, Scan, Version};
use mcpkeep::store::{PostgresStore, SqliteStore};
use mcpkeep::system::SystemClock;
use mcpkeep::{MasterKey, OsRandom, Store};
use mcpkeep_store::{Cipher, KeySource};
use parking_lot::Mutex;
use sqlx::{Executor, PgConnection};
use tempfile::TempDir;
use tokio::runtime::{Builder, Handle, Runtime};

use super::bridge::{Bridge, wait_for};
use crate::postgres_database::PostgresDatabase;

/// What PostgreSQL raises when it cannot extend a table.
const DISK_FULL: &str = "
    CREATE FUNCTION disk_full() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device';
    END $$";
/// `changes` is written late in a batch, so the batch fails when it is half done.
const FILL: &str = "
    CREATE TRIGGER is_full BEFORE INSERT ON mcpkeep.changes EXECUTE FUNCTION disk_full();
    CREATE TRIGGER is_full BEFORE INSERT OR UPDATE ON mcpkeep.leases EXECUTE FUNCTION disk_full()";
const FREE: &str = "
    DROP TRIGGER IF EXISTS is_full ON mcpkeep.changes;
    DROP TRIGGER IF EXISTS is_full ON mcpkeep.leases";

pub struct Disk {
    pub key: MasterKey,
    pub space: Arc<Space>,
    store: Arc<dyn Store>,
    /// As it was before any case, one of which may have changed the key.
    keyring: Record,
    emptied_at: Mutex<Version>,
    real_time: Runtime,
}

/// A way to make writes fail for lack of room.
pub enum Space {
    /// The limit on the size of this process's files.
    FileSize(TempDir),
    /// A file that takes all the room there is.
    Ballast(TempDir),
    /// A trigger that fails as a full disk does.
    Trigger(Handle, Arc<tokio::sync::Mutex<PgConnection>>),
}

impl Disk {
    pub fn sqlite() -> Self {
        Self::in_folder(TempDir::new().unwrap(), Space::FileSize)
    }

    pub fn sqlite_on_small_file_system(folder: &Path) -> Self {
        Self::in_folder(TempDir::new_in(folder).unwrap(), Space::Ballast)
    }

    fn in_folder(folder: TempDir, space: fn(TempDir) -> Space) -> Self {
        Self::open(async {
            let file = folder.path().join("mcpkeep.db");
            let store = SqliteStore::open(&file, Arc::new(SystemClock)).await;
            (Arc::new(store.unwrap()) as _, space(folder))
        })
    }

    pub fn postgres() -> Self {
        Self::open(async {
            let database = PostgresDatabase::new().await;
            let store = PostgresStore::open(&database.url).await.unwrap();
            let mut connection = database.connect().await;
            connection.execute(DISK_FULL).await.unwrap();
            let space = Space::Trigger(Handle::current(), Arc::new(connection.into()));
            (Arc::new(store) as _, space)
        })
    }

    fn open(opening: impl Future<Output = (Arc<dyn Store>, Space)>) -> Self {
        let mut builder = Builder::new_multi_thread();
        let real_time = builder.worker_threads(1).enable_all().build().unwrap();
        let (store, space) = real_time.block_on(opening);
        let key = MasterKey::generate(&OsRandom);
        let keyring = real_time.block_on(async {
            let source = KeySource::Given(key.clone());
            let cipher = Cipher::open(&*store, &source, Arc::new(OsRandom)).await;
            cipher.unwrap();
            store.scan(&Scan::kind("keyring")).await.unwrap().remove(0)
        });
        Self {
            key,
            space: Arc::new(space),
            store,
            emptied_at: Mutex::new(keyring.version),
            keyring,
            real_time,
        }
    }

    pub fn bridge(&self) -> Arc<Bridge> {
        Bridge::new(self.store.clone(), self.real_time.handle().clone())
    }

    /// Undoes every write. That is far quicker than making a new store.
    pub fn empty(&self) {
        let mut emptied_at = self.emptied_at.lock();
        *emptied_at = self.real_time.block_on(async {
            let page = self.store.changes(*emptied_at, Duration::ZERO).await;
            let Ok(Changes::Since { changes, .. }) = page else {
                panic!("the feed gave {page:?}")
            };
            let mut batch = Batch::new();
            for key in BTreeSet::from_iter(changes.into_iter().map(|change| change.key)) {
                batch.delete(key, Expect::Any);
            }
            let Record { key, value, .. } = self.keyring.clone();
            batch.put(key, Expect::Any, value);
            match self.store.commit(batch).await.unwrap() {
                Commit::Applied(version) => version,
                Commit::Conflict => panic!("a batch that expects nothing met a conflict"),
            }
        });
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.real_time.block_on(self.store.close());
    }
}

impl Space {
    pub fn fill(&self) {
        match self {
            Self::FileSize(folder) => {
                // Room for a page more, so that a commit is torn and not merely refused.
                let log = folder.path().join("mcpkeep.db-wal").metadata();
                limit_file_size(Some(log.unwrap().len() + 5000));
            }
            Self::Ballast(folder) => {
                let mut file = File::create(ballast(folder)).unwrap();
                let written = (0..1 << 14).try_for_each(|_| file.write_all(&[1; 4096]));
                let error = written.expect_err("the file system has over 64 MiB");
                assert_eq!(error.kind(), ErrorKind::StorageFull);
            }
            Self::Trigger(..) => self.run(FILL),
        }
    }

    pub fn free(&self) {
        match self {
            Self::FileSize(_) => limit_file_size(None),
            Self::Ballast(folder) => drop(std::fs::remove_file(ballast(folder))),
            Self::Trigger(..) => self.run(FREE),
        }
    }

    fn run(&self, statements: &'static str) {
        if let Self::Trigger(real_time, connection) = self {
            let connection = connection.clone();
            wait_for(real_time, async move {
                connection.lock().await.execute(statements).await.unwrap();
            });
        }
    }
}

fn ballast(folder: &TempDir) -> PathBuf {
    folder.path().join("ballast")
}

#[cfg(unix)]
fn limit_file_size(bytes: Option<u64>) {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Fsize);
    limit.current = bytes.or(limit.maximum);
    setrlimit(Resource::Fsize, limit).unwrap();
}

#[cfg(not(unix))]
fn limit_file_size(_: Option<u64>) {
    panic!("this system has no limit on file size");
}
