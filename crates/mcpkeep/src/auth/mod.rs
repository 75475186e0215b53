//! Signing in and staying signed in.
//!
//! An [`Account`] is one tenant's sign-in to one server, and [`Accounts`] opens them. In order:
//! `link` starts a sign-in, `callback` takes the browser's return, `code_exchange` stores the grant,
//! `tokens` hands out its access token, `refresh` renews that, and `cleanup` revokes the grant.
//! Whatever changes a grant runs under the account's lease, in a task that no caller can cancel.

mod account;
mod accounts;
pub(crate) mod bare_token;
pub(crate) mod callback;
pub(crate) mod cleanup;
pub(crate) mod client;
mod code_exchange;
mod events;
mod grant;
pub(crate) mod invitation;
mod limits;
pub(crate) mod link;
mod loopback;
mod operator;
pub(crate) mod pasted;
mod provider;
mod refresh;
mod refresh_turn;
mod remote;
mod renewal;
mod row;
pub(crate) mod sharing;
mod sign_in;
pub(crate) mod token_check;
mod token_headers;
mod tokens;

pub(crate) use self::account::{Account, AccountWatcher};
pub(crate) use self::accounts::{Accounts, AuthSettings};
pub use self::callback::SignedIn;
pub(crate) use self::events::{needs_token, write_account_events};
pub use self::loopback::CallbackPage;
pub(crate) use self::loopback::{CallbackHandler, CallbackPort};
pub use self::operator::OperatorClient;
pub(crate) use self::operator::OperatorClients;
pub(crate) use self::provider::GrantRow;
pub use self::provider::{
    Auth, AuthContext, AuthFactory, AuthProvider, DefaultAuthProvider, SavedGrant, TokenSupplier,
};
pub(crate) use self::remote::Remote;
pub(crate) use self::row::AccountRow;
pub(crate) use self::sign_in::{SignIn, Stage};
pub(crate) use self::tokens::Tokens;
