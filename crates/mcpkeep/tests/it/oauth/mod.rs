//! Signing in, and staying signed in.

mod address_guard;
mod api_keys;
mod asking_again;
mod callback_port;
mod callbacks;
mod clients;
mod damage;
mod discovery;
mod given_credentials;
mod invitations;
mod journey;
mod links;
mod managed;
mod mutual_tls;
mod operator_clients;
mod outages;
mod providers;
mod quirks;
mod refresh;
mod removal;
pub mod scene;
mod scopes;
mod secrets;
mod sharing;
#[cfg(unix)]
mod sigstop;
mod spans;
mod stopped_holder;
mod storms;
mod tokens;
