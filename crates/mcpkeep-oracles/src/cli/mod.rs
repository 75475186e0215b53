//! What the command reads: files, hosts' configuration, and a call's arguments.

mod calls;
mod dialects;
mod edits;
mod exports;
mod text;

use crate::Target;

/// The command's input.
pub const CLI: Target = Target(&[
    calls::ARGUMENTS,
    dialects::ANY_FILE,
    dialects::DIALECTS,
    dialects::ENV_FILES,
    edits::JSON_EDITS,
    edits::TOML_EDITS,
    exports::EXPORTS,
    text::ENCODINGS,
    text::LOOSE_JSON,
]);
