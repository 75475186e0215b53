//! The values of a trusted spec's references, which are looked up each time it connects.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::hint::Part;
use crate::references::{Piece, map_texts, pieces};
use crate::text::excerpt;
use crate::{Code, Error, Result, Secret, SecretSource, ServerSpec};

type Lookup = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Where `${NAME}`, `${env:NAME}` and `${NAME:-default}` get their values.
#[derive(Clone)]
pub struct Variables {
    lookup: Arc<Lookup>,
    sources: BTreeMap<SecretSource, Secret>,
}

impl Variables {
    /// Values from any source.
    pub fn new(lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self {
            lookup: Arc::new(lookup),
            sources: BTreeMap::new(),
        }
    }

    /// This process's environment. `workspaceFolder` is its working directory.
    pub fn from_environment() -> Self {
        Self::new(|name| match name {
            "workspaceFolder" => Some(std::env::current_dir().ok()?.to_str()?.to_owned()),
            "userHome" => Some(std::env::home_dir()?.to_str()?.to_owned()),
            _ => std::env::var(name).ok(),
        })
    }

    /// Gives a file or a command the value that was read from it.
    pub fn set_source(&mut self, source: SecretSource, value: Secret) {
        self.sources.insert(source, value);
    }

    /// The values that were read from files and commands.
    pub fn source_values(&self) -> impl Iterator<Item = &Secret> {
        self.sources.values()
    }

    /// Replaces each reference. A value is never searched for further references.
    pub fn expand(&self, text: &str) -> Result<String> {
        let value = |piece| match piece {
            Piece::Text(text) => Ok(text.to_owned()),
            Piece::Variable(name, default) => self.value(name, default),
            Piece::Source(source) => match self.sources.get(&source) {
                Some(value) => Ok(value.expose().to_owned()),
                None => Err(Error::new(
                    Code::VariableUnset,
                    "`${file:…}` and `${cmd:…}` cannot be used here",
                )
                .with_hint("use a variable")),
            },
        };
        pieces(text).into_iter().map(value).collect()
    }

    fn value(&self, name: &str, default: Option<&str>) -> Result<String> {
        let shown = excerpt(name, 80);
        if name.to_ascii_uppercase().starts_with("MCPKEEP_") {
            let message =
                format!("${{{shown}}} is one of mcpkeep's own variables, which no server gets");
            return Err(Error::new(Code::VariableUnset, message).with_hint("use another variable"));
        }
        let value = (self.lookup)(name).filter(|value| !value.is_empty() || default.is_none());
        value.or(default.map(str::to_owned)).ok_or_else(|| {
            let message = format!("the variable {shown} is not set");
            let hint = format!("set {shown} in the environment that mcpkeep runs in");
            Error::new(Code::VariableUnset, message).with_hint(Part::for_operator(hint))
        })
    }

    /// The spec with every reference replaced, checked again now that its values are known.
    pub fn expand_spec(&self, spec: &ServerSpec) -> Result<ServerSpec> {
        let mut spec = spec.clone();
        // A header or variable whose whole value is `${NAME:-}` is left out if NAME is not set.
        let is_absent = |value: &Secret| {
            let name = value
                .expose()
                .strip_prefix("${")
                .and_then(|rest| rest.strip_suffix(":-}"));
            name.is_some_and(|name| !name.contains('}') && (self.lookup)(name).is_none())
        };
        spec.headers.retain(|_, value| !is_absent(value));
        spec.env.retain(|_, value| !is_absent(value));
        let spec = map_texts(&spec, |text| self.expand(text))?;
        spec.validate()?;
        Ok(spec)
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Variables")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(text: &str) -> Result<String> {
        let lookup = |name: &str| match name {
            "A" | "MCPKEEP_MASTER_KEY" => Some("${B}".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        Variables::new(lookup).expand(text)
    }

    #[test]
    fn references_are_replaced_once() {
        assert_eq!(expand("x${A}y${env:A}").unwrap(), "x${B}y${B}");
        assert_eq!(expand("${B:-b}${EMPTY:-e}${EMPTY}").unwrap(), "be");
    }

    #[test]
    fn what_is_no_reference_stays() {
        assert_eq!(expand("$A ${1} ${x%y} ${A").unwrap(), "$A ${1} ${x%y} ${A");
    }

    #[test]
    fn an_unset_variable_is_named() {
        assert_eq!(
            expand("${B}").unwrap_err().message(),
            "the variable B is not set"
        );
    }

    #[test]
    fn our_own_variables_are_never_expanded() {
        assert!(expand("${MCPKEEP_MASTER_KEY}").is_err());
        assert!(expand("${env:MCPKEEP_MASTER_KEY:-x}").is_err());
    }
}
