//! A program's own vault or tokens, in place of our store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use mcpkeep::{
    Auth, AuthContext, AuthProvider, Code, DefaultAuthProvider, Error, Result, SavedGrant, Secret,
    TokenSupplier, async_trait,
};
use mcpkeep_testkit::{Reply, Request, SECRET_MARKER, TestIssuer, eventually};
use parking_lot::Mutex;

use super::scene::*;
use crate::world::{Process, REDIRECT_URI};

#[derive(Default)]
struct Vault {
    grant: Mutex<Option<SavedGrant>>,
    saves: AtomicU64,
    down: AtomicBool,
    asked_for: Mutex<Vec<AuthContext>>,
}

impl Vault {
    fn reach(&self) -> Result<parking_lot::MutexGuard<'_, Option<SavedGrant>>> {
        if self.down.load(SeqCst) {
            return Err(Error::new(Code::StoreUnavailable, "the vault is sealed"));
        }
        Ok(self.grant.lock())
    }

    /// Whether the factory was asked since this was last called.
    fn was_asked(&self) -> bool {
        !std::mem::take(&mut *self.asked_for.lock()).is_empty()
    }

    async fn open(self: &Arc<Self>, scene: &Scene) -> Process {
        let vault = self.clone();
        open_with_factory(scene, move |context| {
            vault.asked_for.lock().push(context.clone());
            Ok(Auth::Provider(vault.clone()))
        })
        .await
    }
}

#[async_trait]
impl AuthProvider for Vault {
    async fn load(&self) -> Result<Option<SavedGrant>> {
        Ok(self.reach()?.clone())
    }

    async fn save(&self, data: &Secret, replaces: Option<u64>) -> Result<bool> {
        let mut grant = self.reach()?;
        let is_current = grant.as_ref().map(|saved| saved.version) == replaces;
        if is_current {
            *grant = Some(SavedGrant::new(
                data.clone(),
                self.saves.fetch_add(1, SeqCst),
            ));
        }
        Ok(is_current)
    }

    async fn delete(&self, version: Option<u64>) -> Result<bool> {
        let is_meant = |saved: &mut SavedGrant| version.is_none_or(|it| it == saved.version);
        Ok(self.reach()?.take_if(is_meant).is_some())
    }
}

async fn open_with_factory(
    scene: &Scene,
    factory: impl Fn(&AuthContext) -> Result<Auth> + Send + Sync + 'static,
) -> Process {
    scene
        .world
        .open_with(|builder| builder.auth_factory(factory))
        .await
}

#[tokio::test(start_paused = true)]
async fn one_path_the_factory_serves_add_a_pending_sign_in_restore_a_rebuild_and_removal() {
    let (mut scene, vault) = (Scene::new().await, Arc::<Vault>::default());
    scene.spec.account = Some("work".to_owned());
    let adding = vault.open(&scene).await;
    let link = link_of(&scene.add(&adding).await);
    let context = vault.asked_for.lock()[0].clone();
    let told = [
        context.tenant,
        context.server,
        context.account,
        context.redirect_uri,
    ];
    assert_eq!(told, ["default", NAME, "work", REDIRECT_URI]);
    assert!(vault.was_asked());
    adding.kill();

    let finishing = vault.open(&scene).await;
    scene.sign_in(&finishing, link.url()).await;
    assert!(vault.was_asked());
    finishing.kill();

    scene.expire_token();
    let restored = vault.open(&scene).await;
    echo(&restored).await.unwrap();
    assert!(vault.was_asked());

    let refusal = scene.server.intercept(|_| true).reply(Reply::status(403));
    assert_state(
        &restored.reconnect(NAME).await.unwrap(),
        "failed",
        Code::Forbidden,
    );
    refusal.release();
    vault.was_asked();
    assert!(restored.enable(NAME).await.unwrap().state.is_ready());
    assert!(vault.was_asked());

    let saved = vault.grant.lock().clone().unwrap();
    assert!(
        saved
            .data
            .expose()
            .contains(&scene.issuer.grants()[0].access_token)
    );
    assert!(!scene.world.unsealed().await.contains(SECRET_MARKER));
    restored.kill();

    vault.open(&scene).await.remove(NAME).await.unwrap();
    assert!(vault.grant.lock().is_none() && !scene.issuer.grants()[0].alive);
}

#[tokio::test(start_paused = true)]
async fn outages_lose_nothing_when_the_vault_is_down_and_one_refresh_follows() {
    let (scene, vault) = (Scene::new().await, Arc::<Vault>::default());
    let (first, second) = (vault.open(&scene).await, vault.open(&scene).await);
    scene
        .sign_in(&first, link_of(&scene.add(&first).await).url())
        .await;
    vault.down.store(true, SeqCst);
    scene.expire_token();
    assert_eq!(
        echo(&second).await.unwrap_err().code(),
        Code::StoreUnavailable
    );

    vault.down.store(false, SeqCst);
    tokio::try_join!(echo(&first), echo(&second)).unwrap();
    assert_eq!(scene.issuer.requests_where(Request::is_refresh).len(), 1);

    vault.down.store(true, SeqCst);
    assert!(first.remove(NAME).await.unwrap().cleanup_pending.is_some());
    vault.down.store(false, SeqCst);
    eventually("the vault to be empty", || async {
        vault.grant.lock().is_none().then_some(())
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_dead_ends_when_the_vault_has_lost_the_grant() {
    let (scene, vault) = (Scene::new().await, Arc::<Vault>::default());
    let process = vault.open(&scene).await;
    scene
        .sign_in(&process, link_of(&scene.add(&process).await).url())
        .await;
    *vault.grant.lock() = None;
    scene.expire_token();

    let link = link_from_call(&process, Code::SignInRequired).await;
    assert!(!process.status(NAME).await.unwrap().signed_in);
    scene.sign_in(&process, &link).await;
}

struct Audited(DefaultAuthProvider, Arc<AtomicU64>);

#[async_trait]
impl AuthProvider for Audited {
    async fn load(&self) -> Result<Option<SavedGrant>> {
        self.0.load().await
    }

    async fn save(&self, data: &Secret, replaces: Option<u64>) -> Result<bool> {
        self.1.fetch_add(1, SeqCst);
        self.0.save(data, replaces).await
    }

    async fn delete(&self, version: Option<u64>) -> Result<bool> {
        self.0.delete(version).await
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_provider_can_be_wrapped() {
    let (scene, saves) = (Scene::new().await, Arc::<AtomicU64>::default());
    let counted = saves.clone();
    let process = open_with_factory(&scene, move |context| {
        let audited = Audited(context.default_provider.clone(), counted.clone());
        Ok(Auth::Provider(Arc::new(audited)))
    })
    .await;
    scene
        .sign_in(&process, link_of(&scene.add(&process).await).url())
        .await;
    assert_eq!(saves.load(SeqCst), 1);
    assert!(
        scene
            .world
            .unsealed()
            .await
            .contains(&scene.issuer.grants()[0].access_token)
    );
}

/// Gets a new token from the issuer when it has none, or its own was rejected.
struct Supplier(TestIssuer, Mutex<Option<Secret>>);

#[async_trait]
impl TokenSupplier for Supplier {
    async fn token(&self, rejected: Option<&Secret>) -> Result<Secret> {
        let mut token = self.1.lock();
        token.take_if(|token| Some(&*token) == rejected);
        let new = || self.0.grant("program", &[]).access_token.into();
        Ok(token.get_or_insert_with(new).clone())
    }
}

#[tokio::test(start_paused = true)]
async fn supplied_tokens_are_replaced_on_a_401_and_never_stored() {
    let scene = Scene::new().await;
    let supplier = Arc::new(Supplier(scene.issuer.clone(), Mutex::default()));
    let process = open_with_factory(&scene, move |_| Ok(Auth::Supplier(supplier.clone()))).await;
    assert!(scene.add(&process).await.state.is_ready());
    scene.issuer.expire_access_tokens();
    echo(&process).await.unwrap();

    assert_eq!(
        (scene.issuer.grants().len(), scene.issuer.requests().len()),
        (2, 0)
    );
    assert!(!scene.world.unsealed().await.contains(SECRET_MARKER));
    assert_eq!(
        process.login(NAME).await.unwrap_err().code(),
        Code::SignInUnsupported
    );
    assert_eq!(process.remove(NAME).await.unwrap().cleanup_pending, None);
}

#[tokio::test(start_paused = true)]
async fn a_factory_that_fails_is_the_servers_status() {
    let scene = Scene::new().await;
    let process = open_with_factory(&scene, |_| {
        Err(Error::new(Code::Forbidden, "no such customer"))
    })
    .await;
    assert_says(
        &assert_state(&scene.add(&process).await, "failed", Code::Forbidden),
        "no such customer",
    );
    assert_eq!(scene.server.requests().len(), 0);
}
