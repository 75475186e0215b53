//! Which requests or store calls a scripted fault applies to, and a test's handle to that fault.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::wait_until;

/// A fault in force. Dropping this handle leaves it in force.
#[derive(Clone, Debug, Default)]
pub struct Intercept {
    hits: Arc<AtomicUsize>,
    released: CancellationToken,
}

impl Intercept {
    /// How many times it has applied. An action that does the work first is counted after the work.
    pub fn hits(&self) -> usize {
        self.hits.load(SeqCst)
    }

    /// Waits until it has applied at least `count` times.
    pub async fn wait_for_hits(&self, count: usize) {
        let what = format!("a fault to apply {count} time(s)");
        wait_until(&what, || self.hits() >= count).await;
    }

    /// Ends the fault, and lets go of whatever it holds.
    pub fn release(&self) {
        self.released.cancel();
    }

    pub(crate) fn hit(&self) {
        self.hits.fetch_add(1, SeqCst);
    }

    pub(crate) fn is_released(&self) -> bool {
        self.released.is_cancelled()
    }

    pub(crate) async fn released(&self) {
        self.released.cancelled().await;
    }
}

pub(crate) struct Selector<T> {
    matches: Box<dyn Fn(&T) -> bool + Send + Sync>,
    pub skip: usize,
    pub times: usize,
}

impl<T> Selector<T> {
    pub fn new(matches: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self {
            matches: Box::new(matches),
            skip: 0,
            times: usize::MAX,
        }
    }

    fn takes(&mut self, event: &T) -> bool {
        if self.times == 0 || !(self.matches)(event) {
            return false;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        self.times -= 1;
        true
    }
}

/// Actions of type `A` for events of type `T`.
pub(crate) struct Rules<T, A>(Mutex<Vec<(Selector<T>, A, Intercept)>>);

impl<T, A> Default for Rules<T, A> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T, A: Clone> Rules<T, A> {
    pub fn add(&self, selector: Selector<T>, action: A) -> Intercept {
        let handle = Intercept::default();
        self.0.lock().push((selector, action, handle.clone()));
        handle
    }

    pub fn clear(&self) {
        for (.., handle) in self.0.lock().drain(..) {
            handle.release();
        }
    }

    /// The oldest rule that matches this event.
    pub fn claim(&self, event: &T) -> Option<(A, Intercept)> {
        let mut rules = self.0.lock();
        rules.iter_mut().find_map(|(selector, action, handle)| {
            let takes = !handle.is_released() && selector.takes(event);
            takes.then(|| (action.clone(), handle.clone()))
        })
    }
}

/// The methods that limit a rule, for a builder that has a `selector` field.
macro_rules! limit_methods {
    () => {
        /// Applies to one match only.
        pub fn once(self) -> Self {
            self.times(1)
        }

        /// Applies to this many matches only.
        pub fn times(mut self, times: usize) -> Self {
            self.selector.times = times;
            self
        }

        /// Lets this many matches pass first.
        pub fn skip(mut self, skip: usize) -> Self {
            self.selector.skip = skip;
            self
        }
    };
}
pub(crate) use limit_methods;
