use std::io::{self, Write};

use serde_json::{Value, json};

use super::*;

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
fn log_on_disk(room: usize) -> (AuditLog, Writer<Disk>) {
    let waiting = Arc::<Mutex<Queue>>::default();
    let log = AuditLog {
        waiting: waiting.clone(),
        commands: sync_channel(1).0,
        dropped: Counter::default(),
        closed: CancellationToken::new(),
    };
    let written = Vec::new();
    let writer = Writer::new(Disk { written, room }, waiting, log.dropped.clone());
    (log, writer)
}

fn call_of(tool: &str) -> Vec<u8> {
    let call = json!({
        "id": "1", "at": "2026-01-01T00:00:00Z", "tenant": "alice", "agent": "default",
        "server": "box", "tool": tool, "outcome": "invalid", "duration_ms": 1.5, "via": "mcp",
    });
    line_of(&serde_json::from_value(call).unwrap())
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
    let (log, mut writer) = log_on_disk(usize::MAX);
    (2..MAX_WAITING).for_each(|_| log.push(b"{}\n"));
    for tool in ["a", "b", "c", "d", "e"] {
        log.push(&call_of(tool));
    }
    writer.write_waiting();
    log.push(&call_of("f"));
    writer.write_waiting();
    assert_eq!(log.dropped.get(), 3);
    let expected: [Value; 4] = ["a".into(), "b".into(), 3.into(), "f".into()];
    assert_eq!(summary(&writer)[MAX_WAITING - 2..], expected);
}

#[test]
fn a_full_disk_costs_only_the_lines_that_did_not_fit() {
    let (log, mut writer) = log_on_disk(call_of("a").len() + 10);
    for tool in ["a", "b", "c"] {
        log.push(&call_of(tool));
    }
    writer.write_waiting();
    writer.file.room = usize::MAX;
    log.push(&call_of("d"));
    writer.write_waiting();
    let expected: [Value; 4] = ["a".into(), Value::Null, "d".into(), 2.into()];
    assert_eq!(summary(&writer), expected);
}

#[test]
fn a_made_up_name_stays_on_its_own_line() {
    let (log, mut writer) = log_on_disk(usize::MAX);
    log.push(&call_of("\"\n\0é"));
    writer.write_waiting();
    assert_eq!(summary(&writer), ["\"\n\0é"]);
}
