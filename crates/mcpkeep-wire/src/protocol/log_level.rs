//! How severe a log message is.

/// A syslog severity. More severe ones compare greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogLevel(usize);

const NAMES: [&str; 8] = [
    "debug",
    "info",
    "notice",
    "warning",
    "error",
    "critical",
    "alert",
    "emergency",
];

impl LogLevel {
    /// What a host of the handshake era hears until it asks for another level.
    pub const INFO: Self = Self(1);

    /// The level of that name, if the protocol has one.
    pub fn parse(name: &str) -> Option<Self> {
        NAMES.iter().position(|known| *known == name).map(Self)
    }

    /// Its name in the protocol.
    pub fn as_str(self) -> &'static str {
        NAMES[self.0]
    }
}
