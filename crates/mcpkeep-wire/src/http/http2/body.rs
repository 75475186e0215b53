//! An HTTP/2 response body, which holds its place on the connection until it has been read.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use h2::RecvStream;
use mcpkeep_core::Result;

use super::{Stream, broken};

/// How long a dropped body's stream may take to end before it is reset.
const END_GRACE: Duration = Duration::from_millis(100);

/// Empty once the stream has ended.
pub(in crate::http) struct Body(Option<(RecvStream, Stream)>);

impl Body {
    pub(super) fn new(data: RecvStream, stream: Stream) -> Self {
        Self((!data.is_end_stream()).then_some((data, stream)))
    }

    pub fn is_over(&self) -> bool {
        self.0.is_none()
    }

    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        let Some((data, _)) = &mut self.0 else {
            return Poll::Ready(None);
        };
        let chunk = ready!(data.poll_data(cx));
        match &chunk {
            // This fails only for more than was received.
            Some(Ok(bytes)) => drop(data.flow_control().release_capacity(bytes.len())),
            _ => self.0 = None,
        }
        let cut_short = |cause| broken(cause).context("the reply was cut short");
        Poll::Ready(chunk.map(|chunk| chunk.map_err(cut_short)))
    }
}

/// Readers stop at the last event of a stream, often just before its end arrives. A reset for each
/// call would look like an attack, and servers close the connection for that.
impl Drop for Body {
    fn drop(&mut self) {
        if let Some((mut data, stream)) = self.0.take().filter(|(data, _)| !data.is_end_stream())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move {
                let end = async { while let Some(Ok(_)) = data.data().await {} };
                let _ = tokio::time::timeout(END_GRACE, end).await;
                drop((data, stream));
            });
        }
    }
}
