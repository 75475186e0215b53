//! Leases.

use std::time::Duration;

use tokio::task::JoinSet;

use super::Subject;
use crate::Lease;

const TTL: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(1);

async fn take(it: &Subject, owner: &str) -> Option<Lease> {
    it.store.acquire("job", owner, TTL).await.unwrap()
}

pub async fn a_lease_has_one_holder_and_is_not_re_entrant(it: &Subject) {
    let first = take(it, "me").await.unwrap();
    assert_eq!((&*first.name, &*first.owner), ("job", "me"));
    assert_eq!(take(it, "me").await, None);
    assert_eq!(take(it, "you").await, None);
    let endless = it.store.acquire("other job", "you", Duration::MAX).await;
    assert!(endless.unwrap().is_some());

    it.store.release(&first).await.unwrap();
    assert!(!it.store.renew(&first, TTL).await.unwrap());
    assert!(take(it, "you").await.unwrap().fence > first.fence);
}

pub async fn a_lease_lasts_until_its_time_is_up(it: &Subject) {
    let first = take(it, "me").await.unwrap();
    it.advance(TTL - TICK).await;
    assert!(it.store.renew(&first, TTL).await.unwrap());
    it.advance(TTL - TICK).await;
    assert_eq!(take(it, "you").await, None);
    it.advance(TICK).await;
    assert!(!it.store.renew(&first, TTL).await.unwrap());
    assert!(take(it, "you").await.unwrap().fence > first.fence);
}

pub async fn a_former_holder_cannot_disturb_the_next(it: &Subject) {
    let former = take(it, "me").await.unwrap();
    it.advance(TTL * 1000).await;
    let next = take(it, "me").await.unwrap();
    assert!(next.fence > former.fence);
    assert!(!it.store.renew(&former, TTL).await.unwrap());
    it.store.release(&former).await.unwrap();
    assert_eq!(take(it, "you").await, None);
    assert!(it.store.renew(&next, TTL).await.unwrap());
}

pub async fn one_of_many_racers_gets_a_lease(it: &Subject) {
    let racers = vec![it.clone(); 16].into_iter().enumerate();
    let racers = racers.map(|(owner, it)| async move { take(&it, &owner.to_string()).await });
    let leases = racers.collect::<JoinSet<_>>().join_all().await;
    assert_eq!(leases.iter().flatten().count(), 1);
}
