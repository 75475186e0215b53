//! The global options that mostly operators need. Every process on a store must have the same
//! public URL and OAuth clients, so that all of them give the same sign-in links.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpkeep::calls::CallDetail;
use mcpkeep::{IpNet, KeyPlace, ManagerBuilder, OperatorClient, Result};
use mcpkeep_core::config::{LooseJson, TextFile};
use mcpkeep_server::{Brand, PublicUrl};
use serde::Deserialize;
use serde_json::Value;

use super::values::{boolean, call_detail, range, seconds, span};
use crate::error::invalid;
use crate::terminal::logging::LogFormat;

/// The help's heading for these options.
pub const OPERATOR_HEADING: &str = "Global options for operators";

#[derive(clap::Args)]
#[command(next_help_heading = OPERATOR_HEADING)]
pub struct OperatorOptions {
    /// How to write to stderr
    #[arg(long, global = true, value_name = "FORMAT", env = "MCPKEEP_LOG_FORMAT")]
    #[arg(default_value = "text")]
    pub log_format: LogFormat,
    /// How long a new sign-in link lives [default: 600]
    #[arg(long, global = true, value_name = "SECONDS", env = "MCPKEEP_SIGN_IN_TTL", value_parser = seconds)]
    sign_in_ttl: Option<Duration>,
    /// The largest message that a server may send [default: 33554432]
    #[arg(long, global = true, value_name = "BYTES")]
    #[arg(env = "MCPKEEP_MAX_MESSAGE_BYTES")]
    pub max_message_bytes: Option<usize>,
    /// What the call log keeps [default: full on a SQLite store's tenant `default` with no public
    /// URL, and otherwise summary]
    #[arg(long, global = true, value_name = "DETAIL", env = "MCPKEEP_CALL_LOG", value_parser = call_detail())]
    call_log: Option<CallDetail>,
    /// How long a call stays in the log [default: 7d]
    #[arg(long, global = true, value_name = "TIME", env = "MCPKEEP_CALL_LOG_AGE", value_parser = span)]
    call_log_age: Option<Duration>,
    /// How large each tenant's call log gets [default: 67108864]
    #[arg(
        long,
        global = true,
        value_name = "BYTES",
        env = "MCPKEEP_CALL_LOG_BYTES"
    )]
    call_log_bytes: Option<usize>,
    /// How long a request for approval waits, and then its decision [default: 1h]
    #[arg(long, global = true, value_name = "TIME", env = "MCPKEEP_APPROVAL_TTL", value_parser = span)]
    approval_ttl: Option<Duration>,
    /// Also trust the certificates in this PEM file
    #[arg(long, global = true, value_name = "FILE", env = "MCPKEEP_CA_FILE")]
    pub ca_file: Option<PathBuf>,
    /// Keep a new store's key in the operating system's keychain
    #[arg(long, global = true, env = "MCPKEEP_KEYCHAIN", value_parser = boolean)]
    keychain: bool,
    /// Let servers from the API or the page run commands
    #[arg(long, global = true, env = "MCPKEEP_ALLOW_COMMANDS", value_parser = boolean)]
    allow_commands: bool,
    /// Let servers from the API, the page or a registry reach this private range (repeatable)
    #[arg(long, global = true, value_name = "CIDR", env = "MCPKEEP_ALLOW_PRIVATE", value_delimiter = ',', value_parser = range)]
    allow_private: Vec<IpNet>,
    /// Where browsers and hosts reach `serve`; sign-in links then lead there
    #[arg(long, global = true, value_name = "URL", env = "MCPKEEP_PUBLIC_URL")]
    public_url: Option<String>,
    /// Your service's name, for providers' consent screens and for the pages of `serve`
    #[arg(long, global = true, value_name = "TEXT", env = "MCPKEEP_DISPLAY_NAME")]
    display_name: Option<String>,
    /// Its logo, as a PNG, JPEG, WebP or SVG file
    #[arg(long, global = true, value_name = "FILE", env = "MCPKEEP_LOGO")]
    logo: Option<PathBuf>,
    /// Register with providers, since they cannot fetch the public URL's /oauth/client.json
    #[arg(long, global = true, env = "MCPKEEP_NO_CLIENT_METADATA", value_parser = boolean)]
    no_client_metadata: bool,
    /// A file of OAuth clients that all tenants use for the servers that it lists
    #[arg(long, global = true)]
    #[arg(value_name = "FILE", env = "MCPKEEP_OAUTH_CLIENTS")]
    oauth_clients: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClientsFile {
    clients: Vec<OperatorClient>,
}

impl OperatorOptions {
    pub fn public_url(&self) -> Option<&str> {
        self.public_url.as_deref().filter(|url| !url.is_empty())
    }

    pub fn brand(&self) -> Result<Brand> {
        let brand =
            (self.display_name.iter()).try_fold(Brand::default(), |it, name| it.with_name(name))?;
        let Some(path) = &self.logo else {
            return Ok(brand);
        };
        let picture = std::fs::read(path).map_err(|error| {
            let hint = "--logo and MCPKEEP_LOGO name a picture file";
            invalid(format!("cannot read {}: {error}", path.display()), hint)
        })?;
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        (brand.with_logo(&extension, picture)).map_err(|error| error.context(path.display()))
    }

    pub fn apply(&self, mut builder: ManagerBuilder) -> Result<ManagerBuilder> {
        builder = builder
            .allow_commands(self.allow_commands)
            .client_name(self.brand()?.name());
        for range in &self.allow_private {
            builder = builder.allow_private(*range);
        }
        if let Some(ttl) = self.sign_in_ttl {
            builder = builder.sign_in_ttl(ttl);
        }
        if let Some(bytes) = self.max_message_bytes {
            builder = builder.max_message_bytes(bytes);
        }
        // A public service is nobody's own, even for the tenant `default`.
        if let Some(detail) = (self.call_log).or(self.public_url().map(|_| CallDetail::Summary)) {
            builder = builder.call_log(detail);
        }
        if let Some(age) = self.call_log_age {
            builder = builder.call_log_age(age);
        }
        if let Some(bytes) = self.call_log_bytes {
            builder = builder.call_log_bytes(bytes);
        }
        if let Some(ttl) = self.approval_ttl {
            builder = builder.approval_ttl(ttl);
        }
        if let Some(path) = &self.ca_file {
            builder = builder.root_certificates(std::fs::read(path).map_err(|error| {
                let hint = "--ca-file and MCPKEEP_CA_FILE name a file of PEM certificates";
                invalid(format!("cannot read {}: {error}", path.display()), hint)
            })?);
        }
        if self.keychain {
            builder = builder.master_key(KeyPlace::Keychain);
        }
        if let Some(url) = self.public_url() {
            let url: PublicUrl = url.parse()?;
            builder = url.configure(builder);
            if self.logo.is_some() {
                builder = builder.logo_url(url.logo_url());
            }
            if let Some(document) = url
                .client_metadata_url()
                .filter(|_| !self.no_client_metadata)
            {
                builder = builder.client_metadata_url(document);
            }
        }
        if let Some(path) = &self.oauth_clients {
            let clients = read_clients(path)?.into_iter();
            builder = clients.fold(builder, ManagerBuilder::operator_client);
        }
        Ok(builder)
    }
}

fn read_clients(path: &Path) -> Result<Vec<OperatorClient>> {
    parse_clients(TextFile::read(path)?.text()).map_err(|error| error.context(path.display()))
}

fn parse_clients(text: &str) -> Result<Vec<OperatorClient>> {
    let malformed = |why: String| {
        let shape = r#"{"clients": [{"servers": [URL], "oauth": {"issuer", "client_id", …}}]}"#;
        invalid(
            why,
            format!("--oauth-clients names a JSON file like {shape}"),
        )
    };
    let json = LooseJson::parse(text)?;
    if let Some(repeat) = json.repeats.into_iter().next() {
        return Err(repeat.error);
    }
    let Some(value @ Value::Object(_)) = json.value else {
        return Err(malformed("it has no `clients`".to_owned()));
    };
    let file = serde_path_to_error::deserialize::<_, ClientsFile>(value);
    file.map(|file| file.clients).map_err(|error| {
        let (place, said) = (error.path(), error.inner().to_string());
        // Serde's other messages quote the value, which may be a secret.
        let is_about_a_name =
            said.starts_with("unknown field") || said.starts_with("missing field");
        malformed(match is_about_a_name {
            true => format!("at `{place}`: {said}"),
            false => format!("`{place}` has a value of the wrong kind"),
        })
    })
}
