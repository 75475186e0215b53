//! Receiving the browser's return in a program that has no web server.
//!
//! A store has one [`CallbackPort`] on loopback. While a sign-in is pending, the [`CallbackListener`]
//! of whichever process can bind that port answers with a [`CallbackPage`].

mod listener;
mod page;
mod port;

pub(crate) use self::listener::{CallbackHandler, CallbackListener};
pub use self::page::CallbackPage;
pub(crate) use self::port::CallbackPort;
