//! Signing in and staying signed in.
//!
//! An [`Account`] is this process's view of one tenant's sign-in to one server. Its jobs are spread
//! over the files here. Whatever touches the grant runs under the account's lease, in a task that
//! no caller can cancel.

mod account;
mod bare_token;
mod callback;
mod cleanup;
mod client;
mod exchange;
mod grant;
mod invitation;
mod link;
mod operator;
mod pasted;
mod provider;
mod refresh;
mod remote;
mod renewal;
pub(crate) mod sharing;
mod tokens;
mod trial;

pub(crate) use self::account::Account;
pub use self::callback::SignedIn;
pub(crate) use self::callback::{Bearer, already_used, complete_sign_in};
pub(crate) use self::link::Asker;
pub use self::operator::OperatorClient;
pub(crate) use self::operator::OperatorClients;
pub use self::provider::{
    Auth, AuthContext, AuthFactory, AuthProvider, DefaultAuthProvider, SavedGrant, TokenSupplier,
};
pub(crate) use self::remote::Remote;
pub(crate) use self::tokens::Tokens;
