//! Reading standard input. A read cannot be cancelled, so each has a thread of its own.

use std::io::{self, BufRead, IsTerminal, Read};

use mcpkeep::{Error, Result};
use mcpkeep_core::config::TextFile;
#[cfg(unix)]
use rustix::termios::LocalModes;
use tokio::sync::oneshot;

use crate::error::invalid;

const MAX_LINE_BYTES: usize = 64 << 10;

/// Whether a person can type to us and read the answer.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal() && is_in_foreground()
}

/// A job in the background would be stopped for reading its terminal.
fn is_in_foreground() -> bool {
    #[cfg(unix)]
    return rustix::termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp());
    #[cfg(not(unix))]
    true
}

/// All of it, as text.
pub async fn all(max_bytes: usize) -> Result<String> {
    let bytes = in_thread(move || {
        let mut bytes = Vec::new();
        let mut stdin = io::stdin().take(max_bytes as u64 + 1);
        stdin.read_to_end(&mut bytes).map(|_| bytes)
    });
    match bytes.await? {
        bytes if bytes.len() > max_bytes => {
            Err(unreadable(format!("it is longer than {max_bytes} bytes")))
        }
        bytes => decode(bytes),
    }
}

/// The next line, or `None` at the end.
async fn line() -> Option<String> {
    let bytes = in_thread(|| {
        let (mut stdin, mut bytes) = (io::stdin().lock().take(MAX_LINE_BYTES as u64), Vec::new());
        stdin.read_until(b'\n', &mut bytes).map(|_| bytes)
    });
    let bytes = bytes.await.ok().filter(|bytes| !bytes.is_empty())?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Lines that are pasted at the terminal. Its own line editing would cut them at 1,024 or 4,096
/// bytes, which the redirects of some providers exceed.
pub struct Pastes {
    #[cfg(unix)]
    _unbuffered: terminal::Unbuffered,
}

impl Pastes {
    /// `None` if nobody is there to paste.
    pub fn begin() -> Option<Self> {
        is_interactive().then_some(())?;
        Some(Self {
            #[cfg(unix)]
            _unbuffered: terminal::Unbuffered::without(LocalModes::empty()).ok()?,
        })
    }

    /// The next one, or `None` at the end.
    pub async fn next(&self) -> Option<String> {
        is_interactive().then_some(())?;
        #[cfg(unix)]
        let line = in_thread(terminal::line).await.ok()?;
        #[cfg(unix)]
        let line = line.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        #[cfg(not(unix))]
        let line = line().await;
        line
    }
}

/// Asks a question whose answer is no unless the person types yes.
pub async fn confirm(question: &str) -> bool {
    // What was typed ahead is no answer to this question.
    #[cfg(unix)]
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    let _ = console::Term::stderr().write_str(&format!("{question} [y/N] "));
    line()
        .await
        .is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// All of a pipe, or one line that a terminal does not show as it is typed.
pub async fn secret(prompt: &str) -> Result<String> {
    if !io::stdin().is_terminal() {
        return all(MAX_LINE_BYTES).await;
    }
    #[cfg(unix)]
    let _unseen = terminal::Unbuffered::without(LocalModes::ECHO).map_err(unreadable)?;
    let stderr = console::Term::stderr();
    let _ = stderr.write_str(prompt);
    #[cfg(unix)]
    let line = decode(in_thread(terminal::line).await?.unwrap_or_default())
        .inspect(|_| drop(stderr.write_line("")));
    #[cfg(not(unix))]
    let line = in_thread(move || stderr.read_secure_line()).await;
    line
}

async fn in_thread<T: Send + 'static>(
    read: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let (done, outcome) = oneshot::channel();
    std::thread::Builder::new()
        .spawn(move || drop(done.send(read())))
        .map_err(unreadable)?;
    outcome.await.map_err(unreadable)?.map_err(unreadable)
}

/// Windows PowerShell and Notepad write a byte order mark, and often UTF-16.
fn decode(bytes: Vec<u8>) -> Result<String> {
    let file = TextFile::decode(&bytes).map_err(|_| unreadable("it is not UTF-8 text"))?;
    Ok(file.text().to_owned())
}

fn unreadable(why: impl std::fmt::Display) -> Error {
    invalid(
        format!("cannot read standard input: {why}"),
        "check what is piped to mcpkeep",
    )
}

#[cfg(unix)]
mod terminal {
    use std::io::{self, Read};

    use rustix::termios::{
        LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
    };

    /// Keeps the terminal's line editing off until dropped, so that Ctrl-C also puts it back.
    pub struct Unbuffered(Termios);

    impl Unbuffered {
        /// Switches off the terminal's line editing, and the modes in `also`, until this is dropped.
        pub fn without(also: LocalModes) -> io::Result<Self> {
            let before = tcgetattr(io::stdin())?;
            let mut modes = before.clone();
            // The terminal's own line editing holds fewer bytes than some tokens have.
            modes.local_modes.remove(LocalModes::ICANON | also);
            modes.special_codes[SpecialCodeIndex::VMIN] = 1;
            modes.special_codes[SpecialCodeIndex::VTIME] = 0;
            tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
            Ok(Self(before))
        }
    }

    impl Drop for Unbuffered {
        fn drop(&mut self) {
            // Whatever else was pasted must not reach the shell.
            let _ = tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
        }
    }

    /// `None` at the end of input.
    pub fn line() -> io::Result<Option<Vec<u8>>> {
        const CTRL_D: u8 = 0x04;
        const CTRL_U: u8 = 0x15;
        let mut line = Vec::new();
        let stdin = io::stdin().lock();
        for byte in stdin.take(super::MAX_LINE_BYTES as u64).bytes() {
            match byte? {
                b'\n' | b'\r' | CTRL_D => return Ok(Some(line)),
                0x08 | 0x7f => drop(line.pop()),
                CTRL_U => line.clear(),
                byte => line.push(byte),
            }
        }
        Ok(Some(line).filter(|line| !line.is_empty()))
    }
}
