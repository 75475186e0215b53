use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::task::yield_now;
use tokio::time::timeout;

use super::Resource::{Lists, Replies};
use super::*;

const MIB: usize = 1 << 20;
const MESSAGE: usize = 4 * MIB;
const TOTAL: usize = Budget::MIN_MESSAGES / 3 * MESSAGE;

fn process() -> Budget {
    Budget::new(Some(3 * TOTAL), None)
}

/// Reads a message whose length is not known beforehand, a chunk at a time.
async fn read(budget: &Budget, length: usize) -> Bytes {
    let mut charge = budget.charge(Replies, 0);
    for read in (0..length).step_by(100_000) {
        charge.cover(read, MESSAGE).await;
        yield_now().await;
    }
    charge.attach(vec![0; length].into())
}

#[test]
fn a_tenant_gets_half_of_what_the_others_leave() {
    let process = process();
    let take_all = |name| {
        let tenant = process.for_tenant(name);
        Vec::from_iter(std::iter::from_fn(|| tenant.try_charge(Lists, MIB).ok()))
    };
    let taken = ["a", "b", "a", "c"].map(take_all);
    assert_eq!(taken.each_ref().map(Vec::len), [8, 4, 0, 2]);
    drop(taken);
    assert_eq!(process.used(Lists), 0);
}

#[tokio::test(start_paused = true)]
async fn unread_messages_stop_their_own_tenant_only_and_until_they_are_dropped() {
    let process = process();
    let (greedy, other) = (process.for_tenant("greedy"), process.for_tenant("other"));
    let mut unread = Vec::new();
    while let Ok(message) = timeout(Duration::from_secs(1), read(&greedy, MESSAGE)).await {
        // A part keeps the whole in memory.
        unread.push(message.slice(..1));
    }
    assert_eq!(process.used(Replies), TOTAL / 2);
    assert_eq!(read(&other, MESSAGE).await.len(), MESSAGE);

    let mut waiting = Box::pin(read(&greedy, MESSAGE));
    assert!((&mut waiting).now_or_never().is_none());
    unread.clear();
    assert_eq!(waiting.await.len(), MESSAGE);
}

#[tokio::test(start_paused = true)]
async fn many_messages_at_once_all_finish_within_the_total() {
    let process = process();
    let one = async |number: usize| {
        let tenant = process.for_tenant(&(number % 3).to_string());
        let _message = read(&tenant, MESSAGE - number).await;
        assert!(process.used(Replies) <= TOTAL);
        tokio::time::sleep(Duration::from_millis(1)).await;
    };
    let all = join_all((0..200).map(one));
    timeout(Duration::from_secs(60), all).await.unwrap();
    assert_eq!(process.used(Replies), 0);
}
