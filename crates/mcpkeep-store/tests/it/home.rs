//! A folder with a store in it, and ways to look at it from outside.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::{Error, OsRandom, Result, SystemClock};
use mcpkeep_store::{
    Batch, Cipher, Commit, Expect, Key, KeySource, MasterKey, SqliteStore, Store, Value, Version,
};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, SqliteConnection};
use tempfile::TempDir;

pub struct Home {
    pub path: PathBuf,
    _parent: Option<TempDir>,
}

impl Home {
    /// The folder itself does not exist yet.
    pub fn new() -> Self {
        let parent = TempDir::new().unwrap();
        let path = parent.path().join("my home?");
        let path = if cfg!(windows) {
            parent.path().join("my home")
        } else {
            path
        };
        let _parent = Some(parent);
        Self { path, _parent }
    }

    pub fn at(path: &Path) -> Self {
        let path = path.to_owned();
        Self {
            path,
            _parent: None,
        }
    }

    pub fn database(&self) -> PathBuf {
        self.path.join("store.db")
    }

    pub fn key_file(&self) -> PathBuf {
        self.path.join("master.key")
    }

    pub fn source(&self) -> KeySource {
        KeySource::for_home(&self.path)
    }

    pub fn key(&self) -> KeySource {
        let text = fs::read_to_string(self.key_file()).unwrap();
        KeySource::Given(MasterKey::parse(&text).unwrap())
    }

    pub async fn try_open(&self) -> Result<SqliteStore> {
        SqliteStore::open(&self.database(), Arc::new(SystemClock)).await
    }

    pub async fn open(&self) -> SqliteStore {
        self.try_open().await.unwrap()
    }

    pub async fn connect(&self) -> SqliteConnection {
        fs::create_dir_all(&self.path).unwrap();
        let options = SqliteConnectOptions::new().filename(self.database());
        let options = options
            .create_if_missing(true)
            .busy_timeout(Duration::from_secs(60));
        options.connect().await.unwrap()
    }

    /// Runs statements behind the store's back.
    pub async fn sql(&self, statements: &'static str) {
        let mut connection = self.connect().await;
        connection.execute(statements).await.unwrap();
        connection.close().await.unwrap();
    }

    pub async fn count(&self, query: &'static str) -> i64 {
        let mut connection = self.connect().await;
        let count = sqlx::query_scalar(query).fetch_one(&mut connection).await;
        connection.close().await.unwrap();
        count.unwrap()
    }

    /// Every file but SQLite's shared memory, which holds no data.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(&self.path).unwrap().map(Result::unwrap);
        let names = entries.map(|entry| entry.file_name().into_string().unwrap());
        let read = |name: String| Some((name.clone(), fs::read(self.path.join(name)).ok()?));
        names
            .filter(|name| !name.ends_with("-shm"))
            .filter_map(read)
            .collect()
    }

    pub fn key_files(&self) -> Vec<String> {
        let names = self.files().into_keys();
        let is_key = |name: &String| name.starts_with("master.key");
        names.filter(is_key).collect()
    }

    pub fn holds(&self, bytes: &[u8]) -> bool {
        let has = |file: &Vec<u8>| file.windows(bytes.len()).any(|window| window == bytes);
        self.files().values().any(has)
    }
}

pub fn key(name: &str) -> Key {
    Key::new("server", "tenant", "agent", name)
}

pub fn given() -> KeySource {
    KeySource::Given(MasterKey::generate(&OsRandom))
}

pub async fn apply(store: &dyn Store, build: impl FnOnce(&mut Batch) -> &mut Batch) -> Version {
    let mut batch = Batch::new();
    build(&mut batch);
    match store.commit(batch).await.unwrap() {
        Commit::Applied(version) => version,
        Commit::Conflict => panic!("conflict"),
    }
}

pub async fn put(store: &dyn Store, name: &str, secret: Option<&[u8]>) -> Version {
    let mut value = Value::new("{}");
    value.secret = secret.map(Vec::from);
    apply(store, |b| b.put(key(name), Expect::Any, value)).await
}

pub async fn unlock(store: &dyn Store, source: &KeySource) -> Result<Cipher> {
    Cipher::open(store, source, Arc::new(OsRandom)).await
}

pub async fn rekey(store: &dyn Store, from: &KeySource, to: &KeySource) -> Result<()> {
    mcpkeep_store::rekey(store, from, to, &["server"], Arc::new(OsRandom)).await
}

/// Sets up the store's keys, and keeps a token in it.
pub async fn keep_token(store: &dyn Store, source: &KeySource) -> Cipher {
    let cipher = unlock(store, source).await.unwrap();
    let sealed = cipher.seal(&key("token"), "{}", b"the token");
    put(store, "token", Some(&sealed)).await;
    cipher
}

pub async fn assert_token_opens(store: &dyn Store, source: &KeySource) {
    let read = async || store.get(&key("token")).await.unwrap().unwrap();
    // Another process's rekey may reseal the token, and the keys must be of the same moment.
    let (cipher, record) = loop {
        let record = read().await;
        let cipher = unlock(store, source).await.unwrap();
        if read().await.version == record.version {
            break (cipher, record);
        }
    };
    let token = cipher.unseal(&record.key, "{}", &record.value.secret.unwrap());
    assert_eq!(token.unwrap(), b"the token");
}

pub async fn refusal(store: &dyn Store, source: &KeySource) -> Error {
    unlock(store, source).await.unwrap_err()
}

pub async fn eventually(what: &str, condition: impl AsyncFn() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(120), wait).await;
    assert!(waited.is_ok(), "never happened: {what}");
}
