//! The options that shape the catalog, and the tools that a model gets.

use std::path::PathBuf;

use mcpkeep::{Agent, Catalog, Result, Toolset};

use super::values::boolean;

#[derive(clap::Args)]
#[command(next_help_heading = "Catalog")]
pub struct CatalogArgs {
    /// Add the entries of this file to the catalog (repeatable)
    #[arg(long, value_name = "FILE", env = "MCPKEEP_CATALOG_FILE")]
    catalog_file: Vec<PathBuf>,
    /// Keep only the entries that match (repeatable, or split by commas)
    #[arg(long, value_name = "GLOB")]
    #[arg(env = "MCPKEEP_CATALOG_ALLOW", value_delimiter = ',')]
    catalog_allow: Vec<String>,
    /// Hide the entries that match, even allowed ones (repeatable, or split by commas)
    #[arg(long, value_name = "GLOB")]
    #[arg(env = "MCPKEEP_CATALOG_BLOCK", value_delimiter = ',')]
    catalog_block: Vec<String>,
}

impl CatalogArgs {
    pub fn catalog(&self) -> Result<Catalog> {
        let catalog = self
            .catalog_file
            .iter()
            .try_fold(Catalog::builtin(), |catalog, file| catalog.with_file(file))?;
        let catalog = self.catalog_allow.iter().fold(catalog, Catalog::allow);
        Ok(self.catalog_block.iter().fold(catalog, Catalog::block))
    }
}

#[derive(clap::Args)]
pub struct ToolsetArgs {
    /// Which tools the model is given
    #[arg(long, value_name = "WHICH")]
    #[arg(env = "MCPKEEP_TOOLS", default_value = "all")]
    tools: ToolMode,
    /// Let the model find and enable the catalog's servers; --catalog-file implies it
    #[arg(long, env = "MCPKEEP_CATALOG", value_parser = boolean, help_heading = "Catalog")]
    catalog: bool,
    #[command(flatten)]
    entries: CatalogArgs,
    /// Let the model also enable entries that were synced from a registry
    #[arg(long, env = "MCPKEEP_ALLOW_UNVETTED", value_parser = boolean, help_heading = "Catalog")]
    allow_unvetted: bool,
    /// Let a server that the model enables use the tenant's sign-in
    #[arg(long, env = "MCPKEEP_SHARE_GRANTS", value_parser = boolean, help_heading = "Catalog")]
    share_grants: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ToolMode {
    All,
    Search,
}

impl ToolsetArgs {
    /// The operator's catalog, whether or not the model is given it.
    pub fn catalog(&self) -> Result<Catalog> {
        let catalog = self.entries.catalog()?.allow_unvetted(self.allow_unvetted);
        Ok(catalog.share_grants(self.share_grants))
    }

    pub fn toolset(&self) -> Result<impl Fn(&Agent) -> Toolset + Send + Sync + use<>> {
        let has_catalog = self.catalog || !self.entries.catalog_file.is_empty();
        let catalog = has_catalog.then(|| self.catalog()).transpose()?;
        let offered = self.tools;
        Ok(move |agent: &Agent| {
            let toolset = match offered {
                ToolMode::All => agent.toolset(),
                ToolMode::Search => agent.toolset().with_search(),
            };
            catalog.iter().cloned().fold(toolset, Toolset::with_catalog)
        })
    }
}
