//! Events and lines: the same wherever the chunks are cut, and the same as reading all at once.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use http::HeaderValue;
use mcpkeep_server::fuzzing::{Line, Lines};
use mcpkeep_wire::fuzzing::{Cursor, Decoder, Event, Line as ServerLine, read_line};
use tokio::io::BufReader;
use tokio_util::codec::Decoder as _;

use crate::oracle::{Fields, Oracle, Target};
use crate::responses::RESPONSES;

const LINES: &[&[&str]] = &[
    &["3", "8", "{}\n\n12345678\r\n[1]\r\nlast"],
    &[
        "5",
        "9",
        r#"{"result": {"id": 1, "a": ["}\""]}, "id": "a b"}"#,
    ],
    &["0", "4", "1234\n12345\n123456789\n1\r"],
];

/// Framing. An input is mostly a chunk size, a limit and a stream.
pub const STREAMS: Target = Target(&[
    Oracle {
        name: "events",
        rules: events,
        samples: &[
            &[
                "2",
                "99",
                "\u{feff}id: 1\nretry: 500\ndata: a\r\ndata:  b\r\n\r\n: hi\ndata: c",
            ],
            &[
                "6",
                "8",
                "event: endpoint\rdata:/é\r\revent: other\ndata\n\nid\ndata: 12345678\n\n",
            ],
            &[
                "0",
                "99",
                "id: 7\n\nid: a\0b\nretry: +1\nretry: 99999999999999999999\ndata: {}\n\n",
            ],
        ],
    },
    Oracle {
        name: "server-lines",
        rules: server_lines,
        samples: LINES,
    },
    Oracle {
        name: "host-lines",
        rules: host_lines,
        samples: LINES,
    },
    RESPONSES,
]);

fn chunk_limit_and_stream(mut input: Fields<'_>) -> (usize, usize, &[u8]) {
    let (chunk, limit) = (1 + input.number_below(64), input.number_below(256));
    (chunk, limit, input.rest())
}

fn events(input: Fields<'_>) -> Option<()> {
    let (chunk, limit, stream) = chunk_limit_and_stream(input);
    let (all, cursor) = by_the_standard(stream);
    let unlimited = decode(stream, chunk, usize::MAX);
    assert_eq!((&unlimited.0, unlimited.1), (&all, Some(cursor)));

    let (events, cursor) = decode(stream, chunk, limit);
    let at_once = decode(stream, usize::MAX, limit);
    assert_eq!((&events, &cursor), (&at_once.0, &at_once.1));
    assert!(all.starts_with(&events));
    let fits = |event: &Event| matches!(event, Event::Message(data) | Event::Endpoint(data) if data.len() <= limit);
    assert!(events.iter().all(fits));
    assert!(cursor.is_some() || stream.len() > limit);
    cursor.map(|_| assert_eq!(events, all))
}

/// There is no cursor if the limit ended the stream.
fn decode(stream: &[u8], chunk: usize, limit: usize) -> (Vec<Event>, Option<Cursor>) {
    let mut decoder = Decoder::new(limit, Cursor::default());
    let mut events = Vec::new();
    let mut read = || -> mcpkeep::Result<()> {
        for mut chunk in stream.chunks(chunk).map(Bytes::copy_from_slice) {
            while let Some(event) = decoder.feed(&mut chunk)? {
                events.push(event);
            }
        }
        events.extend(decoder.finish()?);
        Ok(())
    };
    let cursor = read().ok().map(|()| decoder.into_cursor());
    (events, cursor)
}

/// The HTML standard's "interpreting an event stream", with our leniencies: any line may begin with
/// a byte order mark, and a last message needs no blank line.
fn by_the_standard(stream: &[u8]) -> (Vec<Event>, Cursor) {
    // Latin-1 gives each byte a character of its own.
    let text: String = stream.iter().copied().map(char::from).collect();
    let bytes = |text: &str| text.chars().map(|c| c as u8).collect::<Bytes>();
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let event = |name: &str, data: &[&str]| match (name, bytes(&data.join("\n"))) {
        (_, data) if data.trim_ascii().is_empty() => None,
        ("" | "message", data) => Some(Event::Message(data)),
        ("endpoint", data) => Some(Event::Endpoint(data)),
        _ => None,
    };
    let (mut events, mut cursor) = (Vec::new(), Cursor::default());
    let (mut name, mut data, mut id) = ("", Vec::new(), "");
    for line in text.split_terminator('\n') {
        if line.is_empty() {
            let header = HeaderValue::from_bytes(&bytes(id)).ok();
            cursor.last_id = header.filter(|id| (1..=4096).contains(&id.len()));
            events.extend(event(name, &data));
            (name, data) = ("", Vec::new());
        }
        let line = line.strip_prefix("\u{ef}\u{bb}\u{bf}").unwrap_or(line);
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => name = value,
            "data" => data.push(value),
            "id" if !value.contains('\0') => id = value,
            "retry" if !value.is_empty() && value.bytes().all(|b| b.is_ascii_digit()) => {
                let millis = value.parse().unwrap_or(u64::MAX).min(86_400_000);
                cursor.retry = Some(Duration::from_millis(millis));
            }
            _ => {}
        }
    }
    events.extend(event(name, &data).filter(|event| matches!(event, Event::Message(_))));
    (events, cursor)
}

fn server_lines(input: Fields<'_>) -> Option<()> {
    let (chunk, limit, stream) = chunk_limit_and_stream(input);
    let mut reader = BufReader::with_capacity(chunk, stream);
    let budget = Default::default();
    let mut next = || {
        read_line(&mut reader, limit, &budget)
            .now_or_never()
            .unwrap()
    };
    for line in stream.split_inclusive(|byte| *byte == b'\n') {
        let ([content @ .., b'\r', b'\n'] | [content @ .., b'\n' | b'\r'] | content) = line;
        let read = next().ok().flatten();
        assert_eq!(
            read == Some(ServerLine::Whole(line.to_vec().into())),
            content.len() <= limit
        );
        if let ServerLine::Oversized(outline) = read? {
            assert_outlines(&outline, line);
        }
    }
    assert_eq!(next().unwrap(), None);
    Some(())
}

/// An outline has each member of its object, and those that hold no others unchanged.
fn assert_outlines(outline: &[u8], line: &[u8]) {
    type Members = serde_json::Map<String, serde_json::Value>;
    if let Ok(mut members) = serde_json::from_slice::<Members>(line) {
        let nested = members
            .values_mut()
            .filter(|value| value.is_object() || value.is_array());
        nested.for_each(|value| *value = Members::new().into());
        assert_eq!(serde_json::from_slice::<Members>(outline).unwrap(), members);
    }
}

fn host_lines(input: Fields<'_>) -> Option<()> {
    let (chunk, limit, stream) = chunk_limit_and_stream(input);
    let (mut decoder, mut buffer, mut read) = (Lines::new(limit), BytesMut::new(), Vec::new());
    for chunk in stream.chunks(chunk) {
        buffer.extend_from_slice(chunk);
        read.extend(std::iter::from_fn(|| decoder.decode(&mut buffer).unwrap()));
        assert!(buffer.len() <= limit, "more than the limit is held");
    }
    read.extend(std::iter::from_fn(|| {
        decoder.decode_eof(&mut buffer).unwrap()
    }));
    let read = read.iter().map(|line| match line {
        Line::Text(text) => Some(&text[..]),
        Line::TooLong => None,
    });
    let lines = stream.split_inclusive(|byte| *byte == b'\n');
    let lines = lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line));
    let expected = lines.map(|line| (line.len() <= limit).then_some(line));
    assert_eq!(read.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    Some(())
}
