//! The part of the CLI's `hosts` that reads and edits text. The rest needs the whole CLI.

#[path = "../../mcpkeep-cli/src/hosts/document.rs"]
pub mod document;
#[path = "../../mcpkeep-cli/src/hosts/edit/mod.rs"]
pub mod edit;
#[path = "../../mcpkeep-cli/src/hosts/host.rs"]
mod host;
#[path = "../../mcpkeep-cli/src/hosts/names.rs"]
pub mod names;
#[path = "../../mcpkeep-cli/src/hosts/places.rs"]
pub mod places;
#[path = "../../mcpkeep-cli/src/hosts/read/mod.rs"]
pub mod read;
#[path = "../../mcpkeep-cli/src/hosts/references.rs"]
pub mod references;
#[path = "../../mcpkeep-cli/src/hosts/secrets.rs"]
pub mod secrets;

use mcpkeep::{Code, Error};

pub use self::host::Host;

fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message).with_hint(hint)
}
