//! What a service reads: its options, its callers' headers and paths, and a registry's items.

mod hosts;
mod options;
mod registry;
mod requests;

use crate::Target;

/// The small grammars around `serve`.
pub const SERVICE: Target = Target(&[
    hosts::CLIENTS,
    hosts::REQUESTS,
    hosts::RESOURCES,
    hosts::TOKENS,
    hosts::URL_PATTERNS,
    options::DATABASE_URLS,
    options::VALUES,
    registry::ITEMS,
    requests::ACCEPT,
    requests::COOKIES,
    requests::HOSTS,
    requests::PATHS,
    requests::TRACE_PARENTS,
]);
