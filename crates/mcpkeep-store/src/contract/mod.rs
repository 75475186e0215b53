//! Tests that every [`Store`] has to pass. Run them with [`contract_tests!`](crate::contract_tests).

#![allow(
    missing_docs,
    clippy::panic,
    clippy::unwrap_used,
    reason = "these are tests, and their names say what they check"
)]

pub mod batches;
pub mod feed;
pub mod leases;
pub mod races;
pub mod scans;

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpkeep_core::{Clock, Timestamp};

use crate::{Batch, Commit, Expect, Key, Store, Value, Version};

/// Defines one `#[tokio::test]` for each rule of the contract.
///
/// The argument is an async function that takes an `Arc<dyn Clock>` and returns a pair: an `Arc` of
/// an empty store on that clock, and anything that has to outlive the test, such as its folder.
///
/// ```
/// use std::sync::Arc;
///
/// use mcpkeep_core::Clock;
/// use mcpkeep_store::SqliteStore;
/// use tempfile::TempDir;
///
/// async fn open(clock: Arc<dyn Clock>) -> (Arc<SqliteStore>, TempDir) {
///     let folder = TempDir::new().unwrap();
///     let store = SqliteStore::open(&folder.path().join("store.db"), clock).await;
///     (Arc::new(store.unwrap()), folder)
/// }
///
/// mcpkeep_store::contract_tests!(open);
/// # fn main() {}
/// ```
///
/// For leases on a database's own clock, write `contract_tests!(open, set_time)`. That async function
/// takes a reference to the second of the pair and a `Timestamp`, and stops that clock there.
/// Attributes before `open`, such as `#[ignore]`, go on every test.
#[macro_export]
macro_rules! contract_tests {
    ($(#[$attribute:meta])* $open:path) => {
        $crate::contract_tests!($(#[$attribute])* $open, $crate::contract::keep_time);
    };
    ($(#[$attribute:meta])* $open:path, $set_time:path) => {
        $crate::contract_tests!(@each [$(#[$attribute])*] $open, $set_time;
            batches::a_value_comes_back_exactly_as_it_was_put
            batches::keys_that_differ_in_any_part_are_different_records
            batches::a_version_is_never_used_again
            batches::every_expectation_is_checked_by_every_write
            batches::a_conflict_undoes_the_whole_batch
            batches::each_step_sees_the_steps_before_it
            batches::a_batch_that_changes_nothing_uses_no_version
            batches::a_shared_record_goes_with_its_last_user
            batches::racing_writers_lose_no_update
            batches::an_unannounced_batch_is_checked_and_its_records_are_found_and_measured
            races::one_of_two_batches_that_expect_each_other_absent_is_applied
            races::a_shared_record_is_never_deleted_under_a_new_user
            races::readers_of_the_feed_and_a_log_skip_no_racing_commit
            scans::any_character_is_kept_and_sorts_by_its_bytes
            scans::every_shape_of_scan_agrees_with_the_definition
            scans::a_scan_forgets_what_a_record_used_to_be
            scans::a_log_is_read_in_the_order_of_its_commits
            leases::a_lease_has_one_holder_and_is_not_re_entrant
            leases::a_lease_lasts_until_its_time_is_up
            leases::a_former_holder_cannot_disturb_the_next
            leases::one_of_many_racers_gets_a_lease
            feed::the_feed_has_every_put_and_delete_and_nothing_else
            feed::a_waiter_hears_of_a_commit
            feed::pages_are_bounded_and_hold_whole_commits
            feed::a_cursor_from_the_future_is_told_to_start_again
        );
    };
    (@each $attributes:tt $open:path, $set_time:path; $($group:ident::$rule:ident)*) => {
        $($crate::contract_tests!(@one $attributes $open, $set_time; $group::$rule);)*
    };
    (@one [$($attribute:tt)*] $open:path, $set_time:path; $group:ident::$rule:ident) => {
        #[tokio::test]
        $($attribute)*
        async fn $rule() {
            let clock = ::std::sync::Arc::new($crate::contract::ManualClock::default());
            let (store, guard) = $open(clock.clone()).await;
            let guard = ::std::sync::Arc::new(guard);
            let set_time = move |now| {
                let guard = guard.clone();
                async move { $set_time(&*guard, now).await }
            };
            let subject = $crate::contract::Subject::new(store, clock, set_time).await;
            $crate::contract::$group::$rule(&subject).await;
            subject.close().await;
        }
    };
}

/// The `set_time` of a store that reads the clock that it was given.
#[doc(hidden)]
pub async fn keep_time<T>(_: &T, _: Timestamp) {}

/// A clock that moves only when told to.
#[derive(Debug)]
pub struct ManualClock(Mutex<Timestamp>);

impl Default for ManualClock {
    fn default() -> Self {
        Self(Mutex::new(Timestamp::constant(1_800_000_000, 0)))
    }
}

impl ManualClock {
    pub fn set(&self, now: Timestamp) {
        *self.0.lock().unwrap() = now;
    }

    pub fn advance(&self, by: Duration) {
        self.set(self.now() + by);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        *self.0.lock().unwrap()
    }
}

type SetTime = dyn Fn(Timestamp) -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync;

/// An empty store, and the clock that it runs on.
#[derive(Clone)]
pub struct Subject {
    store: Arc<dyn Store>,
    clock: Arc<ManualClock>,
    set_time: Arc<SetTime>,
}

impl Subject {
    pub async fn new<F: Future<Output = ()> + Send + 'static>(
        store: Arc<dyn Store>,
        clock: Arc<ManualClock>,
        set_time: impl Fn(Timestamp) -> F + Send + Sync + 'static,
    ) -> Self {
        set_time(clock.now()).await;
        Self {
            store,
            clock,
            set_time: Arc::new(move |now| Box::pin(set_time(now))),
        }
    }

    async fn advance(&self, by: Duration) {
        self.clock.advance(by);
        (self.set_time)(self.clock.now()).await;
    }

    pub async fn close(self) {
        self.store.close().await;
    }

    async fn commit(&self, build: impl FnOnce(&mut Batch) -> &mut Batch) -> Commit {
        let mut batch = Batch::new();
        build(&mut batch);
        self.store.commit(batch).await.unwrap()
    }

    async fn apply(&self, build: impl FnOnce(&mut Batch) -> &mut Batch) -> Version {
        match self.commit(build).await {
            Commit::Applied(version) => version,
            Commit::Conflict => panic!("the batch should have been applied"),
        }
    }

    async fn put(&self, key: &Key, value: Value) -> Version {
        self.apply(|b| b.put(key.clone(), Expect::Any, value)).await
    }

    async fn body(&self, name: &str) -> Option<String> {
        let record = self.store.get(&key(name)).await.unwrap();
        record.map(|record| record.value.body)
    }
}

fn key(name: &str) -> Key {
    Key::new("kind", "tenant", "agent", name)
}

fn number(body: usize) -> Value {
    Value::new(body.to_string())
}

fn tagged(tag: &str) -> Value {
    let tags = vec![tag.to_owned()];
    Value { tags, ..number(0) }
}
