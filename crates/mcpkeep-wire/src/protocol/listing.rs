//! A server's tools, prompts, resources and templates.

use std::sync::Arc;

use compact_str::CompactString;
use http::{HeaderName, HeaderValue};
use mcpkeep_core::text;
use serde::{Deserialize, Serialize};

use super::mirror::{self, Parameter};
use super::validate::validate;
use super::{Json, Object, tasks};

/// One of the four lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ListKind {
    /// `tools/list`
    Tools,
    /// `prompts/list`
    Prompts,
    /// `resources/list`
    Resources,
    /// `resources/templates/list`
    Templates,
}

impl ListKind {
    /// In the order of their discriminants.
    #[doc(hidden)]
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    /// The list that `method` fetches.
    pub fn fetched_by(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.method() == method)
    }

    /// The request that fetches a page.
    pub fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
            Self::Prompts => "prompts/list",
            Self::Resources => "resources/list",
            Self::Templates => "resources/templates/list",
        }
    }

    /// The member of a page that holds the items.
    pub fn field(self) -> &'static str {
        match self {
            Self::Templates => "resourceTemplates",
            _ => self.capability(),
        }
    }

    /// The member of an item that identifies it.
    pub fn key_field(self) -> &'static str {
        match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::Templates => "uriTemplate",
        }
    }

    /// The server capability that declares it.
    pub fn capability(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources | Self::Templates => "resources",
        }
    }

    /// The notification that says it has changed.
    pub fn changed_method(self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources | Self::Templates => "notifications/resources/list_changed",
        }
    }
}

/// All pages of a list.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct List {
    /// In the server's order.
    pub items: Vec<Arc<Item>>,
    /// What was left out.
    pub withheld: Vec<Withheld>,
}

/// An item that is left out, since a strict host would reject the whole list over it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Withheld {
    /// Bounded and escaped.
    pub name: String,
    /// A lowercase clause.
    pub reason: String,
}

/// One tool, prompt, resource or template.
#[derive(Debug, Clone, PartialEq)]
pub struct Item {
    /// Its name, `uri` or `uriTemplate`.
    pub key: CompactString,
    /// As the server gave it, less any optional member of the protocol's that was `null`.
    pub definition: Json,
    /// False for a tool that only an MCP App's view may call.
    pub is_for_model: bool,
    /// Whether a tool has `readOnlyHint: true`.
    pub is_read_only: bool,
    /// Whether a tool names an MCP App's view.
    pub has_view: bool,
    /// Whether a tool runs as a task.
    pub task_support: tasks::Support,
    mirrored: Vec<Parameter>,
}

/// Search and tool approval parse a definition into a tree, which takes many times its size.
const MAX_ITEM_BYTES: usize = 1 << 20;
/// The levels around an item in a list's response, and one that serde_json keeps in reserve.
const ITEM_DEPTH: usize = 4;

type Shape = (fn(&Json) -> bool, &'static str);
const STRING: Shape = (Json::is_string, "a string");
const OBJECT: Shape = (Json::is_object, "an object");
const ARRAY: Shape = (Json::is_array, "an array");

const OPTIONAL_MEMBERS: [(&str, Shape); 8] = [
    ("title", STRING),
    ("description", STRING),
    ("mimeType", STRING),
    ("annotations", OBJECT),
    ("outputSchema", OBJECT),
    ("_meta", OBJECT),
    ("arguments", ARRAY),
    ("icons", ARRAY),
];

impl Item {
    /// Checks a definition. A `$ref` in it is never followed.
    pub fn new(kind: ListKind, definition: Json) -> Result<Self, Withheld> {
        let mut members = Object::start_of(&definition);
        let key = members.string(kind.key_field());
        let Some(key) = key.filter(|key| !key.is_empty()) else {
            return Err(Withheld {
                name: text::excerpt(definition.as_str(), 60),
                reason: format!("it has no `{}`", kind.key_field()),
            });
        };
        let before = members.len();
        let checked = match definition.as_str().len() {
            ..=MAX_ITEM_BYTES if validate(definition.as_str(), ITEM_DEPTH).is_err() => {
                let levels = Json::MAX_DEPTH - ITEM_DEPTH;
                Err(format!("its definition is nested past {levels} levels"))
            }
            ..=MAX_ITEM_BYTES => check(kind, &mut members),
            _ => Err("its definition is over the limit of 1 MiB".into()),
        };
        let mirrored = checked.map_err(|reason| Withheld {
            name: text::excerpt(&key, 128),
            reason,
        })?;
        Ok(Self {
            key: key.into(),
            is_for_model: is_for_model(&members),
            is_read_only: (members.object("annotations"))
                .is_some_and(|hints| hints.get("readOnlyHint") == Some(&Json::TRUE)),
            has_view: has_view(&members),
            task_support: tasks::Support::of(&members),
            definition: if members.len() == before {
                definition
            } else {
                members.to_json()
            },
            mirrored,
        })
    }

    /// About how much memory it takes, once it is detached from its message.
    pub fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.key.len() + self.definition.as_str().len()
    }

    /// Every `Mcp-Param-*` header that this tool declares, with the value that a call with these
    /// arguments must send, or `None` if it must be left out.
    pub fn mirrored_headers(&self, arguments: &Json) -> Vec<(HeaderName, Option<HeaderValue>)> {
        if self.mirrored.is_empty() {
            return Vec::new();
        }
        let arguments = Object::parse(arguments).unwrap_or_default();
        let headers = self.mirrored.iter().map(|each| each.header(&arguments));
        headers.collect()
    }
}

/// MCP Apps: `_meta.ui.visibility` lists who may call a tool, and by default has the model.
fn is_for_model(tool: &Object) -> bool {
    let ui = tool.object("_meta").and_then(|meta| meta.object("ui"));
    let visibility = ui.and_then(|mut ui| ui.remove("visibility"));
    visibility
        .filter(|given| !given.is_null())
        .is_none_or(|given| {
            let callers = given.decode::<Vec<String>>().unwrap_or_default();
            callers.iter().any(|caller| caller == "model")
        })
}

fn has_view(tool: &Object) -> bool {
    let fields = tool.object("_meta").unwrap_or_default();
    let ui = fields.object("ui").unwrap_or_default();
    ui.get("resourceUri")
        .or(fields.get("ui/resourceUri"))
        .is_some()
}

fn check(kind: ListKind, members: &mut Object) -> Result<Vec<Parameter>, String> {
    if !members.get("name").is_some_and(Json::is_string) {
        return Err("it has no `name`".into());
    }
    for (name, (fits, shape)) in OPTIONAL_MEMBERS {
        match members.get(name) {
            Some(value) if value.is_null() => drop(members.remove(name)),
            Some(value) if !fits(value) => return Err(format!("its `{name}` is not {shape}")),
            _ => {}
        }
    }
    if kind != ListKind::Tools {
        return Ok(Vec::new());
    }
    let schema = members.object("inputSchema").unwrap_or_default();
    if schema.string("type").as_deref() != Some("object") {
        return Err("its `inputSchema` is not a schema of type `object`".into());
    }
    for (name, (fits, shape)) in [("properties", OBJECT), ("required", ARRAY)] {
        if schema.get(name).is_some_and(|value| !fits(value)) {
            return Err(format!("its `inputSchema.{name}` is not {shape}"));
        }
    }
    mirror::parameters(&schema)
}
