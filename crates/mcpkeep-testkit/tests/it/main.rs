//! Checks of the fakes, wherever a lenient or wrong one would hide a fault in the product.

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod client;
mod faults;
mod handshake;
mod issuer;
mod layers;
mod memory;
mod protection;
mod signing_in;
mod stateless;
mod stdio;
mod store_contract;

mcpkeep_testkit::stdio_entry!();
