//! Lines of JSON over a child's standard streams, or over any byte stream.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use mcpkeep_core::{Code, Error};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::line::{Line, read_line};
use super::{Delivery, Transcript};
use crate::session::{MAX_LOGGED_BYTES, Session};
use crate::{ByteStream, Child, Event, Process};

const QUEUED_LINES: usize = 64;
/// After the process exits or one pipe closes, how long to wait for the rest. A grandchild may hold
/// the pipes open.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Lets lines gather, so that a burst passes the bounded queues after this as a few large pieces.
const STDERR_PAUSE: Duration = Duration::from_millis(2);

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub(crate) struct Pipe {
    queue: mpsc::Sender<(Bytes, Delivery)>,
    pub transcript: Arc<Transcript>,
    /// Cancelled once the process is gone.
    pub stopped: CancellationToken,
    /// The other end is a broker, which reports its child's output and exit.
    pub is_shared: bool,
}

/// The side of a [`Pipe`] that its task owns.
pub(crate) struct Ends {
    queue: mpsc::Receiver<(Bytes, Delivery)>,
    transcript: Arc<Transcript>,
    stopped: CancellationToken,
    writer: Writer,
    reader: Reader,
    stderr: Reader,
    process: Option<Box<dyn Process>>,
}

impl Pipe {
    pub fn to_child(child: Child, transcript: Arc<Transcript>) -> (Self, Ends) {
        let (pipe, mut ends) = Self::new(child.stdin, child.stdout, transcript);
        ends.stderr = child.stderr;
        ends.process = Some(child.process);
        (pipe, ends)
    }

    pub fn over(stream: Box<dyn ByteStream>, transcript: Arc<Transcript>) -> (Self, Ends) {
        let (reader, writer) = tokio::io::split(stream);
        Self::new(Box::new(writer), Box::new(reader), transcript)
    }

    fn new(writer: Writer, reader: Reader, transcript: Arc<Transcript>) -> (Self, Ends) {
        let (sender, queue) = mpsc::channel(QUEUED_LINES);
        let pipe = Self {
            queue: sender,
            transcript: transcript.clone(),
            stopped: CancellationToken::new(),
            is_shared: false,
        };
        let ends = Ends {
            queue,
            transcript,
            stopped: pipe.stopped.clone(),
            writer,
            reader,
            stderr: Box::new(tokio::io::empty()),
            process: None,
        };
        (pipe, ends)
    }

    /// Queues a message. If the pipe has broken, the session is about to end, and says why.
    pub async fn send(&self, message: Bytes, delivery: &Delivery) {
        let _ = self.queue.send((message, delivery.clone())).await;
    }
}

/// Serves the session until it ends, then stops the process.
pub(crate) async fn run(session: Arc<Session>, mut ends: Ends) {
    let _stopped = ends.stopped.drop_guard();
    let transcript = &ends.transcript;
    let stderr = drain(&session, ends.stderr, transcript).shared();
    let reading = read(&session, &mut ends.reader, transcript).shared();
    let (writer, queue, process) = (ends.writer, ends.queue, &mut ends.process);
    let serve = async {
        let noisy = stderr.clone().then(|()| pending::<()>());
        // A flood from the server uses up the task's budget, so writing and exit are polled first.
        tokio::select! {
            biased;
            () = write(writer, queue) => {}
            _ = exited(process), if process.is_some() => {}
            read = reading.clone() => read?,
            () = noisy => {}
        }
        let mut status = None;
        let exit = async { status = exited(process).await };
        let rest = async { tokio::join!(exit, reading.clone(), stderr.clone()) };
        let _ = timeout(DRAIN_TIMEOUT, rest).await;
        Err::<(), _>(match status {
            Some(status) => {
                let message = format!("the server's process ended with {status}");
                Error::new(Code::ProcessExited, message)
            }
            None => Error::new(Code::ConnectionLost, "the server closed its stream"),
        })
    };
    if let Some(Err(error)) = session.ended.run_until_cancelled(serve).await {
        session.fail(transcript.explain(error).into());
    }
    if let Some(process) = &mut ends.process {
        // A child that blocks on a full pipe could not end by itself.
        let drained = async { tokio::join!(reading, stderr, pending::<()>()) };
        tokio::select! {
            biased;
            () = process.stop() => {}
            _ = drained => {}
        }
    }
}

async fn exited(process: &mut Option<Box<dyn Process>>) -> Option<String> {
    Some(process.as_mut()?.exited().await)
}

async fn read(
    session: &Arc<Session>,
    reader: &mut Reader,
    transcript: &Transcript,
) -> Result<(), Error> {
    let wire = &session.context.wire;
    let mut reader = BufReader::new(reader);
    loop {
        tokio::task::consume_budget().await;
        match read_line(&mut reader, wire.max_message_bytes, &wire.budget).await? {
            Some(Line::Whole(line)) if session.receive(line.clone(), None) => {}
            Some(Line::Whole(line)) => {
                transcript.record_stdout(&line);
                session.log("stdout", &line);
            }
            Some(Line::Oversized(outline)) => session.refuse_oversized(outline)?,
            None => return Ok(()),
        }
    }
}

/// Returns when the pipe breaks.
async fn write(mut writer: Writer, mut queue: mpsc::Receiver<(Bytes, Delivery)>) {
    while let Some((message, delivery)) = queue.recv().await {
        if !delivery.begin() {
            continue;
        }
        let mut line = Vec::from(message);
        line.push(b'\n');
        let Ok(written @ 1..) = writer.write(&line).await else {
            return delivery.refuse();
        };
        if writer.write_all(&line[written..]).await.is_err() || writer.flush().await.is_err() {
            return;
        }
    }
}

async fn drain(session: &Session, mut stderr: Reader, transcript: &Transcript) {
    let (mut buffer, mut lines) = (vec![0; MAX_LOGGED_BYTES], WholeLines::default());
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        let bytes = &buffer[..length];
        transcript.record_stderr(bytes);
        session.log("stderr", &lines.feed(bytes));
        if session.context.is_opening()
            && memchr::memchr2(b'\n', b'\r', bytes).is_some()
            && let Some(line) = transcript.latest_line()
        {
            session.context.emit(Event::Output(line));
        }
        if length < buffer.len() {
            sleep(STDERR_PAUSE).await;
        }
        tokio::task::consume_budget().await;
    }
    session.log("stderr", &lines.feed(b"\n"));
}

/// Holds back a line until it ends, since half a secret would not be recognised.
#[derive(Default)]
struct WholeLines(Vec<u8>);

impl WholeLines {
    fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let (Some(first), Some(last)) =
            (memchr::memchr(b'\n', bytes), memchr::memrchr(b'\n', bytes))
        else {
            self.hold(bytes);
            return Vec::new();
        };
        self.hold(&bytes[..first]);
        self.0.extend_from_slice(&bytes[first..last]);
        std::mem::replace(&mut self.0, bytes[last + 1..].to_vec())
    }

    fn hold(&mut self, bytes: &[u8]) {
        let room = MAX_LOGGED_BYTES.saturating_sub(self.0.len());
        self.0.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }
}
