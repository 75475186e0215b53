//! Every dial here stays in memory, and time is paused, so no test depends on the machine's speed.

mod challenge;
mod client_certificates;
mod cookies;
mod dialling;
mod encoding;
mod guard;
mod http1;
mod http2;
mod http2_failures;
mod plain_http;
mod pooling;
mod proxy;
mod redirects;
mod responses;
mod sending;
mod tls;
mod world;
