use std::io::Read;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::*;

const DEADLINE: Duration = Duration::from_secs(30);

async fn pair() -> (BatchedWriter, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let ours = TcpStream::connect(listener.local_addr().unwrap()).await;
    let (theirs, _) = listener.accept().await.unwrap();
    (BatchedWriter::new(ours.unwrap().into_split().1), theirs)
}

async fn read(stream: &mut TcpStream, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let reading = timeout(DEADLINE, stream.read_exact(&mut bytes));
    reading.await.unwrap().unwrap();
    bytes
}

async fn read_to_end(stream: &mut TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    let reading = timeout(DEADLINE, stream.read_to_end(&mut bytes));
    reading.await.unwrap().unwrap();
    bytes
}

/// Writes until some bytes are held for lack of room, and returns all that were taken.
async fn fill(stream: &mut BatchedWriter) -> Vec<u8> {
    let mut written = Vec::new();
    while stream.shared.state.lock().finishing.is_none() {
        let bytes = [(written.len() % 251) as u8; 1000];
        stream.write_all(&bytes).await.unwrap();
        written.extend(bytes);
        stream.shared.clone().send();
    }
    written
}

#[tokio::test]
async fn a_small_write_is_held_and_then_arrives_with_no_further_call() {
    let (mut ours, mut theirs) = pair().await;
    ours.write_all(b"one").await.unwrap();
    assert_eq!(ours.shared.state.lock().held, b"one");
    assert_eq!(read(&mut theirs, 3).await, b"one");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writes_of_any_size_keep_their_order_on_more_connections_than_a_batch_has() {
    let mut tasks = tokio::task::JoinSet::new();
    for place in 0..MAX_BATCH + 10 {
        let (mut ours, mut theirs) = pair().await;
        let lengths = [1, place, MAX_HELD_BYTES, 7, 3 * MAX_HELD_BYTES, 2];
        let parts = Vec::from_iter((0..).zip(lengths).map(|(byte, length)| vec![byte; length]));
        let whole = parts.concat();
        tasks.spawn(async move { assert!(read_to_end(&mut theirs).await == whole) });
        tasks.spawn(async move {
            for part in parts {
                ours.write_all(&part).await.unwrap();
            }
            ours.shutdown().await.unwrap();
        });
    }
    tasks.join_all().await;
}

#[tokio::test]
async fn what_the_socket_had_no_room_for_follows_once_the_peer_reads() {
    let (mut ours, mut theirs) = pair().await;
    let written = fill(&mut ours).await;
    assert!(read(&mut theirs, written.len()).await == written);
}

#[tokio::test]
async fn a_peer_that_does_not_read_holds_the_writer_up_but_not_its_socket() {
    let (mut ours, _theirs) = pair().await;
    fill(&mut ours).await;
    let mut context = Context::from_waker(std::task::Waker::noop());
    let mut write = || Pin::new(&mut ours).poll_write(&mut context, &[0; 1000]);
    assert!((0..100_000).any(|_| write().is_pending()));
    assert!(ours.shared.state.lock().held.len() <= MAX_HELD_BYTES);

    let writer = Arc::downgrade(&ours.shared);
    drop(ours);
    let freed = async {
        while writer.strong_count() > 0 {
            tokio::task::yield_now().await;
        }
    };
    timeout(DEADLINE, freed).await.unwrap();
}

#[tokio::test]
async fn the_end_of_a_message_that_did_not_fit_is_never_held() {
    let (mut ours, mut theirs) = pair().await;
    let large = vec![1; 64 << 20];
    let taken = ours.write(&large).await.unwrap();
    assert!(taken < large.len());
    let (written, _) = tokio::join!(ours.write_all(b"end"), read(&mut theirs, taken));
    written.unwrap();
    assert!(ours.shared.state.lock().held.is_empty());
    assert_eq!(read(&mut theirs, 3).await, b"end");
}

#[tokio::test]
async fn dropping_sends_what_is_held() {
    let (mut ours, mut theirs) = pair().await;
    ours.write_all(b"last").await.unwrap();
    drop(ours);
    assert_eq!(read_to_end(&mut theirs).await, b"last");
}

#[tokio::test]
async fn a_failure_reaches_a_later_write() {
    let (mut ours, theirs) = pair().await;
    drop(theirs);
    let writing = async {
        while ours.write_all(b"x").await.is_ok() {
            tokio::task::yield_now().await;
        }
    };
    timeout(DEADLINE, writing).await.unwrap();
}

#[test]
fn a_runtime_that_is_not_running_holds_up_no_other_on_its_thread() {
    let new_runtime = || {
        let mut builder = runtime::Builder::new_current_thread();
        builder.enable_all().build().unwrap()
    };
    let (first, second) = (new_runtime(), new_runtime());
    let (ours, theirs) = first.block_on(async {
        let (mut ours, theirs) = pair().await;
        ours.write_all(b"first").await.unwrap();
        (ours, theirs.into_std().unwrap())
    });
    second.block_on(async {
        let (mut ours, mut theirs) = pair().await;
        ours.write_all(b"second").await.unwrap();
        assert_eq!(read(&mut theirs, 6).await, b"second");
    });
    drop((first, ours));
    theirs.set_nonblocking(false).unwrap();
    theirs.set_read_timeout(Some(DEADLINE)).unwrap();
    let mut text = String::new();
    (&theirs).read_to_string(&mut text).unwrap();
    assert_eq!(text, "first");
}
