//! Polling a request's future only when something that it waits for has woken it.
//!
//! A connection's task wakes itself twice for each call: when hyper hands the body over, and when the
//! reply passes through a channel. The first would poll every layer of the call for nothing.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

struct Signal {
    is_woken: AtomicBool,
    /// Waking empties it. So a future that wakes itself and then ends does not wake the task.
    task: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.task.wake();
    }
}

/// It takes a pinned future, since a large one would be copied.
pub(super) async fn poll_when_woken<F: Future>(mut future: Pin<&mut F>) -> F::Output {
    let signal = Arc::new(Signal {
        is_woken: AtomicBool::new(true),
        task: AtomicWaker::new(),
    });
    let waker = Waker::from(signal.clone());
    poll_fn(|task| {
        if signal.is_woken.swap(false, Ordering::Acquire)
            && let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker))
        {
            return Poll::Ready(output);
        }
        signal.task.register(task.waker());
        if signal.is_woken.load(Ordering::Acquire) {
            signal.task.wake();
        }
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::pin::pin;
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[derive(Default)]
    struct Task(AtomicUsize);

    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn only_wake_ups_that_matter_get_through() {
        let (polls, kept) = (Cell::new(0), RefCell::new(Waker::noop().clone()));
        // It waits in its first poll, yields in its second, and wakes itself as it ends in its third.
        let inner = pin!(poll_fn(|cx| {
            polls.set(polls.get() + 1);
            match polls.get() {
                1 => kept.borrow_mut().clone_from(cx.waker()),
                _ => cx.waker().wake_by_ref(),
            }
            match polls.get() {
                3 => Poll::Ready(()),
                _ => Poll::Pending,
            }
        }));
        let (task, mut outer) = (Arc::<Task>::default(), pin!(poll_when_woken(inner)));
        let waker = Waker::from(task.clone());
        let mut poll = || {
            let is_ready = (outer.as_mut().poll(&mut Context::from_waker(&waker))).is_ready();
            (is_ready, polls.get(), task.0.load(Ordering::Relaxed))
        };
        assert_eq!(poll(), (false, 1, 0));
        assert_eq!(poll(), (false, 1, 0));
        kept.borrow().wake_by_ref();
        assert_eq!(task.0.load(Ordering::Relaxed), 1);
        assert_eq!(poll(), (false, 2, 2));
        assert_eq!(poll(), (true, 3, 2));
    }
}
