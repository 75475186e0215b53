//! Starting each program that is measured, in front of the upstream.

pub mod mcpkeep;
pub mod peers;
pub mod platform;
