//! What an operator sees of `serve`.

mod audit;
mod collector;
mod health;
mod logs;
mod metrics;
pub mod service;
mod traces;
