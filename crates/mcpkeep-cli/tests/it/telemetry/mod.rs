//! What an operator sees of `serve`.

mod audit;
mod collector;
mod health;
mod logs;
mod metrics;
mod service;
mod traces;
