//! Polling a request's work only when something has woken it.
//!
//! hyper polls a response again for every event on its connection, and a relayed call is deep.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// Serves one connection, whose requests come one after another.
pub(super) struct Gate {
    bell: Arc<Bell>,
    waker: Waker,
}

#[derive(Default)]
struct Bell {
    has_rung: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.has_rung.store(true, Ordering::SeqCst);
        self.task.wake();
    }
}

impl Gate {
    pub fn new() -> Self {
        let bell = Arc::<Bell>::default();
        let waker = bell.clone().into();
        Self { bell, waker }
    }

    pub async fn run<F: Future>(&self, mut work: Pin<&mut F>) -> F::Output {
        let Bell { has_rung, task } = &*self.bell;
        has_rung.store(true, Ordering::SeqCst);
        poll_fn(|context| {
            task.register(context.waker());
            match has_rung.swap(false, Ordering::SeqCst) {
                true => work.as_mut().poll(&mut Context::from_waker(&self.waker)),
                false => Poll::Pending,
            }
        })
        .await
    }
}

#[test]
fn work_is_polled_at_first_and_then_only_when_it_is_woken() {
    use std::pin::pin;
    use std::sync::mpsc::channel;

    use futures_util::FutureExt;

    let (gate, (polled, polls)) = (Gate::new(), channel());
    let work = pin!(poll_fn(|context| {
        polled.send(context.waker().clone()).unwrap();
        Poll::<()>::Pending
    }));
    let mut running = pin!(gate.run(work));
    for _ in 0..2 {
        for _ in 0..3 {
            assert!(running.as_mut().now_or_never().is_none());
        }
        let wakers: Vec<_> = polls.try_iter().collect();
        assert_eq!(wakers.len(), 1);
        wakers[0].wake_by_ref();
    }
}
