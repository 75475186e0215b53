//! Applying a batch, inside a transaction.

use sqlx::{Row, SqliteConnection};

use super::error::DbResult;
use super::feed;
use super::row::{self, keyed};
use super::writer::Ending;
use crate::sql::number;
use crate::{Batch, Expect, Key, Value, Version, Write};

/// Gives the version that the batch came to. After a conflict, the caller has to undo its steps.
pub(super) async fn apply(
    connection: &mut SqliteConnection,
    batch: Batch,
    is_announced: bool,
) -> DbResult<(Option<Version>, Ending)> {
    let head = feed::head(&mut *connection).await?;
    let mut commit = BatchWriter {
        connection,
        version: head + Version::from(is_announced),
        is_announced,
        ending: Ending::Rollback,
    };
    for write in batch.into_writes() {
        if !commit.step(write).await? {
            return Ok((None, Ending::Rollback));
        }
    }
    if commit.ending == Ending::Rollback {
        return Ok((Some(head), Ending::Rollback));
    }
    if !is_announced {
        // A log's old records go all the time, and are not worth a scrub each.
        return Ok((Some(head), Ending::Commit));
    }
    feed::advance(commit.connection, commit.version).await?;
    Ok((Some(commit.version), commit.ending))
}

struct BatchWriter<'a> {
    connection: &'a mut SqliteConnection,
    version: Version,
    is_announced: bool,
    /// Stays `Rollback` until something changes.
    ending: Ending,
}

impl BatchWriter<'_> {
    /// False on a conflict.
    async fn step(&mut self, write: Write) -> DbResult<bool> {
        match write {
            Write::Put { key, expect, value } if self.meets(&key, expect).await? => {
                self.remove(&key, value.secret.as_deref()).await?;
                self.insert(&key, value).await?;
            }
            Write::Delete { key, expect } if self.meets(&key, expect).await? => {
                self.delete(&key).await?
            }
            Write::Put { .. } | Write::Delete { .. } => return Ok(false),
            Write::Check { key, expect } => return self.meets(&key, expect).await,
            Write::DeleteIfUntagged { key, tag } => {
                let user = sqlx::query("SELECT 1 FROM tagged WHERE tag = ? LIMIT 1").bind(tag);
                if user.fetch_optional(&mut *self.connection).await?.is_none() {
                    self.delete(&key).await?;
                }
            }
        }
        Ok(true)
    }

    async fn meets(&mut self, key: &Key, expect: Expect) -> DbResult<bool> {
        if expect == Expect::Any {
            return Ok(true);
        }
        let sql = "SELECT CAST(version AS INTEGER) FROM records
                   WHERE kind = ? AND tenant = ? AND agent = ? AND name = ?";
        let found = keyed(sql, key)
            .fetch_optional(&mut *self.connection)
            .await?;
        Ok(expect.accepts(found.map(|found| row::version(&found, 0))))
    }

    async fn delete(&mut self, key: &Key) -> DbResult<()> {
        if self.remove(key, None).await? {
            self.changed(key).await?;
        }
        Ok(())
    }

    /// Takes the row out, if there is one, and notes whether a secret goes with it.
    async fn remove(&mut self, key: &Key, next_secret: Option<&[u8]>) -> DbResult<bool> {
        let sql = "DELETE FROM records WHERE kind = ? AND tenant = ? AND agent = ? AND name = ?
                   RETURNING secret IS NOT NULL AND secret IS NOT ?";
        let query = keyed(sql, key).bind(next_secret);
        let Some(removed) = query.fetch_all(&mut *self.connection).await?.pop() else {
            return Ok(false);
        };
        if removed.try_get(0)? {
            self.ending = self.ending.max(match next_secret {
                Some(_) => Ending::CommitAndScrubSoon,
                None => Ending::CommitAndScrub,
            });
        }
        Ok(true)
    }

    async fn insert(&mut self, key: &Key, value: Value) -> DbResult<()> {
        for tag in &value.tags {
            let sql = "INSERT OR IGNORE INTO tagged (kind, tenant, agent, name, tag)
                       VALUES (?, ?, ?, ?, ?)";
            let query = keyed(sql, key).bind(tag);
            query.execute(&mut *self.connection).await?;
        }
        let sql = "INSERT INTO records (kind, tenant, agent, name, version,
                                        due_second, due_nanosecond, tags, secret, body)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        keyed(sql, key)
            .bind(number(self.version))
            .bind(value.due_at.map(|due| due.as_second()))
            .bind(value.due_at.map(|due| due.subsec_nanosecond()))
            .bind(serde_json::Value::from(value.tags).to_string())
            .bind(value.secret)
            .bind(value.body)
            .execute(&mut *self.connection)
            .await?;
        self.changed(key).await
    }

    async fn changed(&mut self, key: &Key) -> DbResult<()> {
        self.ending = self.ending.max(Ending::Commit);
        match self.is_announced {
            true => feed::append(self.connection, key, self.version).await,
            false => Ok(()),
        }
    }
}
