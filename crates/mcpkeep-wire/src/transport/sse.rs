//! The format of server-sent events, with a limit on each one that holds while it arrives.

use std::mem;
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::HeaderValue;
use mcpkeep_core::Result;

use super::outline::Outline;
use crate::failure::too_large;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Room for a field's name beside a value of the full size.
const FIELD_NAME_BYTES: usize = 16;
const MAX_ID_BYTES: usize = 4096;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Where and when a broken stream may be resumed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cursor {
    /// The value for `Last-Event-ID`.
    pub last_id: Option<HeaderValue>,
    /// How long the server asked us to wait before reconnecting.
    pub retry: Option<Duration>,
}

/// An event that has data.
#[derive(Debug, PartialEq)]
pub enum Event {
    /// A JSON-RPC frame.
    Message(Bytes),
    /// Where an HTTP+SSE server takes messages.
    Endpoint(Bytes),
    /// The outline of a frame that is over the limit. Only [`Decoder::outlining`] gives these.
    Oversized(Bytes),
}

/// Splits a stream of bytes into events.
#[derive(Default)]
pub struct Decoder {
    limit: usize,
    cursor: Cursor,
    line: Vec<u8>,
    after_cr: bool,
    name: Bytes,
    data: Option<Vec<u8>>,
    id: Option<Bytes>,
    outlines: bool,
    oversized: Option<Outline>,
}

impl Decoder {
    /// Starts at `cursor`, and refuses any event of more than `limit` bytes.
    pub fn new(limit: usize, cursor: Cursor) -> Self {
        Self {
            limit,
            cursor,
            ..Self::default()
        }
    }

    /// Goes on after an oversized event, for a stream that several requests share.
    #[must_use]
    pub fn outlining(mut self) -> Self {
        self.outlines = true;
        self
    }

    /// Where to resume after the last whole event.
    pub fn into_cursor(self) -> Cursor {
        self.cursor
    }

    /// Consumes `chunk` up to the end of the next event.
    pub fn feed(&mut self, chunk: &mut Bytes) -> Result<Option<Event>> {
        while let Some(&first) = chunk.first() {
            if mem::take(&mut self.after_cr) && first == b'\n' {
                chunk.advance(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', chunk);
            let part = chunk.split_to(end.unwrap_or(chunk.len()));
            self.extend_line(&part)?;
            if end.is_none() {
                break;
            }
            self.after_cr = chunk.get_u8() == b'\r';
            if !self.line.is_empty() {
                self.read_field();
                continue;
            }
            if let Some(id) = self.id.take() {
                let usable = (1..=MAX_ID_BYTES).contains(&id.len());
                self.cursor.last_id = HeaderValue::from_maybe_shared(id).ok().filter(|_| usable);
            }
            if let Some(event) = self.take_event()? {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// How many bytes of an unfinished event it holds, and the most that it will.
    pub fn held_and_max(&self) -> (usize, usize) {
        let fields = self.name.len() + self.id.as_ref().map_or(0, Bytes::len);
        let held = fields + self.line.len() + self.data.as_ref().map_or(0, Vec::len);
        (held, self.limit.saturating_add(fields + FIELD_NAME_BYTES))
    }

    fn extend_line(&mut self, part: &[u8]) -> Result<()> {
        let (held, max) = self.held_and_max();
        if held + part.len() <= max {
            self.line.extend_from_slice(part);
            return Ok(());
        }
        let line = [&self.line, part].concat();
        let Some(value) = line.strip_prefix(b"data:").filter(|_| self.outlines) else {
            return Err(too_large("an event", self.limit));
        };
        let outline = self.oversized.get_or_insert_default();
        outline.feed(&self.data.take().unwrap_or_default(), self.limit)?;
        // The rest of the line is read as a new field, whose first space is not part of its value.
        self.line = b"data: ".into();
        outline.feed(value.strip_prefix(b" ").unwrap_or(value), self.limit)
    }

    fn read_field(&mut self) {
        let mut whole = mem::take(&mut self.line);
        let line = whole.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&whole);
        let (name, value) = match memchr::memchr(b':', line) {
            Some(colon) => (&line[..colon], &line[colon + 1..]),
            None => (line, &[][..]),
        };
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match (name, &mut self.data) {
            (b"data", Some(data)) => {
                data.push(b'\n');
                data.extend_from_slice(value);
            }
            (b"data", None) => {
                whole.drain(..whole.len() - value.len());
                self.data = Some(whole);
            }
            (b"event", _) => self.name = Bytes::copy_from_slice(value),
            (b"id", _) if !value.contains(&0) => self.id = Some(Bytes::copy_from_slice(value)),
            (b"retry", _) if !value.is_empty() && value.iter().all(u8::is_ascii_digit) => {
                let millis = String::from_utf8_lossy(value).parse().unwrap_or(u64::MAX);
                self.cursor.retry = Some(Duration::from_millis(millis).min(MAX_RETRY_DELAY));
            }
            _ => {}
        }
    }

    fn take_event(&mut self) -> Result<Option<Event>> {
        let name = mem::take(&mut self.name);
        let data = self.data.take().unwrap_or_default();
        if data.len() > self.limit && !self.outlines {
            return Err(too_large("an event", self.limit));
        }
        if data.len() > self.limit || self.oversized.is_some() {
            let mut outline = self.oversized.take().unwrap_or_default();
            outline.feed(&data, self.limit)?;
            return Ok(Some(Event::Oversized(outline.finish())));
        }
        Ok(match &*name {
            _ if data.trim_ascii().is_empty() => None,
            b"" | b"message" => Some(Event::Message(data.into())),
            b"endpoint" => Some(Event::Endpoint(data.into())),
            _ => None,
        })
    }

    /// Some servers leave out the last blank line. Half a message does no harm, as it is not JSON,
    /// and the cursor stays before it.
    pub fn finish(&mut self) -> Result<Option<Event>> {
        self.read_field();
        let event = self.take_event()?;
        Ok(event.filter(|event| matches!(event, Event::Message(_))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(text: &str, chunk_len: usize, limit: usize) -> Result<(Vec<Event>, Cursor)> {
        let mut decoder = Decoder::new(limit, Cursor::default());
        let mut events = Vec::new();
        for chunk in text.as_bytes().chunks(chunk_len) {
            let mut chunk = Bytes::copy_from_slice(chunk);
            while let Some(event) = decoder.feed(&mut chunk)? {
                events.push(event);
            }
        }
        events.extend(decoder.finish()?);
        Ok((events, decoder.cursor))
    }

    #[test]
    fn events_are_the_same_wherever_the_chunks_are_cut() {
        let text = "\u{feff}id: 1\nretry: 500\ndata: \n\n: hi\r\nevent: endpoint\rdata:/é\r\r\
                    event: other\ndata: x\n\nid: 2\r\ndata: a\r\ndata:  b\r\n\r\nid: 3\ndata: c";
        for chunk_len in 1..=text.len() {
            let (events, cursor) = decode(text, chunk_len, 100).unwrap();
            let expected = [
                Event::Endpoint("/é".into()),
                Event::Message("a\n b".into()),
                Event::Message("c".into()),
            ];
            assert_eq!(events, expected);
            assert_eq!(cursor.last_id.unwrap(), "2");
            assert_eq!(cursor.retry, Some(Duration::from_millis(500)));
        }
    }

    #[test]
    fn a_shared_stream_goes_on_after_an_oversized_event() {
        let large = "x".repeat(200);
        let text = format!("data: {{\"result\":[\"{large}\"],\ndata: \"id\":7}}\n\ndata: next\n\n");
        for chunk_len in 1..=text.len() {
            let (mut decoder, mut events) =
                (Decoder::new(50, Cursor::default()).outlining(), Vec::new());
            for chunk in text.as_bytes().chunks(chunk_len) {
                let mut chunk = Bytes::copy_from_slice(chunk);
                events.extend(std::iter::from_fn(|| decoder.feed(&mut chunk).unwrap()));
            }
            let outline = Event::Oversized(r#"{"result":{},"id":7}"#.into());
            assert_eq!(events, [outline, Event::Message("next".into())]);
        }
    }

    #[test]
    fn comments_do_not_add_up_to_the_limit() {
        let text = ": still here\n".repeat(100) + "data: 12345678\n\n";
        let (events, _) = decode(&text, 7, 8).unwrap();
        assert_eq!(events, [Event::Message("12345678".into())]);
    }

    #[test]
    fn the_limit_counts_all_lines_of_an_event() {
        for text in ["data: 123456789\n\n", &"data\n".repeat(50), &"x".repeat(50)] {
            let error = decode(text, 3, 8).unwrap_err();
            assert_eq!(error.message(), "an event is over the limit of 8 bytes");
        }
    }
}
