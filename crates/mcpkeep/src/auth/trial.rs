//! Trying a pasted token before it takes the place of a sign-in.

use std::sync::Arc;

use http::HeaderValue;
use http::header::AUTHORIZATION;
use mcpkeep_core::{Code, Error, Result, Secret, ServerSpec};
use mcpkeep_wire::{Capabilities, Connection, Failure, ListKind, Options, Target, Wire};

use super::Remote;
use super::bare_token::bare_token;

impl Remote {
    /// Fails if the server turns the token away. One that does not answer has not done so.
    pub async fn try_token(&self, wire: &Wire, spec: &ServerSpec, pasted: &Secret) -> Result<()> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", bare_token(pasted)?.expose()))
            .map_err(|_| Error::new(Code::InvalidInput, "no header can carry the token"))?;
        bearer.set_sensitive(true);
        let mut headers = self.headers.clone();
        headers.insert(AUTHORIZATION, bearer);
        let target = Target::Url {
            url: self.url.clone(),
            transport: spec.transport,
            headers,
            reach: self.reach.clone(),
            tokens: None,
        };
        let outcome = connect_and_list(wire, target, spec).await;
        match outcome.map_err(|failure| failure.error.code()) {
            Err(Code::CredentialRejected | Code::Forbidden | Code::InsufficientScope) => {
                let message = "the server rejected the token, so the earlier sign-in stays";
                Err(Error::new(Code::TokenRejected, message)
                    .with_hint("check that it is whole, current and for this server"))
            }
            _ => Ok(()),
        }
    }
}

async fn connect_and_list(wire: &Wire, target: Target, spec: &ServerSpec) -> Result<(), Failure> {
    let startup_deadline = spec.startup_deadline();
    let options = Options {
        remembered: None,
        capabilities: Capabilities::none(),
        startup_deadline,
        on_event: Arc::new(drop),
    };
    let connection = Connection::open(wire, target, options).await?;
    let listed = connection.list(ListKind::Tools, startup_deadline).await;
    connection.close().await;
    listed.map(drop)
}
