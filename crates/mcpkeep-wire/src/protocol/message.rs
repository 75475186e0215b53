//! The JSON-RPC envelope.

#![expect(
    clippy::result_large_err,
    reason = "a message is nearly as large as this error"
)]

use bytes::Bytes;
use mcpkeep_core::{Code, Error, text};
use serde::{Deserialize, Serialize};

use super::json::string_in;
use super::scan::needs_escape;
use super::{Json, Object};

/// One JSON-RPC message. Absent `params` are an empty object, and are left out again.
#[derive(Debug, Clone, PartialEq, Eq, derive_more::From)]
pub enum Message {
    /// Expects a response.
    Request {
        /// A string or a number.
        id: Json,
        /// What is asked for.
        method: String,
        /// Its parameters.
        params: Object,
    },
    /// Expects nothing.
    #[from]
    Notification(Notification),
    /// Answers a request.
    Response {
        /// The request's; `None` in an error about a request whose id could not be read.
        id: Option<Json>,
        /// The outcome.
        result: Result<Json, RpcError>,
    },
}

/// A message that expects no response.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notification {
    /// What happened.
    pub method: String,
    /// Its details.
    pub params: Object,
}

impl Notification {
    /// Takes the method as any kind of string.
    pub fn new(method: impl Into<String>, params: Object) -> Self {
        let method = method.into();
        Self { method, params }
    }
}

/// The error in a response.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
// Bounded and escaped.
#[display("{} ({code})", text::excerpt(message, 500))]
pub struct RpcError {
    /// One of the constants here, or the peer's own.
    pub code: i64,
    /// The peer's words, neither bounded nor escaped.
    pub message: String,
    /// Whatever else the peer sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
}

impl RpcError {
    /// The text is not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The JSON is not a JSON-RPC message.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The peer has no such method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong, or name no known tool, prompt or resource.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The peer failed.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// No such resource, in the handshake era.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// The HTTP headers disagree with the body.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The request needs a capability that the client did not declare.
    pub const MISSING_CAPABILITY: i64 = -32021;
    /// The server does not speak this revision; `data.supported` lists those that it does.
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// The request needs a URL elicitation first, in revision 2025-11-25.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;

    /// An error with no `data`.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            data: None,
        }
    }

    /// Sets `data`.
    #[must_use]
    pub fn with_data(mut self, data: impl Into<Json>) -> Self {
        self.data = Some(data.into());
        self
    }

    fn read(json: &Json) -> Option<Self> {
        let mut error = Object::parse(json).ok()?;
        let message = error.get("message").and_then(Json::lossy_string);
        Some(Self {
            code: error.get("code")?.as_str().parse().ok()?,
            message: message.unwrap_or_default(),
            data: error.remove("data"),
        })
    }
}

impl std::error::Error for RpcError {}

impl From<RpcError> for Error {
    fn from(error: RpcError) -> Self {
        Self::new(Code::Rpc, error.to_string())
    }
}

/// Why some text is not a message.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Malformed {
    /// Its id, if that much could be read.
    pub id: Option<Json>,
    /// -32700 or -32600, with the reason.
    pub error: RpcError,
    /// Whether it was meant as a response, which must not be answered in turn.
    pub is_response: bool,
    /// The result of a response that is valid JSON, but over a limit.
    pub(crate) result: Option<Json>,
}

impl Malformed {
    fn new(code: i64, reason: &str, envelope: &Object) -> Self {
        let has = |name| envelope.get(name).is_some();
        Self {
            id: envelope.get("id").filter(|id| is_id(id)).cloned(),
            error: RpcError::new(code, reason),
            is_response: has("jsonrpc") && has("id") && !has("method"),
            result: envelope
                .get("result")
                .filter(|_| code == RpcError::PARSE_ERROR)
                .cloned(),
        }
    }

    /// The response that tells the sender.
    pub fn into_response(self) -> Message {
        Message::Response {
            id: self.id,
            result: Err(self.error),
        }
    }
}

/// What one line, event or body holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Frame {
    /// A message on its own.
    Single(Message),
    /// An array of them, as revision 2025-03-26 allows.
    Batch(Vec<Result<Message, Malformed>>),
}

impl Frame {
    /// The most messages in one batch.
    pub const MAX_BATCH: usize = 1000;

    /// Reads a message or a batch.
    pub fn parse(text: impl Into<Bytes>) -> Result<Self, Malformed> {
        let json = read_json(text.into())?;
        let Some(elements) = json.elements() else {
            return Message::from_json(&json).map(Self::Single);
        };
        let messages = elements.map(|element| Message::from_json(&element));
        let batch: Vec<_> = messages.take(Self::MAX_BATCH + 1).collect();
        if (1..=Self::MAX_BATCH).contains(&batch.len()) {
            return Ok(Self::Batch(batch));
        }
        let reason = format!("a batch holds 1 to {} messages", Self::MAX_BATCH);
        let code = RpcError::INVALID_REQUEST;
        Err(Malformed::new(code, &reason, &Object::new()))
    }

    /// Calls `take` with each message in `text`. If a batch is refused as a whole, each response in
    /// it is also reported as malformed, so that its request fails at once.
    #[doc(hidden)]
    pub fn for_each(text: Bytes, mut take: impl FnMut(Result<Message, Malformed>)) {
        let refusal = match Self::parse(text.clone()) {
            Ok(Self::Single(message)) => return take(Ok(message)),
            Ok(Self::Batch(batch)) => return batch.into_iter().for_each(take),
            Err(refusal) => refusal,
        };
        let RpcError { code, message, .. } = refusal.error.clone();
        take(Err(refusal));
        let text = without_bom(text);
        if !text.trim_ascii_start().starts_with(b"[") {
            return;
        }
        let batch = Json::parse_or_salvage(text).map_or_else(|(_, salvaged)| salvaged, Some);
        for element in batch.iter().filter_map(Json::elements).flatten() {
            let malformed = Malformed::new(code, &message, &Object::start_of(&element));
            if malformed.is_response {
                take(Err(malformed));
            }
        }
    }
}

/// .NET and PowerShell write a byte order mark unless they are told not to.
fn without_bom(text: Bytes) -> Bytes {
    match text.strip_prefix("\u{feff}".as_bytes()) {
        Some(rest) => text.slice_ref(rest),
        None => text,
    }
}

fn read_json(text: Bytes) -> Result<Json, Malformed> {
    Json::parse_or_salvage(without_bom(text)).map_err(|(error, json)| {
        let envelope = json.as_ref().map(Object::start_of).unwrap_or_default();
        Malformed::new(RpcError::PARSE_ERROR, error.message(), &envelope)
    })
}

fn is_id(id: &Json) -> bool {
    id.is_string() || id.is_number()
}

impl Message {
    /// Reads one message. [`Frame::parse`] also takes batches.
    pub fn parse(text: impl Into<Bytes>) -> Result<Self, Malformed> {
        Self::from_json(&read_json(text.into())?)
    }

    fn from_json(json: &Json) -> Result<Self, Malformed> {
        Self::read(json).map_err(|reason| {
            Malformed::new(RpcError::INVALID_REQUEST, reason, &Object::start_of(json))
        })
    }

    fn read(json: &Json) -> Result<Self, &'static str> {
        const NAMES: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
        let [version, any_id, method, params, result, error] = json.pick(NAMES);
        if version.and_then(string_in).as_deref() != Some("2.0") {
            return Err("not a JSON-RPC 2.0 message");
        }
        let given = |text: Option<&str>| text.filter(|it| *it != "null").map(|it| json.part(it));
        let id = given(any_id).filter(is_id);
        let Some(method) = method.filter(|it| *it != "null") else {
            let result = match (given(error), result) {
                (Some(error), _) => Err(RpcError::read(&error).ok_or("the error has no code")?),
                (None, Some(result)) if id.is_some() => Ok(json.part(result)),
                (None, _) => return Err("neither a request nor a response"),
            };
            return Ok(Self::Response { id, result });
        };
        let method = string_in(method)
            .ok_or("the method is not a string")?
            .into();
        let params = given(params).as_ref().map(Object::parse).transpose();
        let params = params.map_err(|_| "the params are not an object")?;
        let params = params.unwrap_or_default();
        match id {
            Some(id) => Ok(Self::Request { id, method, params }),
            None if any_id.is_some() => Err("the id is not a string or a number"),
            None => Ok(Self::Notification(Notification { method, params })),
        }
    }

    /// How many bytes of an encoded response come up to the end of its id.
    #[doc(hidden)]
    pub fn response_head_len(id: Option<&Json>) -> usize {
        OPENING.len() + r#","id":"#.len() + id.map_or("null", Json::as_str).len()
    }

    /// The message on one line, with no line ending: fit for a pipe, an event or a body.
    pub fn encode(&self) -> Bytes {
        match self {
            Self::Request { id, method, params } => encode_call(Some(id), method, params),
            Self::Notification(Notification { method, params }) => {
                encode_call(None, method, params)
            }
            Self::Response { id, result } => {
                let id = id.as_ref().map_or("null", Json::as_str);
                let (field, value) = match result {
                    Ok(result) => (r#","result":"#, result.clone()),
                    Err(error) => (r#","error":"#, Json::of(error)),
                };
                one_line([OPENING, r#","id":"#, id, field, value.as_str(), "}"].concat())
            }
        }
    }
}

const OPENING: &str = r#"{"jsonrpc":"2.0""#;

pub(crate) fn encode_call(id: Option<&Json>, method: &str, params: &Object) -> Bytes {
    let mut text = String::with_capacity(80 + method.len() + params.text_len());
    text.push_str(OPENING);
    if let Some(id) = id {
        text.extend([r#","id":"#, id.as_str()]);
    }
    match needs_escape(method) {
        true => text.extend([r#","method":"#, Json::of(method).as_str()]),
        false => text.extend([r#","method":""#, method, "\""]),
    }
    if !params.is_empty() {
        text.push_str(r#","params":"#);
        params.write(&mut text);
    }
    text.push('}');
    one_line(text)
}

/// JSON has line breaks only between tokens, where a space means the same.
fn one_line(text: String) -> Bytes {
    let mut bytes = text.into_bytes();
    if let Some(first) = memchr::memchr2(b'\n', b'\r', &bytes) {
        for byte in &mut bytes[first..] {
            if matches!(byte, b'\n' | b'\r') {
                *byte = b' ';
            }
        }
    }
    bytes.into()
}
