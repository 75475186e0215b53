//! Sign-ins behind a public URL, where tenants do not trust each other.

mod hosts;
mod links;
mod logins;
mod oauth_client;
mod platform;
pub mod scene;
