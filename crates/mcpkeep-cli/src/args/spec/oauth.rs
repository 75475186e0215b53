//! An option for each OAuth setting.

use mcpkeep::{GrantType, OAuthSettings, Result, TokenAuthMethod};

use super::{extend_unique, invalid, set_if_given, split_pair};
use crate::args::secret_in_variable;
use crate::args::values::one_of;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "OAuth (most servers need none of these)")]
pub struct OAuthOptions {
    /// A client that you registered with the provider
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The variable that holds its secret, which is read now and stored encrypted
    #[arg(long, value_name = "VAR", conflicts_with = "private_key_env")]
    client_secret_env: Option<String>,
    /// The variable that holds its PEM private key, which is read now and stored encrypted
    #[arg(long, value_name = "VAR")]
    private_key_env: Option<String>,
    /// The `alg` of a signed JWT [default: follows from the key]
    #[arg(long, value_name = "ALG")]
    signing_algorithm: Option<String>,
    /// The `kid` of a signed JWT
    #[arg(long, value_name = "ID")]
    key_id: Option<String>,
    /// A client ID metadata document, used where the provider accepts one
    #[arg(long, value_name = "URL")]
    client_metadata_url: Option<String>,
    /// Let the client act for itself, with no person signing in
    #[arg(long)]
    client_credentials: bool,
    /// Ask for these scopes, not the server's (repeatable, or split by spaces or commas)
    #[arg(long)]
    scope: Vec<String>,
    /// The whole redirect URI, for a provider that matches it exactly
    #[arg(long, value_name = "URI")]
    redirect_uri: Option<String>,
    /// Where the provider's metadata is, when it cannot be discovered
    #[arg(long, value_name = "URL")]
    metadata_url: Option<String>,
    /// The issuer that the metadata must name
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// Go on, still with S256, when the metadata does not mention PKCE
    #[arg(long)]
    assume_pkce: bool,
    /// How the client proves itself at the token endpoint
    #[arg(long, value_name = "METHOD")]
    #[arg(value_parser = one_of::<TokenAuthMethod>(&["none", "client_secret_basic", "client_secret_post", "private_key_jwt"]))]
    token_auth_method: Option<TokenAuthMethod>,
    /// The `resource` to send, in place of the server's own
    #[arg(long, value_name = "URI", conflicts_with = "omit_resource")]
    resource: Option<String>,
    /// Send no `resource`
    #[arg(long)]
    omit_resource: bool,
    /// Another parameter for the authorization request, such as audience=… (repeatable)
    #[arg(long, value_name = "K=V")]
    oauth_param: Vec<String>,
    /// Do not add prompt=consent when asking for offline access
    #[arg(long)]
    no_consent_prompt: bool,
}

impl OAuthOptions {
    pub fn apply_to(&self, settings: &mut OAuthSettings) -> Result<()> {
        for (stored, given) in [
            (&mut settings.client_id, &self.client_id),
            (&mut settings.signing_algorithm, &self.signing_algorithm),
            (&mut settings.key_id, &self.key_id),
            (&mut settings.client_metadata_url, &self.client_metadata_url),
            (&mut settings.redirect_uri, &self.redirect_uri),
            (&mut settings.metadata_url, &self.metadata_url),
            (&mut settings.issuer, &self.issuer),
        ] {
            set_if_given(stored, given.clone());
        }
        // Read now, because a host that is started from a desktop has none of the shell's variables.
        let read = |option, variable: &Option<String>| match variable.as_deref() {
            Some(own) if own.to_ascii_uppercase().starts_with("MCPKEEP_") => Err(invalid(
                format!("{option} names one of mcpkeep's own variables"),
                "use another variable",
            )),
            variable => variable
                .map(|variable| secret_in_variable(option, variable))
                .transpose(),
        };
        let secret = read("--client-secret-env", &self.client_secret_env)?;
        let key = read("--private-key-env", &self.private_key_env)?;
        if secret.is_some() || key.is_some() {
            (settings.client_secret, settings.private_key) = (secret, key);
        }
        if self.resource.is_some() || self.omit_resource {
            (settings.resource, settings.omit_resource) =
                (self.resource.clone(), self.omit_resource);
        }
        if self.client_credentials {
            settings.grant_type = GrantType::ClientCredentials;
        }
        settings.assume_pkce |= self.assume_pkce;
        settings.no_consent_prompt |= self.no_consent_prompt;
        set_if_given(&mut settings.token_auth_method, self.token_auth_method);
        let lists = self.scope.iter().flat_map(|list| list.split(','));
        let scopes = lists.flat_map(str::split_whitespace);
        extend_unique(&mut settings.scopes, scopes);
        for parameter in &self.oauth_param {
            let (name, value) = split_pair("--oauth-param", parameter)?;
            settings
                .extra_params
                .insert(name.to_owned(), value.to_owned());
        }
        Ok(())
    }
}
