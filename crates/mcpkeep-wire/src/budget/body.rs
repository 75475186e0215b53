//! Reading a whole HTTP body within a budget.

use std::pin::pin;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;

use super::{Budget, Resource};

impl Budget {
    /// A body this small is not counted. The limits on calls and on connections bound their number.
    pub const UNCOUNTED_BYTES: usize = 4 << 10;

    /// The whole body, which is not read while there is no room for it. `None` as soon as it is
    /// known to be longer than `limit` bytes.
    pub async fn collect<B: Body<Data = Bytes>>(
        &self,
        resource: Resource,
        body: B,
        limit: usize,
    ) -> Result<Option<Bytes>, B::Error> {
        let (mut body, mut charge) = (pin!(body), None);
        let (mut first, mut joined) = (Bytes::new(), Vec::new());
        loop {
            let (read, hint) = (joined.len().max(first.len()), body.size_hint());
            let Some(expected) = usize::try_from(hint.lower())
                .ok()
                .and_then(|to_come| read.checked_add(to_come))
                .filter(|expected| *expected <= limit)
            else {
                return Ok(None);
            };
            if expected > Self::UNCOUNTED_BYTES {
                let charge = charge.get_or_insert_with(|| self.charge(resource, 0));
                let max = hint.exact().map_or(limit, |_| expected);
                charge.cover(expected, max).await;
            }
            let Some(frame) = body.frame().await.transpose()? else {
                let whole = if joined.is_empty() {
                    first
                } else {
                    joined.into()
                };
                return Ok(Some(match charge {
                    Some(mut charge) => charge.attach(whole),
                    None => whole,
                }));
            };
            let chunk = frame.into_data().unwrap_or_default();
            // Most bodies arrive in one piece, which is not copied.
            if read == 0 {
                first = chunk;
                continue;
            }
            joined.reserve(expected - joined.len());
            joined.extend_from_slice(&std::mem::take(&mut first));
            joined.extend_from_slice(&chunk);
        }
    }
}
