//! A statement with its parameters.

use std::borrow::Cow;

use tokio_postgres::types::{ToSql, Type};

use crate::sql::number;

/// Each parameter has its type, so the statement is sent in one piece and is never prepared under
/// a name, which a pooler's next connection would not know.
pub(super) struct Query<'a> {
    pub text: Cow<'static, str>,
    parameters: Vec<(Box<dyn ToSql + Send + Sync + 'a>, Type)>,
}

impl<'a> Query<'a> {
    pub(super) fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self {
            text: text.into(),
            parameters: Vec::new(),
        }
    }

    pub(super) fn bind(mut self, value: impl ToSql + Send + Sync + 'a, of_type: Type) -> Self {
        self.parameters.push((Box::new(value), of_type));
        self
    }

    /// Binds text as `bytea`, which is how the tables hold it.
    pub(super) fn bytes(self, text: &'a str) -> Self {
        self.bind(text.as_bytes(), Type::BYTEA)
    }

    pub(super) fn number(self, value: impl TryInto<i64>) -> Self {
        self.bind(number(value), Type::INT8)
    }

    pub(super) fn parameters(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        let parameters = self.parameters.iter();
        (parameters.map(|(value, of_type)| (&**value as _, of_type.clone()))).collect()
    }
}
