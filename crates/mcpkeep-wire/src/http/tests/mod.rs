//! Every dial here stays in memory, and time is paused, so no test depends on the machine's speed.

mod challenge;
mod dialling;
mod guard;
mod plain_http;
mod pooling;
mod proxy;
mod redirects;
mod responses;
mod sending;
mod tls;
mod world;
