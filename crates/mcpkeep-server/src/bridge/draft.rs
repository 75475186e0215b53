//! A result on its way to a host, opened once and written again only if it was changed.

use std::ops::Deref;

use mcpkeep::Json;
use mcpkeep::protocol::{Object, RpcError};

#[derive(Default)]
pub(crate) struct Draft {
    members: Object,
    untouched: Option<Json>,
}

impl Draft {
    pub fn open(result: Json) -> Result<Self, RpcError> {
        let members = Object::parse(&result).map_err(|_| {
            RpcError::new(
                RpcError::INTERNAL_ERROR,
                "the server's result is not an object",
            )
        })?;
        Ok(Self {
            members,
            untouched: Some(result),
        })
    }

    pub fn set(&mut self, name: &str, value: Json) {
        if self.members.get(name) != Some(&value) {
            self.untouched = None;
            self.members.set(name, value);
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Json> {
        let removed = self.members.remove(name)?;
        self.untouched = None;
        Some(removed)
    }

    /// Puts what `edit` returns in place of each element of an array that it returns something for.
    pub fn edit_each(&mut self, name: &str, mut edit: impl FnMut(Object) -> Option<Object>) {
        let Some(array) = self.members.get(name).cloned() else {
            return;
        };
        // A list of the elements could take twenty times the memory of their text.
        let elements = || array.elements().into_iter().flatten();
        let mut edit = |element: &Json| edit(Object::parse(element).ok()?).map(Json::from);
        let mut rest = elements().enumerate();
        let Some((place, first)) = rest.find_map(|(place, it)| Some((place, edit(&it)?))) else {
            return;
        };
        let rest = rest.map(|(_, element)| edit(&element).unwrap_or(element));
        let edited = elements().take(place).chain([first]).chain(rest);
        self.set(name, Json::array(edited));
    }

    /// As [`Draft::edit_each`], for the content blocks of a tool's result or a prompt's messages.
    pub fn edit_blocks(&mut self, mut edit: impl FnMut(Object) -> Option<Object>) {
        self.edit_each("content", &mut edit);
        self.edit_each("messages", |message| {
            let block = edit(message.object("content")?)?;
            Some(message.with("content", block.into()))
        });
    }

    pub fn finish(self) -> Json {
        self.untouched.unwrap_or_else(|| self.members.into())
    }
}

impl From<Object> for Draft {
    fn from(members: Object) -> Self {
        Self {
            members,
            untouched: None,
        }
    }
}

impl Deref for Draft {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.members
    }
}
