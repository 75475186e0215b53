//! `${VAR}` references in a trusted spec, resolved each time it connects.

use std::fmt;
use std::sync::Arc;

use crate::hint::Part;
use crate::text::excerpt;
use crate::{Code, Error, Result, Secret, ServerSpec};

type Lookup = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Where `${NAME}`, `${env:NAME}` and `${NAME:-default}` get their values.
#[derive(Clone)]
pub struct Variables(Arc<Lookup>);

impl Variables {
    /// Values from any source.
    pub fn new(lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(lookup))
    }

    /// This process's environment. `workspaceFolder` is its working directory.
    pub fn from_environment() -> Self {
        Self::new(|name| match name {
            "workspaceFolder" => Some(std::env::current_dir().ok()?.to_str()?.to_owned()),
            "userHome" => Some(std::env::home_dir()?.to_str()?.to_owned()),
            _ => std::env::var(name).ok(),
        })
    }

    /// Replaces each reference. Text that only resembles one, such as a shell's `${1}` or
    /// `${x%y}`, stays as it is.
    pub fn expand(&self, text: &str) -> Result<String> {
        substitute(text, |name, default| self.value(name, default))
    }

    fn value(&self, name: &str, default: Option<&str>) -> Result<String> {
        let shown = excerpt(name, 80);
        if name.to_ascii_uppercase().starts_with("MCPKEEP_") {
            let message =
                format!("${{{shown}}} is one of mcpkeep's own variables, which no server gets");
            return Err(Error::new(Code::VariableUnset, message).with_hint("use another variable"));
        }
        let value = (self.0)(name).filter(|value| !value.is_empty() || default.is_none());
        value.or(default.map(str::to_owned)).ok_or_else(|| {
            let message = format!("the variable {shown} is not set");
            let hint = format!("set {shown} in the environment that mcpkeep runs in");
            Error::new(Code::VariableUnset, message).with_hint(Part::for_operator(hint))
        })
    }

    /// The spec with every reference replaced, checked again now that its values are known.
    pub fn expand_spec(&self, spec: &ServerSpec) -> Result<ServerSpec> {
        let mut spec = spec.clone();
        let oauth = &mut spec.oauth;
        let texts = [
            &mut spec.url,
            &mut spec.command,
            &mut spec.cwd,
            &mut oauth.client_id,
            &mut oauth.client_metadata_url,
            &mut oauth.redirect_uri,
            &mut oauth.metadata_url,
            &mut oauth.issuer,
            &mut oauth.resource,
        ];
        for text in texts
            .into_iter()
            .flatten()
            .chain(&mut spec.args)
            .chain(oauth.extra_params.values_mut())
        {
            *text = self.expand(text)?;
        }
        let client = [&mut oauth.client_secret, &mut oauth.private_key]
            .into_iter()
            .flatten();
        for secret in client
            .chain(spec.headers.values_mut())
            .chain(spec.env.values_mut())
        {
            *secret = Secret::from(self.expand(secret.expose())?);
        }
        spec.validate()?;
        Ok(spec)
    }
}

/// The text with each reference replaced by its default, or by nothing.
pub(crate) fn literal_part(text: &str) -> String {
    let default = |_: &str, default: Option<&str>| Ok(default.unwrap_or_default().to_owned());
    substitute(text, default).unwrap_or_default()
}

fn substitute(text: &str, value: impl Fn(&str, Option<&str>) -> Result<String>) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        let reference = after
            .split_once('}')
            .and_then(|(inner, tail)| Some((parse(inner)?, tail)));
        if let Some(((name, default), tail)) = reference {
            expanded.push_str(&value(name, default)?);
            rest = tail;
        } else {
            expanded.push_str("${");
            rest = after;
        }
    }
    Ok(expanded + rest)
}

/// The name and default inside the braces.
fn parse(inner: &str) -> Option<(&str, Option<&str>)> {
    let inner = inner
        .strip_prefix("env:")
        .filter(|rest| !rest.starts_with('-'))
        .unwrap_or(inner);
    let (name, default) = inner
        .split_once(":-")
        .map_or((inner, None), |(n, d)| (n, Some(d)));
    let well_formed = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    well_formed.then_some((name, default))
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
