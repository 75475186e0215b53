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
//!
//! # Features
//!
//! `sqlite`, `postgres` and `catalog` are on by default. `keychain` can keep the master key in the
//! operating system's keychain.
//!
//! # Layers
//!
//! Each module imports only from those after it in this list.
//!
//! - `fuzzing`: parsers, exported for fuzz tests
//! - `api`: the public handles
//! - `background`: following the change feed, due work, and closing idle agents
//! - `toolset`: the tools that a model gets
//! - `agents`: an agent's servers: add, remove, reconcile, watch
//! - `call`: one call, from its policy check to its result
//! - `supervisor`: one server's connection, lists and status
//! - `auth`: a sign-in and its grant: start, callback, refresh, revoke
//! - `catalog`: servers that can be enabled by name
//! - `events`: events, notices, the call log and metrics
//! - `db`: typed records, transactions, leases and logs
//! - `search`: ranking by words
//! - `env`: the clock, randomness, the network, tasks and shutdown

// The shared parts of the builder and the toolset are only partly used without every feature.
#![cfg_attr(
    not(all(feature = "sqlite", feature = "postgres", feature = "catalog")),
    allow(dead_code, unused_variables)
)]
// `fuzzing` makes some private items reachable, and they are no part of the documented API.
#![cfg_attr(feature = "fuzzing", allow(missing_docs))]

mod agents;
mod api;
mod auth;
mod background;
mod call;
#[cfg(feature = "catalog")]
mod catalog;
mod db;
mod env;
mod events;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod search;
mod supervisor;
mod toolset;

pub use async_trait::async_trait;
pub use mcpkeep_core::hint;
pub use mcpkeep_core::{
    CatalogRef, Class, Clock, Code, Error, GrantType, Limits, Link, OAuthSettings, OsRandom,
    Random, Result, Secret, ServerName, ServerSpec, Source, State, Status, TenantPolicy,
    TenantSettings, Timestamp, TokenAuthMethod, Transport, Withheld, Writes,
};
pub use mcpkeep_store::{MasterKey, Store};
pub use mcpkeep_wire::http::{IpNet, Proxy};
pub use mcpkeep_wire::{ByteStream, InProcessServer, Json, ListKind};
pub use url::Url;

pub use crate::agents::approval::{Availability, PendingTools, ToolState};
pub use crate::agents::overview::{ServerQuery, TenantServer};
pub use crate::agents::reconcile::{ReconcileOptions, Reconciled};
pub use crate::agents::servers::Removed;
pub use crate::agents::settings::{ServerPatch, ServerSettings};
pub use crate::agents::sign_in::{Login, LoginOptions};
pub use crate::agents::tenants::RemovedTenant;
pub use crate::agents::watch::Update;
pub use crate::agents::{Author, ServerSet};
pub use crate::api::{Agent, Manager, ManagerBuilder, Tenant};
pub use crate::auth::{
    Auth, AuthContext, AuthFactory, AuthProvider, CallbackPage, DefaultAuthProvider,
    OperatorClient, SavedGrant, SignedIn, TokenSupplier,
};
pub use crate::call::{Progress, PromptResult, ResourceResult, ToolResult};
#[cfg(feature = "catalog")]
pub use crate::catalog::{Catalog, CatalogEntry, SyncProgress, Synced};
pub use crate::db::{KeyPlace, Migration, TenantInfo};
pub use crate::env::DEFAULT_NAME;
pub use crate::events::{
    Actor, Event, EventKind, History, LogLine, Notice, NoticeKind, Period, Via,
};
pub use crate::supervisor::Entry;
pub use crate::supervisor::elicitation::{Elicitation, ElicitationAnswer, ElicitationHandler};
pub use crate::supervisor::tool_changes::ToolChange;
pub use crate::toolset::Toolset;

/// The call log, and calls that wait for a person's approval. Begin with [`Tenant::calls`].
pub mod calls {
    pub use crate::api::Calls;
    pub use crate::events::calls::{CallDetail, CallFilter, CallPage, CallRecord, Outcome};
    pub use crate::events::{Approval, ApprovalHandler, ApprovalState};
}

/// What [`Agent::diagnose`] returns.
pub mod diagnosis {
    pub use crate::agents::diagnosis::{Check, Diagnosis, Outcome};
}

/// Counting refreshes and sign-ins, with [`ManagerBuilder::observer`].
pub mod observe {
    pub use crate::events::{Observation, Observer, RefreshOutcome, SignInMethod, SignInStep};
}

/// Serving an agent as an MCP server, with [`Agent::gateway`] and [`Agent::relay`].
pub mod protocol {
    pub use mcpkeep_wire::{
        Capabilities, Frame, LogLevel, Malformed, Message, Notification, Object, Revision,
        RpcError, ServerInfo, ServerRequest, Step, has_extension, meta, tasks,
    };

    pub use crate::agents::model_text::ModelReader;
    pub use crate::api::Gateway;
    pub use crate::call::{CallRecorder, CallTarget, Caller, Ending, Relay};
    pub use crate::supervisor::{ServerListing, Subscription};
    pub use crate::toolset::{Dispatch, SignInPrompt, error_result};
}

/// Keeping a service's own records in a manager's store, with [`Manager::db`].
pub mod records {
    pub use crate::db::{Db, Follower, LeaseGuard, Row, Stored, Transaction, Work, kinds};
}

/// The built-in stores, and what it takes to write a [`Store`].
pub mod store {
    #[cfg(feature = "postgres")]
    pub use mcpkeep_store::PostgresStore;
    #[cfg(feature = "sqlite")]
    pub use mcpkeep_store::SqliteStore;
    pub use mcpkeep_store::{
        Batch, Change, Changes, Commit, Expect, Key, Lease, Record, Scan, Value, Version, Write,
    };
}

/// The network, child processes and clock that a manager uses, which tests can replace.
pub mod system {
    pub use mcpkeep_core::SystemClock;
    pub use mcpkeep_wire::shared::serve as run_broker;
    pub use mcpkeep_wire::{
        Child, Launch, Network, Process, Spawner, SystemNetwork, SystemSpawner,
    };
}

/// Making a server's words, or a URL, safe to show.
pub mod text {
    pub use mcpkeep_core::text::{display_url, excerpt, printable, visible};
}
