//! What must hold of each parser that we wrote, whatever it is given.
//!
//! An [`Oracle`] checks one parser against a round trip, a simpler model or another implementation,
//! and panics if they differ. A [`Target`] is a group of them. The fuzz targets in `fuzz/` and the
//! property tests here run the same oracles from the same samples.
//!
//! A parser that its crate keeps private is compiled here from its own source file. Those that are
//! declared in this file expect each other at these paths.

#![cfg(feature = "checkout")]
#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a panic is how an oracle reports"
)]
#![allow(
    dead_code,
    unused_imports,
    reason = "only the parsers of the borrowed files are used"
)]

mod cli;
mod json;
mod oauth;
mod oracle;
mod secrets;
mod service;
mod specs;
mod streams;
mod world;

#[path = "../../mcpkeep-cli/src/arguments.rs"]
mod arguments;
#[path = "../../mcpkeep-server/src/digest.rs"]
mod digest;
#[path = "../../mcpkeep-wire/src/failure.rs"]
mod failure;

mod hosts;
#[path = "../../mcpkeep-cli/src/input.rs"]
mod input;
#[path = "../../mcpkeep-cli/src/schema.rs"]
mod schema;

use mcpkeep_wire::http;

pub use crate::cli::CLI;
pub use crate::json::JSON;
pub use crate::oauth::OAUTH;
pub use crate::oracle::{Oracle, Target};
pub use crate::secrets::SECRETS;
pub use crate::service::SERVICE;
pub use crate::specs::SPECS;
pub use crate::streams::STREAMS;
