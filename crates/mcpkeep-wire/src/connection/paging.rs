//! Fetching all pages of a list, from a server that may never stop.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use mcpkeep_core::Code;
use tokio::time::Instant;

use super::Shared;
use super::call::{Call, timed_out};
use super::slot::SessionSlot;
use crate::{Failure, Item, Json, List, ListKind, Object, Request, RpcError, Withheld};

const MAX_PAGES: usize = 1000;
const MAX_ITEMS: usize = 20_000;
const MAX_WITHHELD: usize = 100;
/// All pages together may be this many times the limit of one message.
const LIST_SIZE_FACTOR: usize = 2;

pub(super) async fn fetch(
    shared: &Shared,
    kind: ListKind,
    deadline: Duration,
) -> Result<List, Failure> {
    if let Some((slot, _user)) = shared.list_source() {
        match fetch_from(shared, &slot, kind, deadline).await {
            Ok(list) => return Ok(list),
            // A failure of an extra session is not reported. The main session is asked instead.
            Err(_) => *shared.context.list_source.lock() = None,
        }
    }
    fetch_from(shared, &shared.main, kind, deadline).await
}

async fn fetch_from(
    shared: &Shared,
    slot: &Arc<SessionSlot>,
    kind: ListKind,
    deadline: Duration,
) -> Result<List, Failure> {
    let session = slot.session().await?;
    let is_declared = session.declared(kind.capability()).is_some();
    // Servers forget to declare their tools more often than they have none.
    if !is_declared && kind != ListKind::Tools {
        return Ok(List::default());
    }
    let message_limit = shared.context.wire.max_message_bytes;
    let mut pages = Pages::new(kind, message_limit.saturating_mul(LIST_SIZE_FACTOR));
    let mut params = Object::new();
    let start = Instant::now();
    loop {
        let left = deadline.saturating_sub(start.elapsed());
        let mut request = Request::new(kind.method(), params.clone(), left);
        request.capabilities = Some(slot.capabilities);
        let page = match Call::new(request, None).run(shared).await {
            Ok(Ok(page)) => page,
            Ok(Err(error)) if error.code == RpcError::METHOD_NOT_FOUND || !is_declared => break,
            Ok(Err(error)) => return Err(session.rejection(kind.method(), &error)),
            Err(failure)
                if failure.error.code() == Code::Timeout && start.elapsed() >= deadline =>
            {
                return Err(timed_out(deadline));
            }
            Err(failure) => return Err(failure),
        };
        match pages.add(&page)? {
            Some(cursor) => params.set("cursor", cursor),
            None => break,
        }
    }
    Ok(pages.list)
}

struct Pages {
    kind: ListKind,
    list: List,
    keys: HashSet<String>,
    cursors: HashSet<Json>,
    bytes_left: usize,
}

impl Pages {
    fn new(kind: ListKind, max_bytes: usize) -> Self {
        Self {
            kind,
            list: List::default(),
            keys: HashSet::new(),
            cursors: HashSet::new(),
            bytes_left: max_bytes,
        }
    }

    /// Takes in a page, and returns the cursor of the next if that is worth fetching.
    fn add(&mut self, page: &Json) -> Result<Option<Json>, Failure> {
        let Some(bytes_left) = self.bytes_left.checked_sub(page.as_str().len()) else {
            return Ok(self.cut_short(format!("{LIST_SIZE_FACTOR} times the message limit")));
        };
        self.bytes_left = bytes_left;
        let (field, members) = (self.kind.field(), Object::parse(page).ok());
        let given = |name| members.as_ref()?.get(name).filter(|value| !value.is_null());
        if members.is_none() || given(field).is_some_and(|items| !items.is_array()) {
            let message = format!("the server's `{field}` are not a list");
            return Err(Failure::new(Code::Protocol, message));
        }
        for definition in given(field).and_then(Json::elements).into_iter().flatten() {
            match Item::new(self.kind, definition) {
                Ok(item) if !self.keys.insert(item.key.clone()) => {}
                Ok(_) if self.list.items.len() == MAX_ITEMS => {
                    return Ok(self.cut_short(format!("{MAX_ITEMS} items")));
                }
                Ok(item) => self.list.items.push(item),
                Err(withheld) => self.withhold(withheld),
            }
        }
        Ok(match given("nextCursor") {
            Some(cursor) if !self.cursors.insert(cursor.clone()) => None,
            Some(_) if self.cursors.len() == MAX_PAGES => {
                self.cut_short(format!("{MAX_PAGES} pages"))
            }
            cursor => cursor.cloned(),
        })
    }

    fn withhold(&mut self, withheld: Withheld) {
        let all = &mut self.list.withheld;
        if all.len() < MAX_WITHHELD && !all.contains(&withheld) {
            all.push(withheld);
        }
    }

    fn cut_short(&mut self, limit: String) -> Option<Json> {
        self.list.withheld.push(Withheld {
            name: "the rest of the list".into(),
            reason: format!("it is over the limit of {limit}"),
        });
        None
    }
}
