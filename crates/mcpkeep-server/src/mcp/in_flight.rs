//! One host's requests under way, so that it can cancel them by id.

use std::sync::Arc;

use foldhash::HashMap;
use mcpkeep::Json;
use mcpkeep::protocol::{Object, RpcError};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// The most requests that one host may have under way.
pub(crate) const MAX_IN_FLIGHT: usize = 1024;

#[derive(Clone, Default)]
pub(crate) struct InFlight(Arc<Mutex<Table>>);

/// Keyed by a number of ours, since a careless host may use one id twice.
#[derive(Default)]
struct Table {
    admitted: u64,
    requests: HashMap<u64, (Json, oneshot::Sender<()>)>,
}

/// Lists a request as under way until it is dropped.
pub(crate) struct Registration {
    table: InFlight,
    number: u64,
    cancelled: oneshot::Receiver<()>,
}

impl InFlight {
    pub fn admit(&self, id: &Json) -> Result<Registration, RpcError> {
        let mut table = self.0.lock();
        if table.requests.len() >= MAX_IN_FLIGHT {
            let message =
                format!("{MAX_IN_FLIGHT} requests are under way, so this one did not run");
            return Err(RpcError::new(RpcError::INTERNAL_ERROR, message));
        }
        table.admitted += 1;
        let number = table.admitted;
        let (cancel, cancelled) = oneshot::channel();
        table.requests.insert(number, (id.clone(), cancel));
        Ok(Registration {
            table: self.clone(),
            number,
            cancelled,
        })
    }

    /// Acts on the parameters of a `notifications/cancelled`. False if no such request is here.
    pub fn cancel(&self, params: &Object) -> bool {
        let cancelled = params.get("requestId");
        let mut table = self.0.lock();
        let before = table.requests.len();
        table.requests.retain(|_, (id, _)| Some(&*id) != cancelled);
        table.requests.len() < before
    }

    pub fn cancel_all(&self) {
        self.0.lock().requests.clear();
    }
}

impl Registration {
    pub async fn cancelled(&mut self) {
        let _ = (&mut self.cancelled).await;
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.table.0.lock().requests.remove(&self.number);
    }
}
