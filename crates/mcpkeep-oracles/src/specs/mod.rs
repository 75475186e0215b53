//! What people write to describe a server, and the names and templates that lead to one.

mod documents;
mod names;
mod templates;
mod variables;

use crate::Target;

/// Specs, and the small languages around them.
pub const SPECS: Target = Target(&[
    documents::CATALOGS,
    documents::SERVER_SETS,
    names::NAMES,
    templates::TEMPLATES,
    variables::VARIABLES,
]);
