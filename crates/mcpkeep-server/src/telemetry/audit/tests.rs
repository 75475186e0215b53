use std::io::{self, Write};
use std::time::Duration;

use mcpkeep::Timestamp;
use serde_json::Value;

use super::*;
use crate::telemetry::{Ending, Via};

struct Disk {
    written: Vec<u8>,
    room: usize,
}

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(self.room);
        if count == 0 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.room -= count;
        self.written.write(&bytes[..count])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// With no thread: the test says when the writer runs.
fn log_on_disk(queue: usize, room: usize) -> (AuditLog, Writer<Disk>) {
    let (records, waiting) = channel(queue);
    let log = AuditLog {
        records,
        commands: sync_channel(1).0,
        dropped: Counter::default(),
        closed: CancellationToken::new(),
    };
    let written = Vec::new();
    let writer = Writer::new(Disk { written, room }, waiting, log.dropped.clone());
    (log, writer)
}

fn call_of(tool: &str) -> Record {
    Record {
        ended_at: Timestamp::UNIX_EPOCH,
        via: Via::Mcp,
        names: Names::new(["", "alice", "default", "box", tool]),
        ending: Ending::invalid(),
        took: Duration::from_micros(1500),
        trace: None,
    }
}

/// Each line's tool or count of dropped calls, or null if it is not JSON.
fn summary(writer: &Writer<Disk>) -> Vec<Value> {
    let text = str::from_utf8(&writer.file.written).unwrap();
    let sum_up = |line| {
        let line: Value = serde_json::from_str(line).unwrap_or_default();
        line.get("dropped").unwrap_or(&line["tool"]).clone()
    };
    text.lines().map(sum_up).collect()
}

#[test]
fn what_overflows_the_queue_is_counted_and_reported_once() {
    let (log, mut writer) = log_on_disk(2, usize::MAX);
    for tool in ["a", "b", "c", "d", "e"] {
        log.push(call_of(tool));
    }
    writer.write_waiting();
    log.push(call_of("f"));
    writer.write_waiting();
    assert_eq!(log.dropped.get(), 3);
    let expected: [Value; 4] = ["a".into(), "b".into(), 3.into(), "f".into()];
    assert_eq!(summary(&writer), expected);
}

#[test]
fn a_full_disk_costs_only_the_lines_that_did_not_fit() {
    let mut one_line = Vec::new();
    call_of("a").write_line(&mut one_line);
    let (log, mut writer) = log_on_disk(8, one_line.len() + 10);
    for tool in ["a", "b", "c"] {
        log.push(call_of(tool));
    }
    writer.write_waiting();
    writer.file.room = usize::MAX;
    log.push(call_of("d"));
    writer.write_waiting();
    let expected: [Value; 4] = ["a".into(), Value::Null, "d".into(), 2.into()];
    assert_eq!(summary(&writer), expected);
}

#[test]
fn a_made_up_name_stays_short_and_on_its_own_line() {
    let (log, mut writer) = log_on_disk(1, usize::MAX);
    log.push(call_of(&format!("\"\n\0{}", "é".repeat(5000))));
    writer.write_waiting();
    assert_eq!(summary(&writer), [format!("\"\n\0{}", "é".repeat(126))]);
}
