//! What must hold of each parser that we wrote, whatever it is given.
//!
//! An [`Oracle`] checks one parser against a round trip, a simpler model or another implementation,
//! and panics if they differ. A [`Target`] is a group of them. The fuzz targets in `fuzz/` and the
//! property tests here run the same oracles from the same samples.
//!
//! A crate exports its private parsers under its `fuzzing` feature.

#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a panic is how an oracle reports"
)]

mod cli;
mod json;
mod oauth;
mod oracle;
mod responses;
mod secrets;
mod service;
mod specs;
mod streams;
mod world;

pub use crate::cli::CLI;
pub use crate::json::JSON;
pub use crate::oauth::OAUTH;
pub use crate::oracle::{Oracle, Target};
pub use crate::secrets::SECRETS;
pub use crate::service::SERVICE;
pub use crate::specs::SPECS;
pub use crate::streams::STREAMS;
