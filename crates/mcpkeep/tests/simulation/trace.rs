//! What a run leaves behind: a line for each thing that happened, and counts of what it exercised.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};
use std::time::Duration;

use parking_lot::Mutex;

/// Static, so that the panic hook can print it.
static TRACE: Mutex<String> = Mutex::new(String::new());

pub fn note(now: Duration, what: impl Display) {
    let what = what.to_string();
    writeln!(TRACE.lock(), "{:8.3} {what}", now.as_secs_f64()).unwrap();
}

pub fn so_far() -> String {
    TRACE.lock().clone()
}

#[derive(Default)]
pub struct Tally(BTreeMap<String, u64>);

impl Tally {
    pub fn count(&mut self, what: &str) {
        self.add(what, 1);
    }

    pub fn add(&mut self, what: &str, amount: u64) {
        match self.0.get_mut(what) {
            Some(count) => *count += amount,
            None => drop(self.0.insert(what.to_owned(), amount)),
        }
    }

    pub fn has(&self, what: &str) -> bool {
        self.0.get(what).is_some_and(|count| *count > 0)
    }

    pub fn absorb(&mut self, other: Self) {
        for (what, amount) in other.0 {
            self.add(&what, amount);
        }
    }

    /// The last line of a trace.
    pub fn line(&self) -> String {
        serde_json::to_string(&self.0).unwrap()
    }

    pub fn read(trace: &str) -> Self {
        let line = trace.lines().last().expect("a trace");
        Self(serde_json::from_str(line).expect("a tally"))
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0.iter()).try_for_each(|(what, count)| writeln!(f, "{count:>12} {what}"))
    }
}
