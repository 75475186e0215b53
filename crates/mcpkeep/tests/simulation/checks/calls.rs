//! At most once, and faithful relay.

use std::collections::BTreeSet;

use mcpkeep::{Code, Result};

use crate::errand::{Answer, arguments_of};

#[derive(Default)]
pub struct Calls {
    ran: BTreeSet<usize>,
    /// Their callers were told that they did not run.
    refused: BTreeSet<usize>,
}

impl Calls {
    pub fn check_run(&mut self, call: usize) {
        assert!(self.ran.insert(call), "at most once: #{call} ran twice");
        self.check_refusal(call);
    }

    /// Says what to count it as.
    pub fn check_answer(&mut self, call: usize, answer: &Result<Answer>) -> &'static str {
        match answer {
            Ok(answer) => {
                let result = answer.result.as_deref().unwrap_or_default();
                let is_same = result.contains(&arguments_of(call));
                assert!(is_same, "faithful relay: #{call} gave {result}");
                "calls answered"
            }
            Err(error) if error.code() == Code::OutcomeUnknown => "calls of unknown outcome",
            Err(_) => {
                self.refused.insert(call);
                self.check_refusal(call);
                "calls refused"
            }
        }
    }

    fn check_refusal(&self, call: usize) {
        assert!(
            !(self.ran.contains(&call) && self.refused.contains(&call)),
            "at most once: #{call} ran, and its caller was told otherwise"
        );
    }
}
