//! What a spec says of tools that may write.

use serde::{Deserialize, Serialize};

/// What happens to a tool that may write. The variants go from the least strict to the most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Writes {
    /// It runs.
    #[default]
    Allow,
    /// Each call needs a person's approval.
    Ask,
    /// It is neither listed nor called.
    Deny,
}
