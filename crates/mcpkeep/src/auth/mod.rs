//! Signing in and staying signed in.
//!
//! An [`Account`] is this process's view of one tenant's sign-in to one server. Its jobs are spread
//! over the files here. Whatever touches the grant runs under the account's lease, in a task that
//! no caller can cancel.

mod account;
mod callback;
mod cleanup;
mod client;
mod exchange;
mod grant;
mod link;
mod pasted;
mod provider;
mod refresh;
mod remote;
mod renewal;
mod tokens;

pub(crate) use self::account::Account;
pub use self::callback::SignedIn;
pub(crate) use self::callback::{already_used, complete_sign_in};
pub(crate) use self::link::Asker;
pub use self::provider::{
    Auth, AuthContext, AuthFactory, AuthProvider, DefaultAuthProvider, SavedGrant, TokenSupplier,
};
pub(crate) use self::remote::Remote;
pub(crate) use self::tokens::Tokens;
