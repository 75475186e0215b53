//! The JSON-RPC methods of both eras.

use std::sync::Arc;

use futures_util::StreamExt;
use serde_json::{Value, json};

use super::builder::HANDSHAKE_REVISIONS;
use super::state::{Handshake, Peer, Session, State};
use super::{STATELESS, call, stateless};
use crate::site::{Answer, Feed, Message, Reply, Request};

impl State {
    /// Acts on one message that its transport has let through.
    pub fn receive(self: &Arc<Self>, session: Arc<Session>, request: &Request) -> Answer {
        if request.json["jsonrpc"] != "2.0" {
            let code = if request.json.is_null() {
                -32700
            } else {
                -32600
            };
            return Message::error(request, 400, code, "not JSON-RPC 2.0", Value::Null).into();
        }
        let Some(method) = request.rpc_method() else {
            self.take_response(request);
            return Reply::status(202).into();
        };
        if request.id().is_null() {
            if method == "notifications/cancelled" {
                let id = request.params()["requestId"].to_string();
                if let Some(work) = session.in_flight.lock().remove(&id) {
                    work.cancel();
                }
            }
            return Reply::status(202).into();
        }
        let stateless = self.takes_as_stateless(request);
        let peer = Peer { session, stateless };
        let answer = if stateless {
            self.stateless_method(&peer, method, request)
        } else {
            self.handshake_method(&peer, method, request)
        };
        answer.unwrap_or_else(Answer::from)
    }

    pub fn takes_as_stateless(&self, request: &Request) -> bool {
        let config = self.config.lock();
        config.stateless && (config.handshake.is_none() || stateless::is_claimed(request))
    }

    fn stateless_method(
        self: &Arc<Self>,
        peer: &Peer,
        method: &str,
        request: &Request,
    ) -> Result<Answer, Message> {
        stateless::check_meta(request)?;
        match method {
            "server/discover" => {
                let mut result = self.introduction();
                result["supportedVersions"] = json!([STATELESS]);
                Ok(self.complete(peer, request, cacheable(peer, result)).into())
            }
            "subscriptions/listen" if request.params()["notifications"].is_object() => {
                let cancelled = peer.begin(request).cancelled_owned();
                let messages = self.streams.subscribe(request).take_until(cancelled);
                Ok(Answer::Messages(Feed {
                    listening: true,
                    ..Feed::new(self.streams.counted(messages.boxed()))
                }))
            }
            "subscriptions/listen" => Err(invalid(request, "no notification filter")),
            _ => self.shared_method(peer, method, request),
        }
    }

    fn handshake_method(
        self: &Arc<Self>,
        peer: &Peer,
        method: &str,
        request: &Request,
    ) -> Result<Answer, Message> {
        let (session, params) = (&peer.session, request.params());
        let uri = params["uri"].as_str().unwrap_or_default();
        match method {
            "initialize" => return self.initialize(peer, request),
            "server/discover" => return Err(unknown_method(peer, request)),
            "ping" => {}
            _ if session.handshake.lock().is_none() => {
                let text = "no handshake yet";
                return Err(Message::error(request, 400, -32600, text, Value::Null));
            }
            "logging/setLevel" => {
                *session.log_level.lock() = params["level"].as_str().map(str::to_owned);
            }
            "resources/subscribe" => _ = session.subscribed.lock().insert(uri.to_owned()),
            "resources/unsubscribe" => _ = session.subscribed.lock().remove(uri),
            _ => return self.shared_method(peer, method, request),
        }
        Ok(Message::result(request, "{}").into())
    }

    fn initialize(&self, peer: &Peer, request: &Request) -> Result<Answer, Message> {
        let params = request.params();
        let complete = params["capabilities"].is_object() && params["clientInfo"].is_object();
        let Some(asked) = params["protocolVersion"].as_str().filter(|_| complete) else {
            return Err(invalid(request, "incomplete initialize"));
        };
        let newest = self.config.lock().handshake.clone().unwrap_or_default();
        let revision = if HANDSHAKE_REVISIONS.contains(&asked) {
            asked.min(&newest)
        } else {
            &newest
        };
        *peer.session.handshake.lock() = Some(Handshake {
            revision: revision.to_owned(),
            capabilities: params["capabilities"].clone(),
        });
        let mut result = self.introduction();
        result["protocolVersion"] = revision.into();
        result["serverInfo"] = self.identity();
        Ok(self.complete(peer, request, result).into())
    }

    fn shared_method(
        self: &Arc<Self>,
        peer: &Peer,
        method: &str,
        request: &Request,
    ) -> Result<Answer, Message> {
        let params = request.params();
        let config = self.config.lock();
        let texts = |items: &[Value]| items.iter().map(Value::to_string).collect();
        let page = |member, items| page(peer, request, member, items, config.page_size);
        let result = match method {
            "tools/list" => {
                let definitions = config.tools.iter().map(|tool| tool.definition.clone());
                return page("tools", definitions.collect());
            }
            "prompts/list" => return page("prompts", texts(&config.prompts)),
            "resources/list" => return page("resources", texts(&config.resources)),
            "resources/templates/list" => {
                return page("resourceTemplates", texts(&config.templates));
            }
            "tools/call" => {
                let tool = config.tool(&params["name"]).cloned();
                drop(config);
                let tool = tool.ok_or_else(|| invalid(request, "unknown tool"))?;
                return Ok(call::start(self, peer, request, tool));
            }
            "prompts/get" => {
                let text = config.prompt_text(params);
                let text = text.ok_or_else(|| invalid(request, "unknown prompt"))?;
                json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]})
            }
            "resources/read" => {
                let uri = params["uri"].as_str().unwrap_or_default();
                let Some(text) = config.resource_text(uri) else {
                    let code = if peer.stateless { -32602 } else { -32002 };
                    let data = json!({"uri": uri});
                    return Err(Message::error(request, 200, code, "unknown resource", data));
                };
                cacheable(peer, json!({"contents": [{"uri": uri, "text": text}]}))
            }
            "completion/complete" => {
                let begun = params["argument"]["value"].as_str().unwrap_or_default();
                json!({"completion": {"values": [format!("{begun}-completed")]}})
            }
            _ => return Err(unknown_method(peer, request)),
        };
        drop(config);
        Ok(self.complete(peer, request, result).into())
    }

    /// The response for `result`, with what the peer's era adds to every result.
    pub fn complete(&self, peer: &Peer, request: &Request, mut result: Value) -> Message {
        if peer.stateless && result.is_object() {
            if result.get("resultType").is_none() {
                result["resultType"] = "complete".into();
            }
            result["_meta"]["io.modelcontextprotocol/serverInfo"] = self.identity();
        }
        Message::result(request, &result.to_string())
    }

    fn identity(&self) -> Value {
        json!({"name": self.config.lock().name, "version": "1.0.0"})
    }

    fn introduction(&self) -> Value {
        let config = self.config.lock();
        let mut introduction = json!({"capabilities": config.capabilities});
        if let Some(instructions) = &config.instructions {
            introduction["instructions"] = instructions.as_str().into();
        }
        introduction
    }
}

/// One page of a list, joined as text so that raw definitions stay exact.
fn page(
    peer: &Peer,
    request: &Request,
    member: &str,
    items: Vec<String>,
    size: usize,
) -> Result<Answer, Message> {
    let start = match request.params().get("cursor") {
        None => Some(0),
        Some(cursor) => cursor
            .as_str()
            .and_then(|cursor| cursor.strip_prefix("from-")?.parse().ok()),
    };
    let start: usize = start.ok_or_else(|| invalid(request, "unknown cursor"))?;
    let end = start.saturating_add(size).min(items.len());
    let shown = items[start.min(end)..end].join(",");
    let mut result = format!(r#"{{"{member}":[{shown}]"#);
    if end < items.len() {
        result += &format!(r#","nextCursor":"from-{end}""#);
    }
    if peer.stateless {
        result += r#","resultType":"complete","ttlMs":0,"cacheScope":"private""#;
    }
    Ok(Message::result(request, &(result + "}")).into())
}

fn cacheable(peer: &Peer, mut result: Value) -> Value {
    if peer.stateless {
        result["ttlMs"] = 0.into();
        result["cacheScope"] = "private".into();
    }
    result
}

fn invalid(request: &Request, why: &str) -> Message {
    Message::error(request, 200, -32602, why, Value::Null)
}

fn unknown_method(peer: &Peer, request: &Request) -> Message {
    let status = if peer.stateless { 404 } else { 200 };
    Message::error(request, status, -32601, "method not found", Value::Null)
}
