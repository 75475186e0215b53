//! Webhooks: the stored events, sent to the operator's URLs as Standard Webhooks describes.
//!
//! A [`Webhook`] row holds the id of the last event that was delivered to it. [`dispatch::run`] has one
//! replica deliver at a time, with a [`delivery::Delivery`] for each webhook.

mod delivery;
pub(crate) mod dispatch;

use base64::prelude::{BASE64_STANDARD, Engine};
use mcpkeep::records::kinds::WEBHOOK;
use mcpkeep::records::{Db, Row};
use mcpkeep::store::{Key, Scan};
use mcpkeep::{Code, Error, EventKind, Manager, Result, Secret, Timestamp};
use mcpkeep_wire::http::HttpRequest;
use serde::{Deserialize, Serialize};
use url::Url;

const MAX_WEBHOOKS: usize = 100;
/// These come from each process, or only accompany another event. A webhook gets them if it names them.
const ROUTINE_KINDS: [EventKind; 4] = [
    EventKind::State,
    EventKind::Refreshed,
    EventKind::SignInStarted,
    EventKind::TokenFallback,
];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Webhook {
    pub id: String,
    pub url: Url,
    pub kinds: Option<Vec<EventKind>>,
    /// The bytes that sign, which receivers are given in base64.
    key: Secret,
    pub created_at: Timestamp,
    /// The last event that needs no delivery any more.
    pub after: u64,
    pub failure: Option<Failure>,
}

/// Why the next event has not been delivered.
#[derive(Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = WebhookFailure)]
pub(crate) struct Failure {
    /// When the first attempt failed.
    #[schema(value_type = String, format = DateTime)]
    since: Timestamp,
    /// How the last one failed.
    message: String,
}

impl Row for Webhook {
    const KIND: &'static str = WEBHOOK;
}

impl Webhook {
    fn key(id: &str) -> Key {
        Key::new(WEBHOOK, "", "", id)
    }

    /// Stores a webhook for the events from now on.
    pub async fn create(
        manager: &Manager,
        url: Url,
        kinds: Option<Vec<EventKind>>,
    ) -> Result<Self> {
        let db = manager.db();
        let webhook = Self {
            id: format!("{:.12}", db.random_id()),
            url,
            kinds,
            key: (db.random_id() + &db.random_id()).into(),
            created_at: Timestamp::from_second(manager.now().as_second()).unwrap_or_default(),
            after: manager.latest_event_id().await?,
            failure: None,
        };
        // A receiver that is only down is no reason to refuse. Each delivery is checked again.
        match manager
            .http()
            .0
            .check_request(&webhook.request(manager))
            .await
        {
            Err(error) if error.class() != mcpkeep::Class::Transient => {
                let hint =
                    "use HTTPS to a public address, or ask whoever runs mcpkeep to allow its range";
                return Err(error.with_hint(hint));
            }
            _ => {}
        }
        if Self::all(db).await?.len() >= MAX_WEBHOOKS {
            let message = format!("there may be at most {MAX_WEBHOOKS} webhooks");
            return Err(Error::new(Code::LimitReached, message).with_hint("delete one"));
        }
        let storing = db.transact(async |tx| tx.put(&Self::key(&webhook.id), &webhook));
        storing.await.map(|()| webhook)
    }

    pub async fn all(db: &Db) -> Result<Vec<Self>> {
        let stored = db.all(Scan::kind(WEBHOOK)).await?.into_iter();
        Ok(stored.filter_map(|stored| stored.row.ok()).collect())
    }

    /// False if there is none.
    pub async fn delete(db: &Db, id: &str) -> Result<bool> {
        let key = Self::key(id);
        let deleting = db.transact(async |tx| {
            let stored = tx.read::<Self>(&key).await?;
            Ok(stored.inspect(|_| tx.delete(&key)).is_some())
        });
        match crate::access::token::is_id(id) {
            true => deleting.await,
            false => Ok(false),
        }
    }

    /// What a receiver's library is given.
    pub fn secret(&self) -> Secret {
        format!("whsec_{}", BASE64_STANDARD.encode(self.key.expose())).into()
    }

    fn wants(&self, kind: EventKind) -> bool {
        (self.kinds.as_ref()).map_or(!ROUTINE_KINDS.contains(&kind), |kinds| {
            kinds.contains(&kind)
        })
    }

    /// Events name tenants and hold servers' messages, so they count as credentials do for plain HTTP.
    fn request(&self, manager: &Manager) -> HttpRequest {
        let addresses = manager.http().1.clone();
        let mut request = HttpRequest::new(http::Method::POST, self.url.clone(), addresses);
        (request.has_credentials, request.follow_redirects) = (true, false);
        request
    }
}
