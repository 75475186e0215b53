//! Takes away the randomness that cannot be injected.
//!
//! std's hash keys decide the order of a `HashMap`, and through tokio the order of `select!`'s
//! branches and of a `watch` channel's wake-ups. tokio takes a seed only under `tokio_unstable`. On
//! Linux std links `getrandom` weakly, so that a program can supply it. Elsewhere the simulation
//! runs, and a replay may differ.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

static SEED: AtomicU64 = AtomicU64::new(0);

/// Decides the hash keys of the threads that start from now on.
pub fn fix(seed: u64) {
    SEED.store(seed, SeqCst);
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "nothing else reaches std's hash keys")]
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, _flags: u32) -> isize {
    let bytes = SEED.load(SeqCst).to_le_bytes();
    for index in 0..length {
        // SAFETY: getrandom(2) is given `length` writable bytes.
        unsafe { buffer.add(index).write(bytes[index % bytes.len()]) };
    }
    length as isize
}
