//! The revisions of the protocol.

use serde::{Deserialize, Serialize};

/// A revision that we speak. Later ones compare greater.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    derive_more::Display,
)]
#[non_exhaustive]
#[display("{}", self.as_str())]
pub enum Revision {
    /// The first, with HTTP+SSE.
    #[serde(rename = "2024-11-05")]
    V2024_11_05,
    /// Brought Streamable HTTP, and batches.
    #[serde(rename = "2025-03-26")]
    V2025_03_26,
    /// Brought elicitation and structured results.
    #[serde(rename = "2025-06-18")]
    V2025_06_18,
    /// The last with a handshake.
    #[serde(rename = "2025-11-25")]
    V2025_11_25,
    /// The first stateless one.
    #[serde(rename = "2026-07-28")]
    V2026_07_28,
}

impl Revision {
    /// Oldest first.
    #[doc(hidden)]
    pub const ALL: [Self; 5] = [
        Self::V2024_11_05,
        Self::V2025_03_26,
        Self::V2025_06_18,
        Self::V2025_11_25,
        Self::V2026_07_28,
    ];
    /// The newest that we speak.
    pub const LATEST: Self = Self::V2026_07_28;
    /// The newest that begins with `initialize`.
    pub const LATEST_HANDSHAKE: Self = Self::V2025_11_25;

    /// The date that names it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// The revision of that date, if we speak it.
    pub fn parse(date: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.as_str() == date)
    }

    /// Whether each request stands alone, with no handshake and no MCP session.
    pub fn is_stateless(self) -> bool {
        self > Self::LATEST_HANDSHAKE
    }
}
