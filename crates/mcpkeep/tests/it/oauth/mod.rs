//! Signing in, and staying signed in.

mod journey;
mod scene;
