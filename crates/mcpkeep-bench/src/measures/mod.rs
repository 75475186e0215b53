//! What is measured, and the target for each figure.

mod background;
mod budget;
mod call_log;
mod calls;
mod footprint;
mod handshakes;
mod hosts;
mod lists;
mod store;
mod storms;
mod writes;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use crate::report::Report;
use crate::upstream::Upstream;

pub struct Bench {
    pub upstream: Upstream,
    pub rounds: usize,
}

#[derive(Clone, Copy)]
pub struct Measure {
    pub name: &'static str,
    pub run: for<'a> fn(&'a Bench, &'a mut Report) -> LocalBoxFuture<'a, Result<()>>,
}

macro_rules! measures {
    ($($module:ident::$name:ident),*) => {
        [$(Measure { name: stringify!($name), run: |bench, report| Box::pin($module::$name(bench, report)) }),*]
    };
}

pub const MEASURES: [Measure; 27] = measures![
    calls::calls,
    calls::deployed,
    calls::peers,
    calls::latency,
    calls::servers,
    calls::large,
    call_log::log,
    handshakes::handshakes,
    footprint::start,
    footprint::stdio,
    hosts::wrapped,
    footprint::streams,
    store::tenants,
    store::reconcile,
    lists::lists,
    budget::bytes,
    budget::files,
    storms::outage,
    storms::crash,
    storms::replicas,
    writes::writes,
    writes::watchers,
    writes::neighbour,
    writes::growth,
    background::revocations,
    background::restart,
    background::churn
];
