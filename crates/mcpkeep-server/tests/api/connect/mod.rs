//! Sign-ins behind a public URL, where tenants do not trust each other.

mod links;
mod platform;
mod scene;
