//! A tool's result, and the error for a server's refusal.

use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, ServerName, parse_http_url};
use mcpkeep_wire::{Json, Object, RpcError};
use serde::Serialize;

const MAX_PAGES_SHOWN: usize = 5;
const MAX_URL_BYTES: usize = 4096;

/// A tool's MCP result, exactly as the server sent it.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct ToolResult {
    json: Json,
    #[serde(skip)]
    content: Option<Json>,
}

impl ToolResult {
    pub(crate) fn new(json: Json) -> Self {
        let content = member(&json, "content");
        Self { json, content }
    }

    /// The whole result.
    pub fn json(&self) -> &Json {
        &self.json
    }

    /// Whether the tool ran and reported a failure.
    pub fn is_error(&self) -> bool {
        member(&self.json, "isError").is_some_and(|flag| flag.as_str() == "true")
    }

    /// Its content blocks.
    pub fn content(&self) -> impl Iterator<Item = Json> + '_ {
        self.content.iter().filter_map(Json::elements).flatten()
    }

    /// Its text blocks, a line apart.
    pub fn text(&self) -> String {
        let text = |block: Json| Object::parse(&block).ok()?.string("text");
        let texts = self.content().filter_map(text);
        let joined = texts.reduce(|all, next| all + "\n" + &next);
        joined.unwrap_or_default()
    }
}

fn member(object: &Json, name: &str) -> Option<Json> {
    Object::parse(object).ok()?.remove(name)
}

/// A server's JSON-RPC error, with any page that it wants a person to open first.
pub(super) fn refusal(server: &ServerName, error: &RpcError) -> Error {
    let words = excerpt(&error.message, 2000);
    let pages = pages_to_open(error);
    if !pages.is_empty() {
        let message = format!(
            "{server} wants a page opened first: {words}\n{}",
            pages.join("\n")
        );
        return Error::new(Code::InputRequired, message)
            .with_hint("open it if you trust the address, and then repeat the call");
    }
    let message = format!("{server} answered with error {}: {words}", error.code);
    let refusal = Error::new(Code::Rpc, message);
    match error.code {
        RpcError::MISSING_CAPABILITY => {
            refusal.with_hint("this tool asks questions: call it from a host that can answer them")
        }
        _ => refusal,
    }
}

/// The web addresses in error -32042, each with its purpose.
fn pages_to_open(error: &RpcError) -> Vec<String> {
    let data = error.data.as_ref();
    let data = data.filter(|_| error.code == RpcError::URL_ELICITATION_REQUIRED);
    let data = data
        .and_then(|data| Object::parse(data).ok())
        .unwrap_or_default();
    let describe = |page: Json| {
        let page = Object::parse(&page).ok()?;
        let url = parse_http_url(&page.string("url")?).ok()?;
        let purpose = excerpt(&page.string("message").unwrap_or_default(), 300);
        (url.as_str().len() <= MAX_URL_BYTES)
            .then(|| format!("{purpose} {url}").trim_start().to_owned())
    };
    let pages = data.get("elicitations").and_then(Json::elements);
    let pages = pages.into_iter().flatten().filter_map(describe);
    pages.take(MAX_PAGES_SHOWN).collect()
}
