//! The transports: stdio, Streamable HTTP and HTTP+SSE.
//!
//! Each session has one [`Link`]. A [`Delivery`] records whether a request may have run, and a
//! [`Fault`] says how it failed. Both HTTP transports send through an [`Endpoint`].

mod delivery;
mod endpoint;
mod events;
mod fault;
pub(crate) mod legacy_sse;
pub(crate) mod line;
pub(crate) mod outline;
pub(crate) mod pipe;
pub(crate) mod sse;
pub(crate) mod streamable;
mod transcript;

pub(crate) use delivery::Delivery;
pub(crate) use endpoint::{Endpoint, On401};
pub(crate) use events::Events;
pub(crate) use fault::Fault;
pub(crate) use sse::Cursor;
pub(crate) use transcript::Transcript;

/// The transport of one MCP session.
pub(crate) enum Link {
    Pipe(pipe::Pipe),
    Streamable(streamable::Streamable),
    LegacySse(legacy_sse::LegacySse),
}
