//! Keeping a handshake-era session as verbose as its most demanding caller wants.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::session::{Outgoing, Session};
use crate::{Json, LogLevel, Object};

const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn is_too_quiet(session: &Session, level: LogLevel) -> bool {
    !session.is_stateless()
        && session.negotiated.get().is_some_and(|it| it.logs)
        && session.log_level.lock().set.is_none_or(|set| set > level)
}

/// Sends `logging/setLevel`. Failures are ignored, since the call that follows will report them.
pub(super) async fn lower_level(session: &Arc<Session>, level: LogLevel) {
    let mut sent = None;
    loop {
        let wanted = {
            let mut levels = session.log_level.lock();
            let wanted = levels.wanted.map_or(level, |wanted| wanted.min(level));
            levels.wanted = Some(wanted);
            // If another call asked for more meanwhile, our request may have undone that: send
            // again.
            if sent == Some(wanted) {
                levels.set = sent;
                return;
            }
            wanted
        };
        let params = Object::new().with("level", Json::of(wanted.as_str()));
        let outgoing = Outgoing::new("logging/setLevel", params, session.usual_on_401());
        match timeout(TIMEOUT, session.request(outgoing)).await {
            Ok(Err(fault)) if !fault.is_rejection() => return,
            // A server that turns it down or ignores it is not asked again.
            _ => sent = Some(wanted),
        }
    }
}
