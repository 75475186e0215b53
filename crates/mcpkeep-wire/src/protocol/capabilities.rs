//! What a client declares: which of a server's requests it can answer, and its extensions.

use std::sync::{Arc, OnceLock};

use serde::{Serialize, Serializer};

use super::{Json, Object, tasks};

const FORM: u16 = 1;
const URL: u16 = 1 << 1;
const SAMPLING: u16 = 1 << 2;
const SAMPLING_CONTEXT: u16 = 1 << 3;
const SAMPLING_TOOLS: u16 = 1 << 4;
const ROOTS: u16 = 1 << 5;
const ROOTS_CHANGED: u16 = 1 << 6;
/// The bits above, which are those that a server is told.
const DECLARED: u16 = (1 << 7) - 1;
/// The client cannot announce changed roots, so we ask it at each call, and announce them for it.
const ROOTS_POLLED: u16 = 1 << 7;
const HANDSHAKE: u16 = 1 << 8;
const STATELESS: u16 = 1 << 9;
/// The client sees one server as that server is, so what we do not know is passed on to it.
const TRANSPARENT: u16 = 1 << 10;
/// The client shows the views of MCP Apps.
const APPS: u16 = 1 << 11;

const EXTENSIONS: &str = "extensions";
const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";
/// A host's capabilities are part of its MCP session's id, which has to fit in an HTTP header.
const MAX_OTHERS_BYTES: usize = 2048;

/// A client's capabilities, and the era that it speaks. Declarations that mean the same are equal,
/// so their callers share an MCP session.
#[derive(Clone, Default, PartialEq, Eq, Hash, derive_more::Debug)]
#[debug("{:?}", self.to_json())]
pub struct Capabilities {
    bits: u16,
    /// An object with the members other than `elicitation`, `roots` and `sampling`.
    others: Option<Arc<Json>>,
}

impl Capabilities {
    /// No capabilities, and no preference for an era.
    pub const fn none() -> Self {
        Self {
            bits: 0,
            others: None,
        }
    }

    /// What holds with several servers behind one client: elicitation, sampling, roots and the
    /// tasks extension.
    pub fn relayable(declared: &Json) -> Self {
        let declared = Object::parse(declared).unwrap_or_default();
        let apps = if has_extension(&declared, APPS_EXTENSION) {
            APPS
        } else {
            0
        };
        let known = Self::questions_in(&declared).with_bits(apps);
        match has_extension(&declared, tasks::EXTENSION) {
            true => known.with_tasks(true),
            false => known,
        }
    }

    /// All that a client of a single server declares. Such a client is also passed the requests
    /// and notifications that we do not know.
    pub fn transparent(declared: &Json) -> Self {
        let mut declared = Object::parse(declared).unwrap_or_default();
        let (known, mut bytes) = (Self::questions_in(&declared), 0);
        declared.retain(|name, value| {
            let size = name.len() + value.as_str().len() + 4;
            let is_kept = !matches!(name, "elicitation" | "roots" | "sampling")
                && bytes + size <= MAX_OTHERS_BYTES;
            bytes += if is_kept { size } else { 0 };
            is_kept
        });
        known.with_bits(TRANSPARENT).with_others(declared)
    }

    fn questions_in(declared: &Object) -> Self {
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
        Self::none().with_bits(bits)
    }

    fn has(&self, bit: u16) -> bool {
        self.bits & bit != 0
    }

    fn with_bits(mut self, bits: u16) -> Self {
        self.bits |= bits;
        self
    }

    fn others(&self) -> Object {
        let others = self.others.as_deref();
        others
            .and_then(|others| Object::parse(others).ok())
            .unwrap_or_default()
    }

    fn with_others(mut self, others: Object) -> Self {
        self.others = (!others.is_empty()).then(|| Arc::new(others.to_json()));
        self
    }

    /// Whether such a client has roots.
    pub fn has_roots(&self) -> bool {
        self.has(ROOTS)
    }

    /// Whether it declares the tasks extension, and so takes a task in place of a result.
    pub fn has_tasks_extension(&self) -> bool {
        has_extension(&self.others(), tasks::EXTENSION)
    }

    /// Whether it declares the `tasks` capability of revision 2025-11-25.
    pub fn has_tasks_capability(&self) -> bool {
        self.others().get("tasks").is_some()
    }

    /// Whether it shows the views of MCP Apps, though its servers are not told so.
    pub fn has_unrelayed_apps(&self) -> bool {
        self.has(APPS)
    }

    /// Whether it was made by [`Capabilities::transparent`].
    pub fn is_transparent(&self) -> bool {
        self.has(TRANSPARENT)
    }

    /// Whether the client is stateless. `None` for a caller that takes either era.
    pub fn is_stateless(&self) -> Option<bool> {
        self.has(HANDSHAKE | STATELESS).then(|| self.has(STATELESS))
    }

    /// The same, of a stateless client.
    #[must_use]
    pub fn of_stateless_client(self) -> Self {
        let polled = if self.has_roots() { ROOTS_POLLED } else { 0 };
        self.with_bits(STATELESS | polled)
    }

    /// The same, of a handshake-era client.
    #[must_use]
    pub fn of_handshake_client(self) -> Self {
        self.with_bits(HANDSHAKE)
    }

    /// What identifies the MCP session that serves such a client in this era.
    pub(crate) fn in_era(&self, is_stateless: bool) -> Self {
        let era = if is_stateless { STATELESS } else { HANDSHAKE };
        Self {
            bits: self.bits & (DECLARED | ROOTS_POLLED) | era,
            others: self.others.clone(),
        }
    }

    /// What to declare in a handshake.
    pub(crate) fn for_handshake(&self) -> Self {
        let announced = if self.has(ROOTS_POLLED) {
            ROOTS_CHANGED
        } else {
            0
        };
        self.clone().with_bits(announced)
    }

    /// With forms and sampling, for a server whose later clients are not known yet.
    pub(crate) fn with_forms_and_sampling(self) -> Self {
        self.with_bits(FORM | SAMPLING)
    }

    /// With or without the tasks extension.
    pub(crate) fn with_tasks(self, is_declared: bool) -> Self {
        let mut others = self.others();
        let mut extensions = others.object(EXTENSIONS).unwrap_or_default();
        match is_declared {
            true => extensions.set(tasks::EXTENSION, Json::EMPTY_OBJECT),
            false => drop(extensions.remove(tasks::EXTENSION)),
        }
        match extensions.is_empty() {
            true => drop(others.remove(EXTENSIONS)),
            false => others.set(EXTENSIONS, extensions.into()),
        }
        self.with_others(others)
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
            // A stateless client cannot refuse a request and carry on, so it needs an extension.
            _ => self.has(TRANSPARENT) && (!self.has(STATELESS) || self.others.is_some()),
        }
    }

    /// The same client, which can also answer what `other` can.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        self.clone().with_bits(other.bits & DECLARED)
    }

    /// The declaration to send.
    pub fn to_json(&self) -> Json {
        // Every request to a stateless server carries this, so each combination is cached.
        const COMBINATIONS: usize = DECLARED as usize + 1;
        static WRITTEN: [OnceLock<Json>; COMBINATIONS] = [const { OnceLock::new() }; COMBINATIONS];
        let written = WRITTEN[usize::from(self.bits & DECLARED)].get_or_init(|| self.write());
        if self.others.is_none() {
            return written.clone();
        }
        let mut all = Object::parse(written).unwrap_or_default();
        for (name, value) in self.others().iter() {
            all.set(name, value.clone());
        }
        all.into()
    }

    fn write(&self) -> Json {
        let group = |members: &[(&str, u16, Json)]| {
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

/// Whether a client's or a server's capabilities name this extension.
pub fn has_extension(capabilities: &Object, id: &str) -> bool {
    let extensions = capabilities.object(EXTENSIONS);
    extensions.is_some_and(|extensions| extensions.get(id).is_some())
}

impl Serialize for Capabilities {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}
