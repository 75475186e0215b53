//! Client capabilities: which of a server's requests a client can answer.

use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Json, Object};

const FORM: u8 = 1;
const URL: u8 = 1 << 1;
const SAMPLING: u8 = 1 << 2;
const SAMPLING_CONTEXT: u8 = 1 << 3;
const SAMPLING_TOOLS: u8 = 1 << 4;
const ROOTS: u8 = 1 << 5;
const ROOTS_CHANGED: u8 = 1 << 6;
/// The client cannot announce changed roots, so we ask it at each call, and announce them for it.
const ROOTS_POLLED: u8 = 1 << 7;

/// The client capabilities that we can relay: elicitation, sampling and roots. Declarations that
/// mean the same are equal, so their callers share an MCP session.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, derive_more::Debug)]
#[debug("{:?}", self.to_json())]
pub struct Capabilities(u8);

impl Capabilities {
    /// No capabilities.
    pub const fn none() -> Self {
        Self(0)
    }

    /// The part of a client's declaration that we can pass on.
    pub fn relayable(declared: &Json) -> Self {
        let declared = Object::parse(declared).unwrap_or_default();
        let flag = |group: &Object, name, bit| match group.get(name) {
            Some(value) if value.is_object() || *value == Json::TRUE => bit,
            _ => 0,
        };
        let mut bits = 0;
        if let Some(group) = declared.object("elicitation") {
            let modes = flag(&group, "form", FORM) | flag(&group, "url", URL);
            bits |= if modes == 0 { FORM } else { modes };
        }
        if let Some(group) = declared.object("sampling") {
            bits |= SAMPLING | flag(&group, "context", SAMPLING_CONTEXT);
            bits |= flag(&group, "tools", SAMPLING_TOOLS);
        }
        if let Some(group) = declared.object("roots") {
            bits |= ROOTS | flag(&group, "listChanged", ROOTS_CHANGED);
        }
        Self(bits)
    }

    fn has(&self, bit: u8) -> bool {
        self.0 & bit != 0
    }

    /// Whether such a client has roots.
    pub fn has_roots(&self) -> bool {
        self.has(ROOTS)
    }

    /// The same, of a stateless client.
    #[must_use]
    pub fn of_stateless_client(self) -> Self {
        Self(self.0 | if self.has_roots() { ROOTS_POLLED } else { 0 })
    }

    /// What to declare in a handshake.
    pub(crate) fn for_handshake(self) -> Self {
        Self(
            self.0
                | if self.has(ROOTS_POLLED) {
                    ROOTS_CHANGED
                } else {
                    0
                },
        )
    }

    /// With forms and sampling, for a server whose later clients are not known yet.
    pub(crate) fn with_forms_and_sampling(self) -> Self {
        Self(self.0 | FORM | SAMPLING)
    }

    /// Whether such a client may be asked this.
    pub fn can_answer(&self, method: &str, params: &Object) -> bool {
        let given = |name| params.get(name).is_some_and(|value| !value.is_null());
        match method {
            "elicitation/create" => match params.string("mode").as_deref() {
                None | Some("form") => self.has(FORM),
                Some("url") => self.has(URL),
                Some(_) => false,
            },
            "sampling/createMessage" if given("tools") || given("toolChoice") => {
                self.has(SAMPLING_TOOLS)
            }
            "sampling/createMessage" => self.has(SAMPLING),
            "roots/list" => self.has(ROOTS),
            _ => false,
        }
    }

    /// What either can answer.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The declaration to send.
    pub fn to_json(&self) -> Json {
        // Every request to a stateless server carries this, so each combination is cached.
        static WRITTEN: [OnceLock<Json>; 256] = [const { OnceLock::new() }; 256];
        let written = WRITTEN[usize::from(self.0)].get_or_init(|| self.write());
        written.clone()
    }

    fn write(&self) -> Json {
        let group = |members: &[(&str, u8, Json)]| {
            let declared = members.iter().filter(|(_, bit, _)| self.has(*bit));
            declared
                .fold(Object::new(), |group, (name, _, value)| {
                    group.with(name, value.clone())
                })
                .to_json()
        };
        let yes = || Json::EMPTY_OBJECT;
        // `{}` means forms in every revision, and strict older servers reject the named modes.
        let elicitation = if self.has(URL) {
            group(&[("form", FORM, yes()), ("url", URL, yes())])
        } else {
            yes()
        };
        let roots = group(&[("listChanged", ROOTS_CHANGED, Json::TRUE)]);
        let sampling = group(&[
            ("context", SAMPLING_CONTEXT, yes()),
            ("tools", SAMPLING_TOOLS, yes()),
        ]);
        group(&[
            ("elicitation", FORM | URL, elicitation),
            ("roots", ROOTS, roots),
            ("sampling", SAMPLING, sampling),
        ])
    }
}

impl Serialize for Capabilities {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Capabilities {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(deserializer).map(|declared| Self::relayable(&declared))
    }
}
