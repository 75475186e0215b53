//! What to do about an error, as data, so that each surface can word it for its own reader.
//!
//! Build a [`Hint`] with [`hint!`](crate::hint!), and word it by passing a [`Reader`] to
//! [`Worded::worded`].

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// Something that can be done to a server, by a command, a route, a button or a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Sign in.
    SignIn,
    /// Sign in anew, although there is a sign-in.
    SignInAgain,
    /// Sign out.
    SignOut,
    /// Give a bearer token.
    GiveToken,
    /// Make a new connection.
    Reconnect,
    /// Switch it on.
    Enable,
    /// Look at its changed tools, and approve them.
    Approve,
    /// Allow or deny a call that waits for approval.
    Decide,
    /// List the calls that wait for approval.
    ListApprovals,
    /// List the calls in the log.
    ListCalls,
    /// Store its spec again, with changes.
    Edit,
    /// Store another spec in its place.
    Replace,
    /// Remove it.
    Remove,
    /// Find out which step of connecting fails.
    Diagnose,
    /// Read what it has logged.
    ShowLogs,
    /// List its tools.
    ListTools,
    /// List the agent's servers.
    ListServers,
    /// Reconcile with `prune`.
    Prune,
}

/// A piece of a hint's sentence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::From)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Words that suit every reader.
    Text(String),
    /// Becomes a phrase in the imperative.
    #[from]
    Action(Action),
    /// A field of a server's spec, such as `oauth.issuer`. Becomes a noun.
    Field(Cow<'static, str>),
    /// A setting that only the operator has, named after its method on the manager's builder.
    /// Becomes a noun.
    Setting(Cow<'static, str>),
    /// Advice that only the operator can follow, such as setting an environment variable.
    ForOperator(String),
}

impl Part {
    /// A [`Part::Field`].
    pub const fn field(name: &'static str) -> Self {
        Self::Field(Cow::Borrowed(name))
    }

    /// A [`Part::Setting`].
    pub const fn setting(name: &'static str) -> Self {
        Self::Setting(Cow::Borrowed(name))
    }

    /// A [`Part::ForOperator`].
    pub fn for_operator(text: impl Into<String>) -> Self {
        Self::ForOperator(text.into())
    }
}

impl<T: Into<String>> From<T> for Part {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

/// The server that a hint's actions are about. Names that are not known are empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Subject {
    /// The tenant's name.
    pub tenant: String,
    /// The agent's name.
    pub agent: String,
    /// The server's name.
    pub server: String,
}

/// Words the parts of a hint for one kind of reader. `None` means that this reader cannot do it.
pub trait Reader {
    /// A phrase such as "press Connect".
    fn action(&self, action: Action, subject: &Subject) -> Option<String>;

    /// How this reader knows a field of the spec.
    fn field(&self, name: &str) -> Option<String> {
        Some(format!("`{name}`"))
    }

    /// How this reader knows one of the operator's settings.
    fn setting(&self, _name: &str) -> Option<String> {
        None
    }
}

/// The wording that an error has until a surface gives it another.
pub(crate) struct AnyReader;

impl Reader for AnyReader {
    fn action(&self, action: Action, _: &Subject) -> Option<String> {
        let words = match action {
            Action::SignIn => "sign in",
            Action::SignInAgain => "sign in anew",
            Action::SignOut => "sign out",
            Action::GiveToken => "give a token",
            Action::Reconnect => "reconnect",
            Action::Enable => "enable it",
            Action::Approve => "review and approve its tools",
            Action::Decide => "have a person allow it",
            Action::ListApprovals => "list the calls that wait",
            Action::ListCalls => "list the calls",
            Action::Edit => "add it again",
            Action::Replace => "replace it",
            Action::Remove => "remove it",
            Action::Diagnose => "diagnose it",
            Action::ShowLogs => "read its log",
            Action::ListTools => "list its tools",
            Action::ListServers => "list the servers",
            Action::Prune => "reconcile with `prune`",
        };
        Some(words.to_owned())
    }

    fn setting(&self, name: &str) -> Option<String> {
        Some(format!("the manager's `{name}` setting"))
    }
}

/// One or more ways to deal with an error. A reader is shown only those that it can follow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hint(Vec<Vec<Part>>);

/// Makes a [`Hint`] of one sentence from text, [`Action`]s and [`Part`]s.
///
/// ```
/// use mcpkeep_core::hint::Action;
/// let hint = mcpkeep_core::hint!["check the account, then ", Action::Reconnect].or(Action::SignIn);
/// assert!(hint.has(Action::SignIn));
/// ```
#[macro_export]
macro_rules! hint {
    ($($part:expr),+ $(,)?) => {
        $crate::hint::Hint::new(vec![$($crate::hint::Part::from($part)),+])
    };
}

impl Hint {
    /// One sentence.
    pub fn new(parts: Vec<Part>) -> Self {
        Self(vec![parts])
    }

    /// Adds another way.
    #[must_use]
    pub fn or(mut self, other: impl Into<Self>) -> Self {
        self.0.extend(other.into().0);
        self
    }

    /// Whether any of its ways has this action, field or setting.
    pub fn has(&self, part: impl Into<Part>) -> bool {
        let part = part.into();
        self.0.iter().flatten().any(|own| *own == part)
    }

    pub(crate) fn text(&self, reader: &dyn Reader, subject: &Subject) -> String {
        let word = |part: &Part| match part {
            Part::Text(text) => Some(text.clone()),
            Part::Action(action) => reader.action(*action, subject),
            Part::Field(name) => reader.field(name),
            Part::Setting(name) => reader.setting(name),
            // A reader that has one of the operator's settings is the operator.
            Part::ForOperator(text) => reader.setting("root_certificates").map(|_| text.clone()),
        };
        let sentence = |way: &Vec<Part>| way.iter().map(word).collect::<Option<String>>();
        let ways: Vec<_> = self.0.iter().filter_map(sentence).collect();
        match ways.is_empty() {
            true => "ask whoever runs mcpkeep for you".to_owned(),
            false => ways.join("; or "),
        }
    }
}

impl<T: Into<Part>> From<T> for Hint {
    fn from(part: T) -> Self {
        Self::new(vec![part.into()])
    }
}

/// Anything that holds errors, whose hints can be worded for a reader.
pub trait Worded {
    /// The same, with each hint in this reader's words.
    #[must_use]
    fn worded(self, reader: &dyn Reader) -> Self;
}

impl<T: Worded> Worded for Option<T> {
    fn worded(self, reader: &dyn Reader) -> Self {
        self.map(|item| item.worded(reader))
    }
}

impl<T: Worded> Worded for Vec<T> {
    fn worded(self, reader: &dyn Reader) -> Self {
        self.into_iter().map(|item| item.worded(reader)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Code, Error};

    struct Visitor;

    impl Reader for Visitor {
        fn action(&self, action: Action, subject: &Subject) -> Option<String> {
            (action == Action::SignIn).then(|| format!("press Connect on {}", subject.server))
        }
    }

    fn told(hint: Hint) -> String {
        let subject = Subject {
            server: "wiki".into(),
            ..Subject::default()
        };
        let error = Error::new(Code::Tls, "no").with_hint(hint).about(subject);
        error.worded(&Visitor).hint().unwrap().to_owned()
    }

    #[test]
    fn a_reader_is_told_only_the_alternatives_that_it_can_follow() {
        let operators = hint!["raise ", Part::setting("max_message_bytes")];
        let all = operators.clone().or(Action::Diagnose).or(Action::SignIn);

        assert_eq!(told(all.or("wait")), "press Connect on wiki; or wait");
        assert_eq!(told(operators), "ask whoever runs mcpkeep for you");
    }

    #[test]
    fn only_the_operator_gets_advice_for_the_operator() {
        let hint = hint!["wait"].or(Part::for_operator("set NO_PROXY"));
        assert_eq!(
            hint.text(&AnyReader, &Subject::default()),
            "wait; or set NO_PROXY"
        );
        assert_eq!(told(hint), "wait");
    }
}
