//! The private parsers that the fuzz targets call. They may change in any version.

use mcpkeep_core::ServerSpec;

use crate::agents::ServerSet;
pub use crate::auth::bare_token::bare_token;
pub use crate::catalog::listing::Listing;

/// A set's specs, and the reason for each entry that could not be read.
pub type Entries = (Vec<(String, ServerSpec)>, Vec<(String, String)>);

pub fn entries(mut set: ServerSet) -> Entries {
    let unresolved = |(name, _)| (name, "it names a catalog entry".to_owned());
    (set.unreadable).extend(set.references.into_iter().map(unresolved));
    (set.entries, set.unreadable)
}
