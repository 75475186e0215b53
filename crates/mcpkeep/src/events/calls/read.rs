//! Finding calls, newest first.

use mcpkeep_core::hint::Action;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, Result, ServerName, Timestamp, exposed_prefix, hint};
use serde::Serialize;
use wildmatch::WildMatch;

use super::row::{MAX_SPAN, ROW_BYTES, call_id, microsecond_of};
use super::{CallRecord, CallsRow, Outcome};
use crate::db::Db;

/// A page ends early once this much has been looked through, so a rare filter costs a bounded time.
const MAX_EXAMINED_BYTES: usize = 8 << 20;
const FIRST_ROWS: usize = 2;
const MAX_ROWS: usize = 16;

/// Which calls to read. The default is the newest fifty.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CallFilter {
    /// Only this agent's.
    pub agent: Option<String>,
    /// Only those to this server.
    pub server: Option<String>,
    /// Only tools that match this pattern (`*`, `?`), with or without their server's prefix.
    pub tool: Option<String>,
    /// Only those that ended so.
    pub outcome: Option<Outcome>,
    /// Only those that their caller gave this id.
    pub request_id: Option<String>,
    /// Only those that ended at this time or later.
    pub since: Option<Timestamp>,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// The most calls in the page.
    pub limit: Option<usize>,
}

/// Some calls, without their arguments and results.
#[derive(Debug, Clone, Default, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct CallPage {
    /// Newest first.
    pub calls: Vec<CallRecord>,
    /// The `after` for the next page, unless this is the last. A page before the last may be short.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub next: Option<String>,
    /// How many calls of this period are missing, because the store was down or too slow.
    pub dropped: u64,
}

pub(crate) async fn read(db: &Db, tenant: Option<&str>, filter: &CallFilter) -> Result<CallPage> {
    let is = |wanted: &Option<String>, value: Option<&String>| {
        wanted.is_none() || wanted.as_ref() == value
    };
    let tool = WildMatch::new_case_insensitive(filter.tool.as_deref().unwrap_or("*"));
    let exposed = |call: &CallRecord| {
        let server = ServerName::new(call.server.as_ref()?).ok()?;
        Some(exposed_prefix(&server) + &call.tool)
    };
    let select = |mut call: CallRecord| {
        (call.arguments, call.result) = (None, None);
        let is_wanted = is(&filter.agent, Some(&call.agent))
            && is(&filter.server, call.server.as_ref())
            && is(&filter.request_id, call.request_id.as_ref())
            && filter.outcome.is_none_or(|wanted| wanted == call.outcome)
            && filter.since.is_none_or(|since| since <= call.at)
            && (tool.matches(&call.tool) || exposed(&call).is_some_and(|it| tool.matches(&it)));
        is_wanted.then_some(call)
    };
    let limit = filter.limit.unwrap_or(50).max(1);
    let since = filter
        .since
        .map_or(0, |since| since.as_microsecond().max(0));
    let ids = (&*call_id(since.unsigned_abs(), 0), filter.after.as_deref());
    newest(db, tenant, ids, limit, select).await
}

/// One call, with its arguments and result.
pub(crate) async fn find(db: &Db, tenant: Option<&str>, id: &str) -> Result<CallRecord> {
    let mut page = match microsecond_of(id) {
        Some(_) => newest(db, tenant, (id, Some(&just_above(id))), 1, Some).await?,
        None => CallPage::default(),
    };
    page.calls.pop_if(|call| call.id == id).ok_or_else(|| {
        let message = format!("the log has no call `{}`", excerpt(id, 40));
        Error::new(Code::UnknownCall, message)
            .with_hint(hint![Action::ListCalls, " to see their ids"])
    })
}

/// The newest `limit` selected calls from id `from` to just `below`. Rows of different processes
/// overlap in time, so reading goes on until a row has nothing newer than the last of the page.
async fn newest(
    db: &Db,
    tenant: Option<&str>,
    (from, below): (&str, Option<&str>),
    limit: usize,
    select: impl Fn(CallRecord) -> Option<CallRecord>,
) -> Result<CallPage> {
    let mut scan = CallsRow::scan(tenant);
    if let Some(below) = below {
        let end = microsecond_of(below).ok_or_else(|| {
            Error::new(Code::InvalidInput, "`after` is no position in the call log")
                .with_hint("give the `next` of the page before")
        })?;
        scan = scan.after(CallsRow::key(&call_id(end + MAX_SPAN + 1, 0)));
    }
    let is_below = |id: &str| below.is_none_or(|below| id < below);
    let (mut page, mut examined, mut at_once) = (CallPage::default(), 0, FIRST_ROWS);
    let mut is_cut = false;
    loop {
        let found: usize = page.calls.iter().map(CallRecord::bytes).sum();
        let _charge = db.charge_read(tenant, found + at_once * ROW_BYTES * 2)?;
        let rows = db.page::<CallsRow>(&scan.clone().limit(at_once)).await?;
        let mut is_last = rows.len() < at_once;
        for stored in rows {
            let newest = CallsRow::newest_id(&stored.key);
            if *newest < *from {
                is_last = true;
                break;
            }
            let last = page.calls.get(limit - 1);
            if let Some(last) = last.filter(|last| last.id > newest) {
                page.next = Some(last.id.clone());
                return Ok(page);
            }
            if examined > MAX_EXAMINED_BYTES {
                page.calls.retain(|call| call.id > newest);
                page.next = Some(just_above(&newest));
                return Ok(page);
            }
            scan.after = Some(stored.key);
            let Ok(mut row) = stored.row else { continue };
            if is_below(&newest) {
                page.dropped += row.dropped;
                examined += row.calls.iter().map(CallRecord::bytes).sum::<usize>();
            }
            row.calls.retain(|call| is_below(&call.id));
            page.calls.extend(row.calls.into_iter().filter_map(&select));
            page.calls.sort_by(|one, other| other.id.cmp(&one.id));
            is_cut |= page.calls.len() > limit;
            page.calls.truncate(limit);
        }
        if is_last {
            page.next = page.calls.last().filter(|_| is_cut).map(|it| it.id.clone());
            return Ok(page);
        }
        at_once = MAX_ROWS.min(at_once * 2);
    }
}

/// Sorts after this id, and before the next.
fn just_above(id: &str) -> String {
    format!("{id}0")
}
