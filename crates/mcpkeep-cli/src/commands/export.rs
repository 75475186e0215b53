//! `mcpkeep export`

use std::collections::BTreeMap;

use mcpkeep::{Agent, Availability, Result, ServerSpec};
use mcpkeep_core::References;
use serde::Serialize;

use crate::context::Context;
use crate::hosts::secrets::Withheld;
use crate::hosts::{self, Stored};

/// Print the agent's servers as an mcpServers file, without their secrets
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcpkeep export > servers.json
  mcpkeep export | mcpkeep apply - --agent other

Each secret becomes a ${VARIABLE}. Sign-ins are not exported.")]
pub struct Args {}

#[derive(Default, Serialize)]
struct File {
    #[serde(rename = "mcpServers")]
    servers: BTreeMap<String, ServerSpec>,
}

pub async fn run(_: Args, context: &Context) -> Result<()> {
    let (agent, output) = (context.agent().await?, &context.output);
    let (mut file, mut variables) = (File::default(), Vec::new());
    for server in hosts::stored(&agent).await? {
        let withheld = exported(&agent, &server).await?;
        let (name, spec) = (server.name.as_str(), server.spec?);
        if !spec.trusted && References::of(&spec.trusted()) != References::default() {
            output.warn(format!(
                "{name} came through the API and has a ${{…}}, which `apply` would expand; check it"
            ));
        }
        variables.extend(withheld.values.into_keys());
        file.servers.insert(name.to_owned(), withheld.spec);
    }
    output.data(&file, || {
        serde_json::to_string_pretty(&file).unwrap_or_default()
    });
    if !variables.is_empty() {
        output.note(format!(
            "Secrets were left out. Where the file is applied afresh, set {}.",
            variables.join(", ")
        ));
    }
    Ok(())
}

/// A server as the export has it. A person's switches become part of its spec.
pub async fn exported(agent: &Agent, server: &Stored) -> Result<Withheld> {
    let mut withheld = Withheld::from(&server.name, &server.spec.clone()?);
    withheld.spec.disabled = server.is_off;
    let tools = agent.tool_states(server.name.as_str()).await?.into_iter();
    let off = tools.filter(|tool| tool.availability == Availability::SwitchedOff);
    withheld.spec.deny_tools.extend(off.map(|tool| tool.name));
    Ok(withheld)
}
