//! The options of a service that every process on its store must share, so that all of them give
//! the same sign-in links.

use std::path::{Path, PathBuf};

use mcpkeep::{Code, Error, ManagerBuilder, OperatorClient, Result};
use mcpkeep_server::PublicUrl;
use serde::Deserialize;

use crate::options::boolean;

#[derive(clap::Args)]
pub struct ServiceOptions {
    /// Where browsers and hosts reach `serve`; sign-in links then lead there
    #[arg(long, global = true, value_name = "URL", env = "MCPKEEP_PUBLIC_URL")]
    public_url: Option<String>,
    /// Register with providers, since they cannot fetch the public URL's /oauth/client.json
    #[arg(long, global = true, env = "MCPKEEP_NO_CLIENT_METADATA", value_parser = boolean)]
    no_client_metadata: bool,
    /// A file of OAuth clients that all tenants use for the servers that it lists
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "MCPKEEP_OAUTH_CLIENTS"
    )]
    oauth_clients: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClientsFile {
    clients: Vec<OperatorClient>,
}

impl ServiceOptions {
    pub fn public_url(&self) -> Option<&str> {
        self.public_url.as_deref().filter(|url| !url.is_empty())
    }

    pub fn apply(&self, mut builder: ManagerBuilder) -> Result<ManagerBuilder> {
        if let Some(url) = self.public_url() {
            let url: PublicUrl = url.parse()?;
            builder = url.configure(builder);
            if let Some(document) = url
                .client_metadata_url()
                .filter(|_| !self.no_client_metadata)
            {
                builder = builder.client_metadata_url(document);
            }
        }
        let clients = self
            .oauth_clients
            .as_deref()
            .map(read_clients)
            .transpose()?;
        Ok(clients
            .into_iter()
            .flatten()
            .fold(builder, ManagerBuilder::operator_client))
    }
}

fn read_clients(path: &Path) -> Result<Vec<OperatorClient>> {
    let invalid = |why: String| {
        let shape = r#"{"clients": [{"servers": [URL], "oauth": {"issuer", "client_id", …}}]}"#;
        Error::new(
            Code::InvalidInput,
            format!("cannot use {}: {why}", path.display()),
        )
        .with_hint(format!("--oauth-clients names a JSON file like {shape}"))
    };
    let text = std::fs::read_to_string(path).map_err(|error| invalid(error.to_string()))?;
    let file = serde_json::from_str::<ClientsFile>(text.trim_start_matches('\u{feff}'));
    file.map(|file| file.clients).map_err(|error| {
        // Its other messages quote the value, which may be a secret.
        let said = error.to_string();
        let is_about_a_name = ["unknown field", "missing field", "duplicate field"];
        match error.is_data() && !is_about_a_name.iter().any(|start| said.starts_with(start)) {
            true => invalid(format!(
                "a value is of the wrong kind at line {}",
                error.line()
            )),
            false => invalid(said),
        }
    })
}
