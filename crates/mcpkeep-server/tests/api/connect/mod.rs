//! Sign-ins behind a public URL, where tenants do not trust each other.

mod links;
mod logins;
mod platform;
mod scene;
