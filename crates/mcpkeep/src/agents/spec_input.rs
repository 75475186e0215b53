//! Checking a spec before it is stored.

use std::path::PathBuf;

use mcpkeep_core::{Code, Error, Result, ServerSpec, parse_http_url};

use super::{AgentHandle, Author};
use crate::env::DEFAULT_NAME;
use crate::supervisor::Plan;

/// Gives the spec its author's trust, validates it, and normalises its URL.
pub(crate) fn prepare(agent: &AgentHandle, spec: &mut ServerSpec) -> Result<()> {
    let is_authors_own = |author: &Author| !author.only_passes_on && spec.follows.is_none();
    if let Some(author) = agent.author.filter(is_authors_own) {
        spec.trusted = false;
        spec.by_local_user = author.is_local && agent.tenant() == DEFAULT_NAME;
    }
    if spec.managed && !agent.is_admin() {
        let message = "only an admin can mark a server as managed";
        return Err(Error::new(Code::NotAllowed, message).with_hint("leave `managed` out"));
    }
    spec.validate()?;
    if let Some(url) = spec
        .url
        .as_mut()
        .filter(|url| !spec.trusted || !url.contains("${"))
    {
        parse_http_url(url)?;
        *url = url.trim().split('#').next().unwrap_or_default().to_owned();
    }
    let settings = &agent.services.settings;
    match Plan::resolve(spec.clone(), &settings.variables, settings) {
        // The variable may be set in the process that connects, which also reads files and commands.
        Err(error) if error.code() == Code::VariableUnset => Ok(()),
        resolved => resolved.map(drop),
    }
}

/// Where the spec's command is, if it has one whose variables are set here.
pub(super) fn locate(agent: &AgentHandle, spec: &ServerSpec) -> Result<Option<PathBuf>> {
    let mut bare = spec.clone();
    bare.args.clear();
    bare.env.retain(|name, _| name == "PATH");
    let settings = &agent.services.settings;
    let resolved = Plan::resolve(bare, &settings.variables, settings).ok();
    let launch = resolved.and_then(|spec| Plan::launch(&spec, None));
    launch
        .map(|launch| agent.db().env.wire.spawner.locate(&launch))
        .transpose()
}
