//! The URL of the service, kept in the store so that other processes can link to it.

use mcpkeep::records::Row;
use mcpkeep::records::kinds::SETTING;
use mcpkeep::store::Key;
use mcpkeep::{Manager, Result};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct UrlRow(String);

impl Row for UrlRow {
    const KIND: &'static str = SETTING;
}

fn key() -> Key {
    Key::new(SETTING, "", "", "serve-url")
}

/// The URL that any process on this store last gave to [`set_service_url`].
pub async fn service_url(manager: &Manager) -> Result<Option<String>> {
    let row = manager.db().get_intact::<UrlRow>(&key()).await?;
    Ok(row.map(|row| row.0))
}

/// Stores where the service can be reached. An unchanged URL writes nothing.
pub async fn set_service_url(manager: &Manager, url: &str) -> Result<()> {
    let storing = manager
        .db()
        .transact(async |tx| match tx.read_intact(&key()).await? {
            Some(UrlRow(stored)) if stored == url => Ok(()),
            _ => tx.put(&key(), &UrlRow(url.to_owned())),
        });
    storing.await
}
