//! The heads of a request and of its response (RFC 9112).

use bytes::{Buf, BytesMut};
use http::header::{
    CONNECTION, CONTENT_LENGTH, HOST, InvalidHeaderValue, PROXY_AUTHORIZATION, TRANSFER_ENCODING,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use httparse::{ParserConfig, Status};
use mcpkeep_core::{Code, Error, Result};

use super::framing::Framing;
use crate::http::outgoing::{Outgoing, authority, path_and_query};
use crate::http::proxy::ProxyServer;

const MAX_HEADERS: usize = 1000;
const MAX_BYTES: usize = 128 << 10;

/// A URL and a header's name and value cannot hold a line break, so none can add a line.
pub(super) fn of_request(request: &Outgoing<'_>, forwarder: Option<&ProxyServer>) -> BytesMut {
    let (url, mut head) = (&request.url, BytesMut::with_capacity(512));
    let mut write = |text: &str| head.extend_from_slice(text.as_bytes());
    write(request.method.as_str());
    write(" ");
    if forwarder.is_some() {
        write("http://");
        write(authority(url));
    }
    write(path_and_query(url));
    write(" HTTP/1.1\r\n");

    let mut write = |name: &HeaderName, value: &[u8]| {
        head.extend_from_slice(name.as_ref());
        head.extend_from_slice(b": ");
        head.extend_from_slice(value);
        head.extend_from_slice(b"\r\n");
    };
    if !request.headers.contains_key(HOST) {
        write(&HOST, authority(url).as_bytes());
    }
    let credentials = forwarder.and_then(|proxy| proxy.credentials.as_ref());
    request.for_each_header(|name, value| {
        if credentials.is_none() || name != PROXY_AUTHORIZATION {
            write(name, value.as_bytes());
        }
    });
    if let Some(credentials) = credentials {
        write(&PROXY_AUTHORIZATION, credentials.as_bytes());
    }
    head.extend_from_slice(b"\r\n");
    head
}

/// The head of a response.
#[derive(Debug, PartialEq)]
pub struct Head {
    /// Never an interim one.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// How its body begins.
    pub framing: Framing,
    /// Whether the connection can carry another request after the body.
    pub is_persistent: bool,
}

impl Head {
    /// Takes the head out of `received`, once it is whole. Interim responses are passed over.
    pub fn take(received: &mut BytesMut, method: &Method) -> Result<Option<Self>> {
        let mut config = ParserConfig::default();
        config.allow_obsolete_multiline_headers_in_responses(true);
        loop {
            let mut fields = Box::new_uninit_slice(MAX_HEADERS);
            let mut parsed = httparse::Response::new(&mut []);
            let parsing =
                config.parse_response_with_uninit_headers(&mut parsed, received, &mut fields);
            let Status::Complete(length) = parsing.map_err(not_http)? else {
                let too_long = || Err(malformed("its head is too long"));
                return if received.len() < MAX_BYTES {
                    Ok(None)
                } else {
                    too_long()
                };
            };
            let head = Self::of(&parsed, method)?;
            received.advance(length);
            if !head.status.is_informational() || head.status == StatusCode::SWITCHING_PROTOCOLS {
                return Ok(Some(head));
            }
        }
    }

    fn of(parsed: &httparse::Response<'_, '_>, method: &Method) -> Result<Self> {
        let status = StatusCode::from_u16(parsed.code.unwrap_or_default()).map_err(not_http)?;
        let mut headers = HeaderMap::with_capacity(parsed.headers.len());
        for field in &*parsed.headers {
            let name = HeaderName::from_bytes(field.name.as_bytes()).map_err(not_http)?;
            let value = HeaderValue::from_bytes(field.value).or_else(|_| unfolded(field.value));
            headers.append(name, value.map_err(not_http)?);
        }
        let is_http_11 = parsed.version == Some(1);
        let mut is_persistent = !says_close(&headers)
            && (is_http_11 || says_keep_alive(&headers))
            && !status.is_informational();
        let has_no_body = matches!(*method, Method::HEAD | Method::CONNECT)
            || matches!(status.as_u16(), ..200 | 204 | 304);
        let last_coding = items(&headers, TRANSFER_ENCODING).last();
        let is_chunked = last_coding.map(|coding| coding.eq_ignore_ascii_case(b"chunked"));
        if is_chunked.is_some() {
            // Whoever passed this on may have gone by another length, and so be out of step.
            is_persistent &= headers.remove(CONTENT_LENGTH).is_none() && is_http_11;
        }
        let framing = match is_chunked {
            _ if has_no_body => Framing::END,
            Some(true) => Framing::ChunkSize,
            Some(false) => Framing::UntilClose,
            None => content_length(&headers)?.map_or(Framing::UntilClose, Framing::Length),
        };
        Ok(Self {
            status,
            headers,
            framing,
            is_persistent: is_persistent && framing != Framing::UntilClose,
        })
    }
}

pub(super) fn says_close(headers: &HeaderMap) -> bool {
    has_item(headers, CONNECTION, "close")
}

pub(super) fn says_keep_alive(headers: &HeaderMap) -> bool {
    has_item(headers, CONNECTION, "keep-alive")
}

fn has_item(headers: &HeaderMap, name: HeaderName, wanted: &str) -> bool {
    items(headers, name).any(|item| item.eq_ignore_ascii_case(wanted.as_bytes()))
}

fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(name).into_iter();
    let items = values.flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    items.map(<[u8]>::trim_ascii)
}

/// A value that an old server has spread over several lines.
fn unfolded(value: &[u8]) -> Result<HeaderValue, InvalidHeaderValue> {
    let lines = value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    HeaderValue::from_bytes(&Vec::from_iter(lines).join(&b' '))
}

/// It may be given more than once, but only as the same number.
fn content_length(headers: &HeaderMap) -> Result<Option<u64>> {
    let mut agreed = None;
    for item in items(headers, CONTENT_LENGTH) {
        let digits = str::from_utf8(item).ok().filter(|it| !it.starts_with('+'));
        let length = digits.and_then(|digits| digits.parse().ok());
        if length.is_none() || agreed.is_some() && agreed != length {
            return Err(malformed("its Content-Length is not one number"));
        }
        agreed = length;
    }
    Ok(agreed)
}

fn not_http(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    malformed(&cause.to_string()).with_source(cause)
}

fn malformed(why: &str) -> Error {
    Error::new(Code::Protocol, format!("the reply is not HTTP/1.1 ({why})"))
}
