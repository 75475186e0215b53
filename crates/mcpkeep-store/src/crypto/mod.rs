//! Envelope encryption.
//!
//! Secrets are sealed with a random data key. That key is sealed with the master key, and kept in
//! one record, the keyring. [`Cipher`] holds the data key, and [`rekey`] replaces both keys.
//!
//! A process that is running during a rekey writes through a [`KeyCheckedStore`], so nothing that
//! it sealed with the old data key can be committed afterwards. It learns the new one from its
//! entry in `process_key`, or else from its key file or keychain.

mod checked_store;
mod cipher;
mod data_keys;
mod keychain;
mod keyring;
mod location;
mod lock;
mod master_key;
mod process_key;
mod promote;
mod rekey;
mod reseal;
mod sealing;
mod source;
mod unlock;

pub use checked_store::KeyCheckedStore;
pub use cipher::Cipher;
pub use master_key::MasterKey;
pub use rekey::rekey;
pub use source::KeySource;
