//! The kinds of server that the upstream plays. The port and the path of a URL say which.

use crate::payload::Era;

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Plain,
    /// HTTPS, and only HTTP/1.1.
    Https1,
    /// HTTPS, and HTTP/2 for a client that asks for it. Its replies are always JSON.
    Https2,
}

#[derive(Clone, Copy)]
pub struct Kind {
    pub era: Era,
    pub tools: usize,
    pub needs_token: bool,
    /// Whether it holds a notification stream open.
    pub streams: bool,
    /// Whether it replies with server-sent events and insists on its MCP session, as the official
    /// SDKs' servers do.
    pub sse: bool,
    pub transport: Transport,
}

impl Kind {
    pub fn of(era: Era) -> Self {
        Self {
            era,
            tools: 10,
            needs_token: false,
            streams: false,
            sse: false,
            transport: Transport::Plain,
        }
    }

    pub fn scheme(self) -> &'static str {
        match self.transport {
            Transport::Plain => "http",
            Transport::Https1 | Transport::Https2 => "https",
        }
    }

    pub fn path(self, server: &str) -> String {
        let Self {
            era,
            tools,
            needs_token,
            streams,
            sse,
            ..
        } = self;
        format!(
            "/{}/{tools}/{needs_token}/{streams}/{sse}/{server}",
            era.name()
        )
    }

    pub fn read(path: &str) -> Option<(Self, &str)> {
        let mut parts = path.split('/').skip(1);
        let named = parts.next()?;
        let mut eras = [Era::Stateless, Era::Handshake].into_iter();
        let kind = Self {
            era: eras.find(|era| era.name() == named)?,
            tools: parts.next()?.parse().ok()?,
            needs_token: parts.next()?.parse().ok()?,
            streams: parts.next()?.parse().ok()?,
            sse: parts.next()?.parse().ok()?,
            transport: Transport::Plain,
        };
        Some((kind, parts.next()?))
    }
}
