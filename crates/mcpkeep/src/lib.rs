//! Keeps an AI agent's MCP servers connected: it signs in, refreshes, reconnects, restores after a
//! crash, and always tells the truth about each server.
//!
//! It runs no model and prints nothing. Open a [`Manager`] on a store, take a [`Tenant`] and one of
//! its [`Agent`]s, and give that a [`ServerSpec`]. Every outcome is a [`Status`].
//!
//! ```no_run
//! use mcpkeep::{Manager, ServerSpec};
//!
//! # async fn run() -> mcpkeep::Result<()> {
//! let manager = Manager::builder().home("state").build().await?;
//! let agent = manager.tenant("alice")?.agent("support")?;
//!
//! let status = agent.add("linear", ServerSpec::remote("https://mcp.linear.app/mcp")).await?;
//! if let Some(link) = status.state.link() {
//!     println!("Open {}", link.url());
//!     agent.wait_for_sign_in("linear", link).await?;
//! }
//!
//! let result = agent.call("linear_list_issues", serde_json::json!({"limit": 3})).await?;
//! println!("{}", result.text());
//! manager.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod advice;
mod agent;
mod auth;
mod author;
mod builder;
mod catalog;
mod deadline;
mod elicitation;
mod files;
mod keys;
mod lease;
mod location;
mod log;
mod loopback;
mod mail;
mod manager;
mod observe;
mod offer;
mod presence;
mod records;
mod relay;
mod roster;
mod roster_edit;
mod search;
mod server_set;
mod service;
mod shared;
mod supervisor;
mod tenants;
mod tool_changes;
mod toolset;
mod upkeep;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use mcpkeep_core::{
    Class, Clock, Code, Error, GrantType, Link, OAuthSettings, OsRandom, Random, Result, Secret,
    ServerName, ServerSpec, Source, State, Status, SystemClock, Timestamp, TokenAuthMethod,
    Transport, Withheld,
};
pub use mcpkeep_store::{MasterKey, PostgresStore, SqliteStore, Store};
pub use mcpkeep_wire::http::{IpNet, Proxy};
pub use mcpkeep_wire::{
    ByteStream, Child, InProcessServer, Json, Launch, ListKind, Network, Process, Spawner,
    SystemNetwork, SystemSpawner,
};
pub use url::Url;

pub use crate::agent::{
    Agent, Availability, Changes, Check, Diagnosis, Login, LoginOptions, Outcome, PendingTools,
    ReconcileOptions, Reconciled, Removed, ToolResult, ToolState, Update, Watch,
};
pub use crate::auth::{
    Auth, AuthContext, AuthFactory, AuthProvider, DefaultAuthProvider, OperatorClient, SavedGrant,
    SignedIn, TokenSupplier,
};
pub use crate::author::Author;
pub use crate::builder::ManagerBuilder;
pub use crate::catalog::{Catalog, CatalogEntry, SyncProgress, Synced};
pub use crate::elicitation::{Elicitation, ElicitationAnswer, ElicitationHandler};
pub use crate::keys::{ApiKey, KeyScope, NewKey};
pub use crate::location::{KeyPlace, Migration};
pub use crate::log::{Event, EventKind, Notice, NoticeKind};
pub use crate::loopback::CallbackPage;
pub use crate::manager::{Manager, Tenant};
pub use crate::observe::{Observation, Observer, RefreshOutcome, SignInMethod, SignInStep};
pub use crate::offer::{Entry, Offer};
pub use crate::server_set::ServerSet;
pub use crate::tenants::{RemovedTenant, TenantInfo};
pub use crate::tool_changes::ToolChange;
pub use crate::toolset::Toolset;

/// The tenant and the agent that are meant when none is named.
pub const DEFAULT_NAME: &str = "default";

/// Making a server's words, or a URL, safe to show.
pub mod text {
    pub use mcpkeep_core::text::{display_url, excerpt, printable};
}

/// What it takes to write a [`Store`].
pub mod store {
    pub use mcpkeep_store::{
        Batch, Change, Changes, Commit, Expect, Key, Lease, Record, Scan, Value, Version, Write,
    };
}

/// What it takes to serve an agent as an MCP server: messages that pass through unchanged, and
/// [`Agent::relay`].
pub mod protocol {
    pub use mcpkeep_wire::{
        Capabilities, Frame, LogLevel, Malformed, Message, Notification, Object, Revision,
        RpcError, ServerInfo, ServerRequest, Step, meta,
    };

    pub use crate::agent::{Notifications, Questions, Subscription};
    pub use crate::relay::{Caller, Relay};
    pub use crate::toolset::{Dispatch, SignInPrompt};
}

/// For `mcpkeep-server` and the command line, which are released with this crate. Like everything
/// else that the documentation hides, it may change in any version.
#[doc(hidden)]
pub mod internal {
    pub use mcpkeep_core::sensitive;
    pub use mcpkeep_core::text::{nearest, redact};
    pub use mcpkeep_wire::http::{
        AddressPolicy, HttpClient, HttpOptions, HttpRequest, looks_public,
    };
    pub use mcpkeep_wire::mirror;

    pub use crate::files::{LooseJson, Repeat, TextFile, fault_at};
    pub use crate::mail::{Inbox, Mail, Mailbox};
}
