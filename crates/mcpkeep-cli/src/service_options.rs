//! The options of a service that every process on its store must share, so that all of them give
//! the same sign-in links.

use std::path::{Path, PathBuf};

use mcpkeep::internal::{LooseJson, TextFile};
use mcpkeep::{Code, Error, ManagerBuilder, OperatorClient, Result};
use mcpkeep_server::PublicUrl;
use serde::Deserialize;
use serde_json::Value;

use crate::values::boolean;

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
    parse_clients(TextFile::read(path)?.text()).map_err(|error| error.context(path.display()))
}

fn parse_clients(text: &str) -> Result<Vec<OperatorClient>> {
    let invalid = |why: String| {
        let shape = r#"{"clients": [{"servers": [URL], "oauth": {"issuer", "client_id", …}}]}"#;
        Error::new(Code::InvalidInput, why)
            .with_hint(format!("--oauth-clients names a JSON file like {shape}"))
    };
    let json = LooseJson::parse(text)?;
    if let Some(repeat) = json.repeats.into_iter().next() {
        return Err(repeat.error);
    }
    let Some(value @ Value::Object(_)) = json.value else {
        return Err(invalid("it has no `clients`".to_owned()));
    };
    let file = serde_path_to_error::deserialize::<_, ClientsFile>(value);
    file.map(|file| file.clients).map_err(|error| {
        let (place, said) = (error.path(), error.inner().to_string());
        // Its other messages quote the value, which may be a secret.
        let is_about_a_name =
            said.starts_with("unknown field") || said.starts_with("missing field");
        invalid(match is_about_a_name {
            true => format!("at `{place}`: {said}"),
            false => format!("`{place}` has a value of the wrong kind"),
        })
    })
}
