//! Applying a group of writes in one transaction, so that they share one flush to disk.

use mcpkeep_core::Clock;
use sqlx::{Executor, SqliteConnection};

use super::error::DbResult;
use super::writer::Ending;
use super::{apply, leases};
use crate::Batch;
use crate::sql::writes::LeaseRequest;

/// It is answered with a version or a fencing number, or with `None` if it was refused.
#[derive(derive_more::From)]
pub(super) enum Job {
    Batch(Batch),
    #[from(skip)]
    Unannounced(Batch),
    Lease(LeaseRequest),
}

pub(super) async fn apply(
    connection: &mut SqliteConnection,
    group: Vec<Job>,
    clock: &dyn Clock,
) -> DbResult<(Vec<Option<u64>>, Ending)> {
    let (mut answers, mut ending) = (Vec::new(), Ending::Rollback);
    for job in group {
        let (answer, wanted) = match job {
            Job::Batch(batch) => apply_or_undo(connection, batch, true).await?,
            Job::Unannounced(batch) => apply_or_undo(connection, batch, false).await?,
            Job::Lease(request) => (
                leases::apply(connection, &request, clock).await?,
                Ending::Commit,
            ),
        };
        answers.push(answer);
        ending = ending.max(wanted);
    }
    Ok((answers, ending))
}

/// A conflict undoes this batch, and none of the others.
async fn apply_or_undo(
    connection: &mut SqliteConnection,
    batch: Batch,
    is_announced: bool,
) -> DbResult<(Option<u64>, Ending)> {
    connection.execute("SAVEPOINT batch").await?;
    let (version, ending) = apply::apply(connection, batch, is_announced).await?;
    let end = match version {
        Some(_) => "RELEASE batch",
        None => "ROLLBACK TO batch; RELEASE batch",
    };
    connection.execute(end).await?;
    Ok((version, ending))
}
