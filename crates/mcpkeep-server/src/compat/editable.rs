//! A server's result, parsed once and serialized again only if it was edited.

use mcpkeep::Json;
use mcpkeep::protocol::{Object, RpcError};

#[derive(Default, derive_more::Deref)]
pub(crate) struct EditableResult {
    #[deref]
    members: Object,
    original: Option<Json>,
}

impl EditableResult {
    pub fn open(result: Json) -> Result<Self, RpcError> {
        let members = Object::parse(&result).map_err(|_| {
            RpcError::new(
                RpcError::INTERNAL_ERROR,
                "the server's result is not an object",
            )
        })?;
        Ok(Self {
            members,
            original: Some(result),
        })
    }

    pub fn set(&mut self, name: &str, value: Json) {
        if self.members.get(name) != Some(&value) {
            self.original = None;
            self.members.set(name, value);
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Json> {
        let removed = self.members.remove(name)?;
        self.original = None;
        Some(removed)
    }

    /// For an edit that needs the members as an [`Object`].
    pub fn members_mut(&mut self) -> &mut Object {
        self.original = None;
        &mut self.members
    }

    /// Edits the elements of the array `name`. `edit` returns `None` to keep one as it is.
    pub fn edit_each(&mut self, name: &str, mut edit: impl FnMut(Object) -> Option<Object>) {
        let Some(array) = self.members.get(name).cloned() else {
            return;
        };
        // Iterated lazily, since collecting the elements could take twenty times their text's
        // memory.
        let elements = || array.elements().into_iter().flatten();
        let mut edit = |element: &Json| edit(Object::parse(element).ok()?).map(Json::from);
        let mut rest = elements().enumerate();
        let Some((index, first)) = rest.find_map(|(index, it)| Some((index, edit(&it)?))) else {
            return;
        };
        let rest = rest.map(|(_, element)| edit(&element).unwrap_or(element));
        let edited = elements().take(index).chain([first]).chain(rest);
        self.set(name, Json::array(edited));
    }

    /// As [`EditableResult::edit_each`], for the content blocks of a tool's result or a prompt's messages.
    pub fn edit_blocks(&mut self, mut edit: impl FnMut(Object) -> Option<Object>) {
        self.edit_each("content", &mut edit);
        self.edit_each("messages", |message| {
            let block = edit(message.object("content")?)?;
            Some(message.with("content", block.into()))
        });
    }

    pub fn finish(self) -> Json {
        self.original.unwrap_or_else(|| self.members.into())
    }
}

impl From<Object> for EditableResult {
    fn from(members: Object) -> Self {
        Self {
            members,
            original: None,
        }
    }
}
