//! Envelope encryption.
//!
//! Secrets are sealed with a random data key. That key is sealed with the master key, and kept in
//! one record, the keyring. Changing the master key is therefore one write, which processes that
//! already hold the data key never notice.

mod cipher;
mod handover;
mod keychain;
mod keyring;
mod lock;
mod master_key;
mod rekey;
mod sealing;
mod slot;
mod source;
mod unlock;

pub use cipher::Cipher;
pub use master_key::MasterKey;
pub use rekey::rekey;
pub use source::KeySource;
