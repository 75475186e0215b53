//! Exit codes.

use std::process::ExitCode;

use mcpkeep::{Class, Code};

use super::Signal;

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    SignInNeeded = 3,
    Unavailable = 4,
    Interrupted = 130,
    Terminated = 143,
}

impl From<Code> for Exit {
    fn from(code: Code) -> Self {
        match (code, code.class()) {
            // After these the tool may have run, so a script must not take them for an outage and
            // call again.
            (Code::Rpc | Code::InputRequired | Code::OutcomeUnknown | Code::MessageTooLarge, _) => {
                Self::Failed
            }
            (
                Code::StoreUnavailable
                | Code::StoreReadOnly
                | Code::StoreCorrupt
                | Code::StoreTooNew
                | Code::UnreadableRecord
                | Code::Closed
                | Code::Internal,
                _,
            ) => Self::Failed,
            (Code::NotAllowed, _) | (_, Class::Input) => Self::BadInput,
            (_, Class::SignIn) => Self::SignInNeeded,
            _ => Self::Unavailable,
        }
    }
}

impl From<Signal> for Exit {
    fn from(signal: Signal) -> Self {
        match signal {
            Signal::Interrupt => Self::Interrupted,
            Signal::Terminate => Self::Terminated,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[test]
fn the_docs_give_every_code_with_its_exit_code() {
    use std::collections::HashSet;

    let page = include_str!("../../../../docs/errors.md");
    let rows = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once("` | "));
    let documented: HashSet<_> = rows
        .map(|(code, rest)| (code, rest[..1].parse().unwrap()))
        .collect();
    let real: HashSet<_> = Code::ALL
        .iter()
        .map(|code| (code.as_str(), Exit::from(*code) as u8))
        .collect();
    let wrong: Vec<_> = real.symmetric_difference(&documented).collect();
    assert!(wrong.is_empty(), "docs/errors.md is out of date: {wrong:?}");
}
