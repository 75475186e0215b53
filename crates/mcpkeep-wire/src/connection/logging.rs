//! Keeping a handshake-era session as verbose as its most demanding caller wants.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::session::{Outgoing, Session};
use crate::{Json, LogLevel, Object};

const DEADLINE: Duration = Duration::from_secs(5);

pub(super) fn is_too_quiet(session: &Session, level: LogLevel) -> bool {
    let set = session.log_level.lock().set;
    !session.is_stateless()
        && set.is_none_or(|set| set > level)
        && session.declared("logging").is_some()
}

/// A failure is left for the call itself to run into.
pub(super) async fn lower_level(session: &Arc<Session>, level: LogLevel) {
    let mut sent = None;
    loop {
        let wanted = {
            let mut levels = session.log_level.lock();
            let wanted = levels.wanted.map_or(level, |wanted| wanted.min(level));
            levels.wanted = Some(wanted);
            // Otherwise another call asked for more meanwhile, and ours may have overtaken it.
            if sent == Some(wanted) {
                levels.set = sent;
                return;
            }
            wanted
        };
        let params = Object::new().with("level", Json::of(wanted.as_str()));
        let outgoing = Outgoing::new("logging/setLevel", params, session.usual_on_401());
        match timeout(DEADLINE, session.request(outgoing)).await {
            Ok(Err(fault)) if !fault.is_rejection() => return,
            // A server that turns it down or ignores it is not asked again.
            _ => sent = Some(wanted),
        }
    }
}
