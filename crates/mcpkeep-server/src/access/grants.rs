//! What a person has allowed a host: a code at first, and then tokens that rotate.
//!
//! A grant is stored as an agent's key, so it is listed, revoked and erased as one.

use std::sync::OnceLock;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcpkeep::records::Transaction;
use mcpkeep::records::kinds::API_KEY;
use mcpkeep::store::Scan;
use mcpkeep::{EventKind, Result, Timestamp};
use mcpkeep_core::{after, until};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::key::{Grant, KeyRow, KeyScope, grants_tag, to_the_second};
use super::keys::ApiKeys;
use super::token::{ID_CHARS, Kind, Signer, Token};

const CODE_TTL: Duration = Duration::from_secs(120);
const ACCESS_TTL: Duration = Duration::from_secs(3600);
const UNUSED_TTL: Duration = Duration::from_secs(90 * 24 * 3600);
/// A host that makes calls in parallel may refresh once for each. A refresh is therefore answered
/// only after this long, and the same token counts as reused only once it has been answered.
const REFRESH_DELAY: Duration = Duration::from_millis(500);
/// Past this many for one tenant, the one that was refreshed longest ago ends.
const MAX_GRANTS: usize = 100;

/// An agent, or one of its servers.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Audience {
    pub agent: String,
    pub server: Option<String>,
}

/// What a person was asked to allow.
#[derive(Serialize, Deserialize)]
pub(crate) struct Consent {
    /// The id of the page login that was asked.
    pub login: String,
    pub tenant: String,
    pub audience: Audience,
    pub client_id: String,
    pub client_name: String,
    pub redirect_uri: String,
    pub code_challenge: String,
}

/// A code or a refresh token, with what its client sent beside it.
pub(crate) struct Presented<'a> {
    pub token: Token<'a>,
    pub client_id: &'a str,
    pub audience: Option<Audience>,
    pub code_verifier: &'a str,
    pub redirect_uri: Option<&'a str>,
}

#[derive(Serialize)]
pub(crate) struct Issued {
    access_token: String,
    token_type: &'static str,
    expires_in: u64,
    refresh_token: String,
}

pub(crate) enum Refusal {
    Invalid,
    OtherAudience,
    Reused,
}

pub(crate) struct Grants(pub ApiKeys);

impl Grants {
    /// Stores the grant, and returns its code. `None` if the login has ended.
    pub async fn create(&self, consent: &Consent) -> Result<Option<String>> {
        let (db, now) = (self.0.manager.db(), self.0.manager.now());
        let storing = db.transact(async |tx| {
            if tx
                .read::<KeyRow>(&KeyRow::key(&consent.login))
                .await?
                .is_none()
            {
                return Ok(None);
            }
            self.make_room(tx, &consent.tenant).await?;
            let grant = Grant {
                client_id: consent.client_id.clone(),
                server: consent.audience.server.clone(),
                redirect_uri: consent.redirect_uri.clone(),
                code_challenge: consent.code_challenge.clone(),
                secret: (db.random_id() + &db.random_id()).into(),
                generation: 0,
                issued_at: now,
            };
            let id = format!("{:.ID_CHARS$}", db.random_id());
            let code = Signer::new(&grant.secret).sign(Kind::Code, &id, 0);
            let (tenant, agent) = (consent.tenant.clone(), consent.audience.agent.clone());
            let mut row = KeyRow::new(KeyScope::Agent { tenant, agent }, now, Some(CODE_TTL));
            (row.name, row.grant) = (Some(consent.client_name.clone()), Some(grant));
            tx.put(&KeyRow::key(&id), &row).map(|()| Some(code))
        });
        storing.await
    }

    async fn make_room(&self, tx: &mut Transaction, tenant: &str) -> Result<()> {
        let scan = Scan::kind(API_KEY).tagged(grants_tag(tenant));
        let mut grants = self.0.manager.db().all::<KeyRow>(scan).await?;
        grants.sort_by_key(|it| it.row.as_ref().ok().and_then(|row| row.expires_at));
        for stored in grants.iter().rev().skip(MAX_GRANTS - 1) {
            tx.depend_on(stored);
            tx.delete(&stored.key);
            let ended = (
                EventKind::KeyRevoked,
                "revoked, to make room for a newer one",
            );
            (stored.row.iter())
                .try_for_each(|row| self.0.announce(tx, ended, &stored.key.name, row))?;
        }
        Ok(())
    }

    /// Exchanges a code or a refresh token for new tokens. One that was spent ends its grant, since
    /// either the host or a thief has the tokens that it gave.
    pub async fn exchange(&self, presented: &Presented<'_>) -> Result<Result<Issued, Refusal>> {
        let (manager, token) = (&self.0.manager, &presented.token);
        let (key, arrived_at) = (KeyRow::key(token.id), manager.now());
        let first_generation = OnceLock::new();
        let exchanging = manager.db().transact(async |tx| {
            let row = tx.read_intact::<KeyRow>(&key).await?;
            let Some(mut row) = row.filter(|row| row.is_current(arrived_at)) else {
                return Ok(Err(Refusal::Invalid));
            };
            let mut grant = match presented.grant_in(&row) {
                Ok(grant) => grant.clone(),
                Err(refusal) => return Ok(Err(refusal)),
            };
            let overlaps = *first_generation.get_or_init(|| grant.generation) == token.number
                || arrived_at < after(grant.issued_at, REFRESH_DELAY);
            match grant.generation.checked_sub(token.number) {
                Some(0) => {}
                Some(1) if token.kind == Kind::Refresh && overlaps => return Ok(Ok(grant)),
                // The store was restored from a backup.
                None => return Ok(Err(Refusal::Invalid)),
                Some(_) => {
                    tx.delete(&key);
                    let ended = (
                        EventKind::KeyRevoked,
                        "revoked, since a spent token came again",
                    );
                    self.0.announce(tx, ended, token.id, &row)?;
                    return Ok(Err(Refusal::Reused));
                }
            }
            (grant.generation, grant.issued_at) = (token.number + 1, manager.now());
            row.expires_at = Some(to_the_second(after(grant.issued_at, UNUSED_TTL)));
            row.grant = Some(grant.clone());
            if !std::mem::replace(&mut row.is_listed, true) {
                let made = (EventKind::KeyCreated, "made for a host that signed in");
                self.0.announce(tx, made, token.id, &row)?;
            }
            tx.put(&key, &row).map(|()| Ok(grant))
        });
        let outcome = exchanging.await?;
        match &outcome {
            Ok(grant) if token.kind == Kind::Refresh => {
                let left = until(manager.now(), after(grant.issued_at, REFRESH_DELAY));
                tokio::time::sleep(left.min(REFRESH_DELAY)).await;
            }
            Err(Refusal::Reused) => self.0.cache.drop_if_revoked(token.id).await?,
            _ => {}
        }
        Ok(outcome.map(|grant| issue(token.id, &grant)))
    }

    /// Ends the grant of any of its tokens. One that is unknown, or another client's, changes nothing.
    pub async fn revoke(&self, token: &Token<'_>, client_id: &str) -> Result<()> {
        let key = KeyRow::key(token.id);
        let deleting = self.0.manager.db().transact(async |tx| {
            let row = tx.read_intact::<KeyRow>(&key).await?;
            let Some(row) = row.filter(|row| grant_of(row, token, client_id).is_some()) else {
                return Ok(());
            };
            tx.delete(&key);
            (self.0).announce(
                tx,
                (EventKind::KeyRevoked, "revoked by its host"),
                token.id,
                &row,
            )
        });
        deleting.await?;
        self.0.cache.drop_if_revoked(token.id).await
    }
}

impl Presented<'_> {
    fn grant_in<'r>(&self, row: &'r KeyRow) -> Result<&'r Grant, Refusal> {
        let grant = grant_of(row, &self.token, self.client_id).ok_or(Refusal::Invalid)?;
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(self.code_verifier));
        let began_it = challenge == grant.code_challenge
            && self
                .redirect_uri
                .is_none_or(|uri| uri == grant.redirect_uri);
        let is_its_audience = |Audience { agent, server }: &Audience| {
            matches!(&row.scope, KeyScope::Agent { agent: own, .. } if own == agent)
                && *server == grant.server
        };
        match self.token.kind {
            Kind::Code if !began_it => Err(Refusal::Invalid),
            _ if !self.audience.as_ref().is_none_or(is_its_audience) => Err(Refusal::OtherAudience),
            _ => Ok(grant),
        }
    }
}

fn grant_of<'r>(row: &'r KeyRow, token: &Token, client_id: &str) -> Option<&'r Grant> {
    let grant = row.grant.as_ref()?;
    (grant.client_id == client_id && Signer::new(&grant.secret).verifies(token)).then_some(grant)
}

fn issue(id: &str, grant: &Grant) -> Issued {
    let signer = Signer::new(&grant.secret);
    let expiry: Timestamp = after(grant.issued_at, ACCESS_TTL);
    Issued {
        access_token: signer.sign(Kind::Access, id, expiry.as_millisecond().cast_unsigned()),
        token_type: "Bearer",
        expires_in: ACCESS_TTL.as_secs(),
        refresh_token: signer.sign(Kind::Refresh, id, grant.generation),
    }
}
