//! Changing the master key: to one that is given, and to a new one in the key file.

use std::fs;
use std::sync::Arc;

use mcpkeep::{Code, KeyPlace, MasterKey, OsRandom, Result, Store};
use mcpkeep_store::{Cipher, KeySource, rekey};
use tempfile::TempDir;

use super::case::{Operation, Outcome, retire};
use super::grants::assert_grant_is_whole;
use crate::oauth::scene::{Scene, echo};
use crate::world::Process;

/// Those of the scene's records that hold its sign-in.
const KINDS: &[&str] = &["grant", "account", "server"];

pub struct RekeyGiven {
    old: MasterKey,
    new: MasterKey,
}

impl Operation for RekeyGiven {
    async fn prepare(scene: &Scene) -> Self {
        retire(scene.signed_in().await).await;
        Self {
            old: scene.world.key.clone(),
            new: MasterKey::generate(&OsRandom),
        }
    }

    async fn run(&self, _: &Scene, process: &Process) -> Result<()> {
        self.resume(process).await
    }

    async fn resume(&self, process: &Process) -> Result<()> {
        let [from, to] = [&self.old, &self.new].map(|key| KeySource::Given(key.clone()));
        rekey(&*process.store, &from, &to, KINDS, Arc::new(OsRandom)).await
    }

    async fn key(&self, scene: &Scene) -> MasterKey {
        the_one_that_opens(scene, [self.old.clone(), self.new.clone()]).await
    }

    async fn check(&self, scene: &Scene, process: &Process, outcome: &Outcome) {
        if !outcome.is_acknowledged {
            self.resume(process).await.unwrap();
        }
        assert_only_key_is(self.new.clone(), scene, process).await;
    }
}

pub struct RekeyFile {
    home: TempDir,
}

impl RekeyFile {
    fn keys_in_files(&self) -> Vec<MasterKey> {
        let files = fs::read_dir(&self.home).unwrap();
        let texts = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
        texts.map(|text| MasterKey::parse(&text).unwrap()).collect()
    }
}

impl Operation for RekeyFile {
    async fn prepare(scene: &Scene) -> Self {
        retire(scene.signed_in().await).await;
        let (home, key) = (TempDir::new().unwrap(), scene.world.key.to_secret());
        fs::write(home.path().join("master.key"), key.expose()).unwrap();
        Self { home }
    }

    async fn run(&self, _: &Scene, process: &Process) -> Result<()> {
        let source = KeySource::file_for_home(self.home.path());
        rekey(&*process.store, &source, &source, KINDS, Arc::new(OsRandom)).await
    }

    /// Any command opens the store first, and then the person repeats the rekey.
    async fn resume(&self, process: &Process) -> Result<()> {
        let source = KeySource::for_home(self.home.path());
        Cipher::open(&*process.store, &source, Arc::new(OsRandom)).await?;
        rekey(&*process.store, &source, &source, KINDS, Arc::new(OsRandom)).await
    }

    async fn key(&self, scene: &Scene) -> MasterKey {
        the_one_that_opens(scene, self.keys_in_files()).await
    }

    async fn check(&self, scene: &Scene, process: &Process, outcome: &Outcome) {
        if !outcome.is_acknowledged {
            self.resume(process).await.unwrap();
        }
        let mut keys = self.keys_in_files();
        assert_eq!(keys.len(), 1, "a key was left behind");
        assert!(self.home.path().join("master.key").exists());
        assert_only_key_is(keys.remove(0), scene, process).await;
    }
}

async fn opens(store: &dyn Store, key: &MasterKey) -> bool {
    let source = KeySource::Given(key.clone());
    let opened = Cipher::open(store, &source, Arc::new(OsRandom)).await;
    let wrong = |error: &mcpkeep::Error| assert_eq!(error.code(), Code::MasterKeyWrong);
    opened.inspect_err(wrong).is_ok()
}

async fn the_one_that_opens(scene: &Scene, keys: impl IntoIterator<Item = MasterKey>) -> MasterKey {
    for key in keys {
        if opens(&*scene.world.store, &key).await {
            return key;
        }
    }
    panic!("no key opens the store");
}

/// The old key opens nothing. The new one opens the grant, and so does a process that was running.
async fn assert_only_key_is(new: MasterKey, scene: &Scene, running: &Process) {
    assert!(!opens(&*scene.world.store, &scene.world.key).await);
    echo(running).await.unwrap();
    let opening = scene
        .world
        .open_with(|b| b.master_key(KeyPlace::Given(new)));
    assert_grant_is_whole(scene, &opening.await).await;
}
