//! Getting bytes to a server and back. What they mean is the session's business.

mod delivery;
mod endpoint;
mod events;
mod fault;
pub(crate) mod legacy_sse;
mod line;
pub(crate) mod pipe;
mod sse;
pub(crate) mod streamable;
mod transcript;

pub(crate) use delivery::Delivery;
pub(crate) use endpoint::{Endpoint, On401};
pub(crate) use events::Events;
pub(crate) use fault::Fault;
pub(crate) use sse::Cursor;
pub(crate) use transcript::Transcript;

/// The channel of one MCP session.
pub(crate) enum Link {
    Pipe(pipe::Pipe),
    Streamable(streamable::Streamable),
    LegacySse(legacy_sse::LegacySse),
}
