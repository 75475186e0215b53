//! The public way to configure and start an MCP endpoint.

use std::sync::Arc;
use std::time::Duration;

use mcpkeep::{Agent, Manager, Result, Toolset};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::mcp::{Config, Service};
use crate::stdio;
use crate::telemetry::Telemetry;

/// Serves a manager's agents as MCP servers, over any transport.
#[derive(Clone, derive_more::Debug)]
#[debug("Endpoint {{ manager: {:?}, .. }}", config.manager)]
pub struct Endpoint {
    pub(crate) config: Config,
}

impl Endpoint {
    /// Serves this manager's agents, with the defaults.
    pub fn new(manager: Manager) -> Self {
        let config = Config {
            manager,
            toolset: Arc::new(Agent::toolset),
            max_message_bytes: 32 << 20,
            first_list_wait: Duration::from_secs(5),
            sign_in_wait: Duration::from_secs(45),
            input_wait: Duration::from_secs(10 * 60),
            max_suspended_calls: 256,
            telemetry: Telemetry::default(),
        };
        Self { config }
    }

    /// Decides which tools a model sees. It may run for every request, so keep it cheap.
    #[must_use]
    pub fn toolset(mut self, of: impl Fn(&Agent) -> Toolset + Send + Sync + 'static) -> Self {
        self.config.toolset = Arc::new(of);
        self
    }

    /// The largest message that a host may send. The default is 32 MiB.
    #[must_use]
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.config.max_message_bytes = bytes;
        self
    }

    /// How long lists wait, once, for a server that has never been listed. The default is 5 s.
    #[must_use]
    pub fn first_list_wait(mut self, wait: Duration) -> Self {
        self.config.first_list_wait = wait;
        self
    }

    /// How long a call waits for a host to answer our offer of a sign-in link. The default is 45 s,
    /// less than hosts commonly allow a call.
    #[must_use]
    pub fn sign_in_wait(mut self, wait: Duration) -> Self {
        self.config.sign_in_wait = wait;
        self
    }

    /// How long a stateless host has to come back after `input_required`. The default is 10 minutes.
    #[must_use]
    pub fn input_wait(mut self, wait: Duration) -> Self {
        self.config.input_wait = wait;
        self
    }

    /// How many calls of one tenant may wait for their stateless hosts to answer a server's
    /// request. Beyond that, the server's request is refused. The default is 256.
    #[must_use]
    pub fn max_suspended_calls(mut self, calls: usize) -> Self {
        self.config.max_suspended_calls = calls;
        self
    }

    /// Where tool calls are counted, audited and traced. By default they are only counted.
    #[must_use]
    pub fn telemetry(mut self, telemetry: Telemetry) -> Self {
        self.config.telemetry = telemetry;
        self
    }

    /// Serves `agent`, or `only` one of its servers, to the one host that this process has.
    ///
    /// It returns when the input has ended or the host has closed the output. It fails at the start if
    /// the agent cannot be read or has no such server, and later with `outcome_unknown` if
    /// requests or replies were lost: a stream failed, or calls outlasted the input by five seconds.
    ///
    /// Dropping the future cancels the requests under way.
    pub async fn serve_stream(
        &self,
        agent: Agent,
        only: Option<&str>,
        input: impl AsyncRead,
        output: impl AsyncWrite,
    ) -> Result<()> {
        stdio::serve(Service::new(&self.config), agent, only, input, output).await
    }
}
